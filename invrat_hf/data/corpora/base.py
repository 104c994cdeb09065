"""What all corpora share: their settings, their source files, and saving them with a card."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import datasets
import numpy as np
from datasets import ClassLabel, Dataset, DatasetDict
from huggingface_hub import DatasetCard, DatasetCardData

from ...errors import InvRatError, option
from ..cells import categories, labelled, labels_of, texts_of, with_column
from ..columns import LABEL, LINE, TEXT, find_column
from ..labels import label_numbers
from ..reading import Source
from ..spooling import subset

SPLITS = ("train", "validation", "test")
SENTIMENTS = ("neg", "pos")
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


@dataclass
class SeededConfig(datasets.BuilderConfig):
    seed: int = option(0, "Of every random choice.")
    content_hash: str = ""  # set by the builder


@dataclass
class CorpusConfig(SeededConfig):
    source: str = option("", "The file, folder or Hub id to build from.")


@dataclass
class RatesConfig(SeededConfig):
    train_rates: Sequence[float] = option((0.9, 0.7), "How often the plant agrees with the label, per environment.")
    validation_rates: Sequence[float] = option((0.9, 0.7), "The same for validation.")
    test_rates: Sequence[float] = option((0.1, 0.3), "The same for test.")


class Corpus(datasets.GeneratorBasedBuilder):
    """Takes the fields of its config as keywords; then `download_and_prepare()` and `as_dataset()`."""

    BUILDER_CONFIG_CLASS: ClassVar[Any] = CorpusConfig
    VERSION = datasets.Version("1.0.0")
    credit: ClassVar[str]
    task: ClassVar[str] = "text-classification"  # as the Hub names it
    may_be_shared: ClassVar[bool] = True
    suits_defaults: ClassVar[bool] = False  # of `train`, where the papers' tables and digits need LEX
    config: Any

    def __init__(self, **settings: Any) -> None:
        sources = {
            name: str(settings.get(name, default))
            for name, default in self.defaults().items()
            if name.endswith("source")
        }
        if missing := [name for name, source in sources.items() if not source]:
            raise InvRatError(f"This corpus is built from your own copy of its data. Name it with `{missing[0]}`.")
        # The cache is keyed by the arguments alone, and would serve a changed file's old rows.
        super().__init__(**settings | sources, content_hash=_content_hash(list(sources.values())))

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for field in fields(cls.BUILDER_CONFIG_CLASS) if "help" in field.metadata}

    def make_splits(self) -> dict[str, Dataset]:
        raise NotImplementedError

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(description=self.credit)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        self._splits = self.make_splits()
        if empty := [name for name, rows in self._splits.items() if len(rows) == 0]:
            raise InvRatError(f"{self.config.source} leaves no rows for the {empty[0]} split. Give more rows.")
        # All splits get all columns, empty where they have none.
        features = {
            name: kind
            for rows in reversed(self._splits.values())
            for name, kind in rows.features.items()
            if name != LINE
        }
        viewable = {name: datasets.Image() for name, kind in features.items() if isinstance(kind, datasets.Image)}
        self.info.features = datasets.Features(features | viewable)
        return [datasets.SplitGenerator(name, {"split": name}) for name in self._splits]

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:  # type: ignore[override]
        names = list(self.info.features or ())
        yield from enumerate({name: row.get(name) for name in names} for row in self._splits[split])


def read_splits(name: str, expected: Sequence[str] = (TEXT, LABEL)) -> dict[str, Dataset]:
    """A dataset's own splits, or those of a file's `split` column. Without either, all rows are `train`."""
    source = Source(name, expected)
    if source.splits and not source.request.part:
        splits = {split: source.split(split).dataset() for split in SPLITS if split in source.splits}
    elif column := find_column((rows := source.dataset()).column_names, "split"):
        names = np.array([(cell or "").casefold() for cell in categories(rows, column, name)])
        if unknown := sorted(set(names.tolist()) - set(SPLITS)):
            raise InvRatError(f"Column {column!r} of {name} holds {unknown[:5]}. Use only {', '.join(SPLITS)}.")
        splits = {split: subset(rows, names == split).remove_columns(column) for split in SPLITS if split in names}
    else:
        splits = {"train": rows}
    if "train" not in splits:
        raise InvRatError(f"{name} has no train split. Give a source that has one.")
    return splits


def with_classes(rows: Dataset, classes: Sequence[str], text_column: str = TEXT, label_column: str = LABEL) -> Dataset:
    """The labelled rows, with the columns `text` and `label` in place of the user's, and `label` a `ClassLabel`."""
    rows = labelled(rows, label_column, "the source")
    texts, labels = (
        list(texts_of(rows, text_column)),
        label_numbers(labels_of(rows, label_column), dict(enumerate(classes))),
    )
    claimed = {find_column(rows.column_names, name) for name in (text_column, label_column)} - {None, TEXT, LABEL}
    rows = with_column(with_column(rows, TEXT, texts), LABEL, labels).remove_columns(sorted(map(str, claimed)))
    return rows.cast_column(LABEL, ClassLabel(names=list(classes)))


def _content_hash(sources: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for path in (Path(source.partition("::")[0]) for source in sources):
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        for file in files:
            if file.is_file():
                with file.open("rb") as stream:
                    digest.update(file.name.encode() + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]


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
