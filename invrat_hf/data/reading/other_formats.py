"""Read Parquet, what `datasets` loads, and fastText's lines."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from datasets import ClassLabel, Dataset, Features, load_dataset, load_from_disk

from ...errors import InvRatError
from ..columns import LABEL, LINE, TEXT, spell
from ..spooling import BATCH_ROWS, has_feature_for
from .request import Reader, Request, lines, open_bytes

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_LEADING_LABELS = re.compile(r"\s*(__label__[^\s,;]+\s+)+")
SCHEMA = pa.schema({TEXT: pa.string(), LABEL: pa.string(), LINE: pa.int64()})


def read_parquet(request: Request) -> Iterator[pa.Table]:
    with open_bytes(request.path) as stream:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)  # or a whole row group is read at once
        has_features = b"huggingface" in (file.schema_arrow.metadata or {})
        features = Features.from_arrow_schema(file.schema_arrow) if has_features else {}
        batches = file.iter_batches(BATCH_ROWS, use_threads=False)
        yield from _plain((pa.Table.from_batches([batch]) for batch in batches), features)


def read_split(dataset: Any, _: Request) -> Iterator[pa.Table]:
    return _plain(dataset.with_format("arrow").iter(BATCH_ROWS), dataset.features or {})


def is_saved_dataset(path: Path) -> bool:
    return (path / "dataset_dict.json").is_file() or (path / "state.json").is_file()


def load_splits(name: str, config: str | None = None, streaming: bool = False) -> dict[str, Reader]:
    """Return a reader for each of a dataset's splits, by Hub id or from a folder."""
    try:
        if is_saved_dataset(Path(name)):
            saved = load_from_disk(name)
            splits = {"train": saved} if isinstance(saved, Dataset) else saved
        else:
            splits = load_dataset(name, config, streaming=streaming)
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise InvRatError(f"Could not load {name!r} as a dataset. Check the path or the Hub id. ({reason})") from error
    return {split: partial(read_split, rows) for split, rows in splits.items()}


def _plain(tables: Iterable[pa.Table], features: dict[str, Any]) -> Iterator[pa.Table]:
    """Give classes and categories by name, and number the rows."""
    done = 0
    for table in tables:
        columns = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if isinstance(features.get(name), ClassLabel):
                column = pa.array(features[name].names).take(pc.if_else(pc.less(column, 0), None, column))
            elif pa.types.is_dictionary(column.type):
                column = column.cast(column.type.value_type)
            elif not has_feature_for(column.type):
                column = pa.array(map(spell, column.to_pylist()), pa.string())
            columns[name] = column
        yield pa.table(columns | {LINE: np.arange(done, done + len(table)) + 1})
        done += len(table)


def is_fasttext(request: Request) -> bool:
    first = next((line for line in lines(request) if line.strip()), "")
    return (
        bool(_LEADING_LABELS.match(first) or re.search(r"\s__label__\S+\s*$", first)) and not request.options.delimiter
    )


def read_fasttext(request: Request) -> Iterator[pa.Table]:
    """Read fastText lines. Where any has several labels, each row's are a list."""
    has_several = any(len(set(_FASTTEXT_LABEL.findall(line))) > 1 for line in lines(request))

    def rows() -> Iterator[tuple[str, str | None, int]]:
        for number, line in enumerate(lines(request), start=1):
            labels = list(dict.fromkeys(_FASTTEXT_LABEL.findall(line)))
            if line.strip():
                label = json.dumps(labels, ensure_ascii=False) if has_several else next(iter(labels), None)
                yield _FASTTEXT_LABEL.sub("", line).strip(), label, number
            else:
                request.skipped.add("empty", number)

    return _tables(rows())


def _tables(rows: Iterable[tuple[str, str | None, int]]) -> Iterator[pa.Table]:
    rows = iter(rows)
    while batch := list(islice(rows, BATCH_ROWS)):
        yield pa.table(list(map(list, zip(*batch, strict=True))), schema=SCHEMA)
