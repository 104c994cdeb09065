"""Give a user's rows the names and types that training and scoring expect."""

import logging
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import pyarrow as pa
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from ..errors import InvRatError
from .cells import categories, labelled, texts
from .columns import ENV, LABEL, TEXT, Columns, find_column, label_column, text_column
from .spooling import spool, tables

logger = logging.getLogger(__name__)


def standardise(
    dataset: Any, columns: Columns, source: str, needs_labels: bool = True, keep: Sequence[str] = ()
) -> Dataset:
    """Rows of strings under `text` (or `input_ids`), and `label` and `env` where the dataset has them.

    If labels are needed, rows without one are skipped. `source` names the dataset in messages, and `keep` lists
    other columns to take along, where they exist.
    """
    if isinstance(dataset, DatasetDict | IterableDatasetDict | IterableDataset):
        raise InvRatError(f"Expected one split with a length as {source}, not a {type(dataset).__name__}.")
    if not isinstance(dataset, Dataset):
        dataset = Dataset.from_list([dataset[row] for row in range(len(dataset))])
    if len(dataset) == 0:
        raise InvRatError(f"There are no rows in {source}. Give a file with a header and at least one row.")
    names = dataset.column_names
    tokenized = find_column(names, columns.text) is None and "input_ids" in names
    text = "input_ids" if tokenized else text_column(names, columns.text, source)
    if needs_labels:
        dataset = labelled(dataset, columns.label, source)

    categorical = {}
    for standard, own in ((LABEL, label_column(names, columns.label)), (ENV, find_column(names, columns.env))):
        if own is not None:
            categorical[standard] = pa.array(categories(dataset, own, source), pa.string())
    if LABEL in categorical and categorical[LABEL].null_count:
        del categorical[LABEL]

    def standard_tables() -> Iterator[pa.Table]:
        start = missing = 0
        for table in tables(dataset):
            missing += table[text].null_count
            own = {text: _unpadded_ids(table)} if tokenized else {TEXT: texts(table, text, source)}
            own |= {name: column.slice(start, len(table)) for name, column in categorical.items()}
            yield pa.table(own | {name: table[name] for name in keep if name in names and name not in own})
            start += len(table)
        if missing:
            logger.warning(f"{missing} rows of {source} have no value in column {text!r}; they count as empty texts.")

    return spool(standard_tables())


def _unpadded_ids(table: pa.Table) -> pa.Array:
    ids = table["input_ids"].to_pylist()
    if "attention_mask" in table.column_names:
        ids = [list(compress(row, mask)) for row, mask in zip(ids, table["attention_mask"].to_pylist(), strict=True)]
    return pa.array(ids, pa.list_(pa.int32()))
