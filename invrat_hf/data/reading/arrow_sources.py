"""Formats whose columns have types: Parquet, and what the `datasets` library loads."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from datasets import ClassLabel, Dataset, Features, load_dataset, load_from_disk

from ...errors import InvRatError
from ..skipped import LINE
from ..spelling import spell
from ..spooling import BATCH_ROWS
from .decoding import open_bytes
from .request import Request


def read_parquet(request: Request) -> Iterator[pa.Table]:
    with open_bytes(request.path) as stream:
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)  # or a whole row group is read at once
        has_features = b"huggingface" in (file.schema_arrow.metadata or {})
        features = Features.from_arrow_schema(file.schema_arrow) if has_features else {}
        batches = file.iter_batches(BATCH_ROWS, use_threads=False)
        yield from _plain((pa.Table.from_batches([batch]) for batch in batches), features)


def read_split(dataset: Any) -> Iterator[pa.Table]:
    return _plain(dataset.with_format("arrow").iter(BATCH_ROWS), dataset.features or {})


def is_saved_dataset(path: Path) -> bool:
    return (path / "dataset_dict.json").is_file() or (path / "state.json").is_file()


def load_splits(name: str, config: str | None = None, streaming: bool = False) -> dict[str, Any]:
    """A dataset's splits, by Hub id or from a folder."""
    try:
        if is_saved_dataset(Path(name)):
            saved = load_from_disk(name)
            return {"train": saved} if isinstance(saved, Dataset) else dict(saved)
        # Unless it streams, `datasets` keeps a copy of a folder's rows for good.
        return dict(load_dataset(name, config, streaming=streaming or Path(name).is_dir()))
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise InvRatError(f"Could not load {name!r} as a dataset. Check the path or the Hub id. ({reason})") from error


def _has_a_feature(kind: pa.DataType) -> bool:
    """`datasets` has none for maps, UUIDs and a few more."""
    try:
        return bool(Features.from_arrow_schema(pa.schema({"cell": kind})))
    except (ValueError, TypeError, NotImplementedError):
        return False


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
            elif not _has_a_feature(column.type):
                column = pa.array(map(spell, column.to_pylist()), pa.string())
            columns[name] = column
        yield pa.table(columns | {LINE: np.arange(done, done + len(table)) + 1})
        done += len(table)
