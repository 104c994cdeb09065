"""What the benchmarks share: their corpus and saved results."""

import argparse
import json
import platform
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from invrat_hf.data.corpora import PollutedImdb

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}


def options_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--imdb", default="stanfordnlp/imdb", help="a Hub id, or a file of text, label and split")
    parser.add_argument("--glove", required=True, help="GloVe vectors, in any form that --embeddings takes")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    return parser


def data_parser(description: str | None, parts: Iterable[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data_dir", type=Path, default=Path("data"), help="holds the sources in docs/results.md")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    if parts := list(parts):
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
        parser.add_argument("--seeds", type=int, default=1)
    return parser


def polluted_imdb(source: str, folder: Path, **settings: Any) -> DatasetDict:
    """The splits, which are also written to `folder` as Parquet."""
    builder = PollutedImdb(source=source, cache_dir=str(folder / "cache"), **settings)
    builder.download_and_prepare()
    splits: Any = builder.as_dataset()
    for name, rows in splits.items():
        rows.to_parquet(folder / f"{name}.parquet")
    return splits


def saved(path: Path, measure: Callable[[], Any]) -> Any:
    """Measure once; an interrupted benchmark then goes on where it stopped."""
    if not path.exists():
        print(f"Measuring {path.stem}", file=sys.stderr)
        result = json.dumps(measure())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(result)
    return json.loads(path.read_text())


def processor() -> str:
    info = Path("/proc/cpuinfo")
    fields = re.findall(r"^(?:cpu family|model|model name)\s*: (.*)", info.read_text(), re.M) if info.exists() else []
    return f"{fields[2]} (family {fields[0]}, model {fields[1]})" if len(fields) > 2 else platform.processor()
