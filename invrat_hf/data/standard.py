"""Give a user's rows the names and types that training and scoring expect."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import pandas
import pyarrow as pa
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from ..errors import InvRatError
from .cells import categories, labelled
from .columns import ENV, LABEL, TEXT, Columns, find_column, label_column
from .inputs import read_inputs
from .spooling import spool, tables

logger = logging.getLogger(__name__)


def as_rows(dataset: Any, source: str) -> Dataset:
    """Of a dataset, a DataFrame or a sequence of dicts."""
    if isinstance(dataset, DatasetDict | IterableDatasetDict | IterableDataset):
        raise InvRatError(f"Expected one split with a length as {source}, not a {type(dataset).__name__}.")
    if isinstance(dataset, pandas.DataFrame):
        dataset = Dataset.from_pandas(dataset.rename(columns=str), preserve_index=False)
    elif not isinstance(dataset, Dataset):
        dataset = Dataset.from_list([dataset[row] for row in range(len(dataset))])
    if len(dataset) == 0:
        raise InvRatError(f"There are no rows in {source}. Give a file with a header and at least one row.")
    return dataset


def standardise(
    dataset: Any, columns: Columns, source: str, needs_labels: bool = True, keep: Sequence[str] = ()
) -> Dataset:
    """Rows with their input under one of `INPUTS`, and strings under `label` and `env` where the dataset has them.

    If labels are needed, rows without one are skipped. `source` names the dataset in messages, and `keep` lists
    other columns to take along, where they exist.
    """
    dataset = as_rows(dataset, source)
    names = dataset.column_names
    read_inputs(dataset.with_format("arrow")[:1], columns, source)  # a wrong input column is the likelier mistake
    if needs_labels:
        dataset = labelled(dataset, columns.label, source)

    categorical = {}
    for standard, own in ((LABEL, label_column(names, columns.label)), (ENV, find_column(names, columns.env))):
        if own is not None:
            categorical[standard] = pa.array(categories(dataset, own, source), pa.string())
    if LABEL in categorical and categorical[LABEL].null_count:
        del categorical[LABEL]

    text = find_column(names, columns.text) if columns.kind == TEXT else None

    def standard_tables() -> Iterator[pa.Table]:
        start = missing = 0
        for table in tables(dataset):
            missing += table[text].null_count if text else 0
            own = dict([read_inputs(table, columns, source)])
            own |= {name: column.slice(start, len(table)) for name, column in categorical.items()}
            yield pa.table(own | {name: table[name] for name in keep if name in names and name not in own})
            start += len(table)
        if missing:
            logger.warning(f"{missing} rows of {source} have no value in column {text!r}; they count as empty texts.")

    return spool(standard_tables())
