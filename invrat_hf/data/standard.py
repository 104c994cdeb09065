"""Give a user's rows the names and types that training and scoring expect."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from ..errors import InvRatError
from ..model.inputs.frames import from_arrow, with_named_columns
from ..model.inputs.plain_text import as_text
from .cells import categories, labelled
from .columns import ENV, LABEL, SUSPECT, Columns, find_column, label_column
from .inputs import read_inputs, standard_inputs
from .label_sets import with_label_sets
from .spelling import spell
from .spooling import as_dataset, spool, tables

logger = logging.getLogger(__name__)

_NOT_ONE_TYPE = (pa.ArrowException, OverflowError, UnicodeError)


def as_rows(dataset: Any, source: str) -> Dataset:
    """Of a dataset, a DataFrame or a sequence of dicts."""
    if isinstance(dataset, DatasetDict | IterableDatasetDict | IterableDataset):
        raise InvRatError(f"Expected one split with a length as {source}, not a {type(dataset).__name__}.")
    try:
        dataset = from_arrow(dataset)
        if isinstance(dataset, np.ndarray | dict):
            dataset = pandas.DataFrame(dataset)
        if isinstance(dataset, pandas.DataFrame):
            cells = with_named_columns(dataset).items()
            dataset = as_dataset(pa.table({name: _of_one_type(column) for name, column in cells}))
        elif not isinstance(dataset, Dataset):
            rows = [{**dataset[row]} for row in range(len(dataset))]
            names = dict.fromkeys(name for row in rows for name in row)
            dataset = _from_columns({str(name): [row.get(name) for row in rows] for name in names})
    except InvRatError:
        raise
    except (TypeError, KeyError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InvRatError(
            f"Could not take rows from {source}, a {type(dataset).__name__}: {error}. Give a DataFrame of pandas or "
            "polars, an Arrow table, a Dataset or a list of dicts, whose columns each have a name of their own and "
            "values of one type."
        ) from error
    if len(dataset) == 0:
        raise InvRatError(f"There are no rows in {source}. Give a file with a header and at least one row.")
    return dataset


def _from_columns(columns: dict[str, list[Any]]) -> Dataset:
    try:
        return Dataset.from_dict(columns)  # which also knows images and tensors
    except _NOT_ONE_TYPE:
        return as_dataset(pa.table({name: _of_one_type(cells) for name, cells in columns.items()}))


def _of_one_type(cells: Any) -> pa.Array:
    """A column that mixes types is read as a file would spell it."""
    try:
        column = pa.array(cells, from_pandas=True)
    except _NOT_ONE_TYPE:
        if not all(map(pandas.api.types.is_scalar, cells)):
            raise
        column = pa.array([None if pandas.isna(cell) else as_text(spell(cell)) for cell in cells], pa.string())
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def standardise(
    dataset: Any, columns: Columns, source: str, needs_labels: bool = True, keep: Sequence[str] = ()
) -> Dataset:
    """Rows with their input under one of `INPUTS`, and strings under `label` and `env` where the dataset has them.

    If labels are needed, rows without one are skipped. `source` names the dataset in messages, and `keep` lists
    other columns to take along, where they exist.
    """
    dataset = as_rows(dataset, source)
    names, keep = dataset.column_names, [*keep, SUSPECT]
    read_inputs(dataset.with_format("arrow")[:1], columns, source)  # a wrong input column is the likelier mistake
    if columns.has_label_sets:
        dataset = with_label_sets(dataset, columns, source)
    if needs_labels:
        dataset = labelled(dataset, columns.label, source)

    categorical = {}
    for standard, given in ((LABEL, label_column(names, columns.label)), (ENV, find_column(names, columns.env))):
        if given is not None:
            categorical[standard] = pa.array(categories(dataset, given, source), pa.string())
    if LABEL in categorical and categorical[LABEL].null_count:
        del categorical[LABEL]

    text = find_column(names, columns.text) if columns.kind.has_tokens else None

    def standard_tables() -> Iterator[pa.Table]:
        start = missing = 0
        for table in tables(dataset):
            missing += table[text].null_count if text else 0
            standard_columns = standard_inputs(table, columns, source)
            standard_columns |= {name: column.slice(start, len(table)) for name, column in categorical.items()}
            yield pa.table(
                standard_columns
                | {name: table[name] for name in keep if name in names and name not in standard_columns}
            )
            start += len(table)
        if missing:
            logger.warning(f"{missing} rows of {source} have no value in column {text!r}; they count as empty texts.")

    return spool(standard_tables())
