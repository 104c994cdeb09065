"""A built corpus on disk: a Parquet file per split, and a card by which `load_dataset` finds them."""

import json
from pathlib import Path

from datasets import DatasetDict
from huggingface_hub import DatasetCard, DatasetCardData

from .base import Corpus

COLUMNS = {
    "text": "the text",
    "image": "the image",
    "label": "its class",
    "env": "its environment",
    "rationale": "the true parts: `[start, end)` character offsets, names of features, or `[left, top, right, bottom]`",
    "shortcut": "the planted feature or box",
    "control": "the feature that decides which others matter",
    "shortcut_start": "where the planted marker starts",
    "shortcut_end": "where it ends",
    "flipped_text": "the text with the shortcut turned to another class",
}


def save_corpus(name: str, builder: Corpus, splits: DatasetDict, folder: Path) -> None:
    files = [{"split": str(split), "path": f"{split}.parquet"} for split in splits]
    for file in files:
        splits[file["split"]].to_parquet(folder / file["path"])
    header = DatasetCardData(
        pretty_name=name,
        task_categories=[builder.task],
        tags=["invrat"],
        configs=[{"config_name": "default", "data_files": files}],
    )
    # Sources are left out: they are paths on the builder's own machine.
    settings = {
        setting: getattr(builder.config, setting) for setting in builder.defaults() if not setting.endswith("source")
    }
    as_text = json.dumps(settings).translate({ord(mark): f"\\u{ord(mark):04x}" for mark in "`<>"})
    sections = [
        f"---\n{header.to_yaml()}\n---",
        f"# {name}",
        f"{builder.credit} The source's licence applies.",
        "\n".join(
            ["| Split | Rows |", "|---|---|", *(f"| {split} | {len(rows):,} |" for split, rows in splits.items())]
        ),
        "\n".join(
            f"- `{column}`: {meaning}" for column, meaning in COLUMNS.items() if column in splits["train"].features
        ),
        f"Built by `invrat build {name}` of invrat_hf, with these settings:",
        f"```json\n{as_text}\n```\n",
    ]
    DatasetCard("\n\n".join(sections)).save(folder / "README.md")
