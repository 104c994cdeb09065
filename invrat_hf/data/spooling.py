"""Datasets of any size in little memory: rows live in mapped files, and are visited a batch at a time."""

import mmap
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
from datasets import Dataset, Features

from ..errors import InvRatError

DESCRIBED_ROWS = 50_000  # of a table that is inspected or audited
BATCH_ROWS = 1000

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def spool(tables: Iterable[pa.Table]) -> Dataset:
    """Write tables of one schema to a mapped dataset. Its file has no name, and goes when the dataset does."""
    with tempfile.TemporaryFile(buffering=0) as file:
        writer = None
        for table in tables:
            try:
                writer = writer or pa.ipc.new_stream(file, table.schema)
                writer.write_table(table)
            except OSError as error:
                raise InvRatError(
                    f"Could not write a working copy of the rows: {error}. Make room, or set TMPDIR."
                ) from error
        (writer or pa.ipc.new_stream(file, pa.schema([]))).close()
        return as_dataset(map_table(file))


def spool_rows(rows: Iterator[dict[str, Any]], features: Features) -> Dataset:
    batches = iter(lambda: list(islice(rows, BATCH_ROWS)), [])
    return spool(pa.Table.from_pylist(batch, features.arrow_schema) for batch in batches)


def map_table(file: IO[bytes]) -> pa.Table:
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _mappings.add(mapping)
    reader, batches = pa.ipc.open_stream(pa.py_buffer(mapping)), []
    for batch in reader:
        batches.append(batch)
        release_pages()
    return pa.Table.from_batches(batches, reader.schema)


def as_dataset(table: pa.Table) -> Dataset:
    return Dataset(table, fingerprint=uuid.uuid4().hex)  # the default fingerprint would copy every row


def has_feature_for(kind: pa.DataType) -> bool:
    """Say whether `datasets` can hold this Arrow type. It has no feature for maps, intervals, UUIDs and a few more."""
    try:
        return bool(Features.from_arrow_schema(pa.schema({"cell": kind})))
    except (ValueError, TypeError, NotImplementedError):
        return False


def release_pages() -> None:
    """Hand back the mapped pages that have been read, which otherwise count as memory in use."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapping in _mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


def tables(dataset: Dataset, *columns: str) -> Iterator[pa.Table]:
    """The rows in batches, with these columns or all. There is always a first batch, if only an empty one."""
    rows = (dataset.select_columns(list(columns)) if columns else dataset).with_format("arrow")
    for start in range(0, max(len(rows), 1), BATCH_ROWS):
        yield rows[start : start + BATCH_ROWS].combine_chunks()
        release_pages()


def values(dataset: Dataset, column: str) -> Iterator[Any]:
    for table in tables(dataset, column):
        yield from table[column].to_pylist()


def subset(dataset: Dataset, chosen: np.ndarray) -> Dataset:
    """The rows at which `chosen` is true."""
    if chosen.all():
        return dataset
    parts = np.split(chosen, range(BATCH_ROWS, len(chosen), BATCH_ROWS))
    rows = spool(table.filter(part) for table, part in zip(tables(dataset), parts, strict=True))
    return rows.with_format(dataset.format["type"])


def sample_mask(count: int, most: float) -> np.ndarray:
    """Return True at `most` of `count` places. They are random, and the same in every run."""
    return np.random.default_rng(0).permutation(count) < most


def sample_of(rows: Dataset, most: float) -> Dataset:
    """Return at most so many rows, in their own order."""
    return subset(rows, sample_mask(len(rows), most))
