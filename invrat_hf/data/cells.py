"""A column's cells as texts, labels or categories, whatever their type."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Dataset

from ..errors import InvRatError
from .columns import (
    LINE,
    TEXT,
    WEIGHT,
    Skipped,
    commonest_spellings,
    find_column,
    label_column,
    name_key,
    number,
    require_column,
    spell,
    text_column,
)
from .label_cells import single_labels
from .spooling import as_dataset, subset, tables, values

logger = logging.getLogger(__name__)

_SPREADSHEET_ERRORS = {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"}
# Among labels that are otherwise numbers, these mean that there is none. Anywhere else they are names.
_NOT_NUMBERS = {"na", "n/a", "nan", "null", "none", "-", "?", "inf", "-inf", "infinity", "-infinity"}


def texts(table: pa.Table, column: str, source: str) -> pa.Array:
    """A column as strings, an empty one where there is no value."""
    cells = table[column]
    if pa.types.is_nested(cells.type) or cells.type in (pa.binary(), pa.large_binary()):
        raise InvRatError(
            f"Column {column!r} of {source} holds text pairs, lists or bytes, not strings. Give each side of a pair "
            "a column of its own, and name the second with `text_pair_column`."
        )
    if cells.type not in (pa.string(), pa.large_string()):
        cells = pa.array(map(spell, cells.to_pylist()), pa.string())
    return pc.fill_null(cells.cast(pa.string()), "")


def texts_of(dataset: Dataset, column: str) -> Iterator[str]:
    column = text_column(dataset.column_names, column, "the data")
    for table in tables(dataset, column):
        yield from texts(table, column, "the data").to_pylist()


def categories(dataset: Dataset, column: str, source: str, quiet: bool = False) -> list[Any]:
    """A column's values, each name in its commonest spelling, and None where there is none."""
    feature = dataset.features[column]
    if isinstance(feature, ClassLabel):
        return [None if value is None or value < 0 else feature.names[value] for value in values(dataset, column)]
    cells: Iterable[Any] = values(dataset, column)
    if pa.types.is_nested(dataset.data.schema.field(column).type):
        cells = _single_values(list(cells), feature, f"Column {column!r} of {source}")
    names = [sys.intern((spell(cell) or "").strip()) for cell in cells]
    spellings = commonest_spellings(filter(None, names))
    merged = [f"{name[:60]!r} as {usual[:60]!r}" for name, usual in spellings.items() if name != usual]
    if merged and not quiet:
        more = ", ..." if len(merged) > 5 else ""
        logger.warning(f"In column {column!r} of {source}, reading {', '.join(merged[:5])}{more}.")
    return [spellings.get(name) for name in names]


def _single_values(cells: list[Any], feature: Any, where: str) -> list[Any]:
    singles = single_labels(cells, where)
    if any(isinstance(cell, list | dict) for cell in singles):
        raise InvRatError(
            f"{where} holds lists, as multi-label data does, and each row needs one value. "
            "Only training and a model of several labels take lists of labels. Keep one, or make a yes-or-no column."
        )
    if isinstance(classes := getattr(feature, "feature", None), ClassLabel):
        return [None if place is None else classes.names[place] for place in singles]
    return singles


def labels_of(dataset: Dataset, column: str) -> list[Any]:
    return categories(dataset, label_column(dataset.column_names, column) or column, "the data", quiet=True)


def has_labels(dataset: Dataset, column: str) -> bool:
    found = label_column(dataset.column_names, column)
    return found is not None and any(categories(dataset, found, "the data", quiet=True))


def labelled(dataset: Dataset, column: str, source: str, skipped: Skipped | None = None) -> Dataset:
    """Return the rows that have a label which was not rejected. The others are counted in a warning."""
    require_dataset(dataset)
    names, skipped = dataset.column_names, skipped or Skipped()
    column = label_column(names, column) or require_column(names, column, "label_column", source)
    labels = categories(dataset, column, source, quiet=True)
    distinct = {label for label in labels if label is not None and label not in _SPREADSHEET_ERRORS}
    numbers = {label for label in distinct if number(label) is not None}
    blanks = {label for label in distinct if name_key(label) in _NOT_NUMBERS}
    usable = numbers if len(numbers) > 1 and distinct == numbers | blanks else distinct
    if not usable:
        raise InvRatError(f"No row of {source} has anything in column {column!r}. Check `label_column`.")

    kept = np.ones(len(labels), bool)
    rows = zip(line_numbers(dataset), labels, _refusals(dataset, column), strict=True)
    for row, (line, label, refusal) in enumerate(rows):
        if refusal:
            skipped.add(refusal, line)
        elif label not in usable:
            skipped.add(f"{'nothing' if label is None else repr(label)} in column {column!r}", line)
        kept[row] = not refusal and label in usable
    skipped.warn(source)
    if not kept.any():
        raise InvRatError(f"No label in {source} is accepted. To learn the answers, set `label_column='answer'`.")
    return subset(dataset, kept)


def _refusals(dataset: Dataset, label: str) -> list[str | None]:
    """Say for each row of Prodigy's export why its label does not hold: the annotator rejected it, or passed."""
    names = dataset.column_names
    has_hashes = "_task_hash" in names or "_input_hash" in names
    # With no hashes, a table's column of such answers is a feature, and a text's may be its label.
    if "answer" in names and (has_hashes or (TEXT in names and label != "answer")):
        answers = [spell(cell) or None for cell in values(dataset, "answer")]
        if set(answers) <= {"accept", "reject", "ignore", None}:
            refused = ["ignore"] if label == "answer" else ["ignore", "reject"]
            reasons: dict[str | None, str] = {answer: f"{answer!r} in column 'answer'" for answer in refused}
            return [reasons.get(answer) for answer in answers]
    return [None] * len(dataset)


def with_weights(dataset: Dataset, column: str, source: str) -> Dataset:
    """Return the rows whose weight is above zero, with it under `WEIGHT`."""
    cells = list(values(dataset, require_column(dataset.column_names, column, "weight_column", source)))
    weights = np.array([number(spell(cell) or "") for cell in cells], dtype=float)
    if len(odd := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InvRatError(
            f"Row {odd[0] + 1} of {source} has the weight {cells[odd[0]]!r}. Give each row a number of 0 or more in "
            f"column {column!r}."
        )
    if not weights.any():
        raise InvRatError(f"Every weight in column {column!r} of {source} is zero. Give some rows more.")
    return subset(with_column(dataset, WEIGHT, (weights / weights[weights > 0].mean()).tolist()), weights > 0)


def require_dataset(dataset: object) -> None:
    if not isinstance(dataset, Dataset):
        kind = type(dataset).__name__
        raise InvRatError(
            f"Expected one `datasets.Dataset`, not a {kind}. Pass a split, or `Dataset.from_pandas(...)`."
        )


def line_numbers(dataset: Dataset) -> Iterable[int]:
    return values(dataset, LINE) if LINE in dataset.column_names else range(1, len(dataset) + 1)


def with_column(dataset: Dataset, name: str, cells: Sequence[Any]) -> Dataset:
    """Add a column, in place of any of that name."""
    old = find_column(dataset.column_names, name)
    if dataset.column_names == [old]:  # a dataset of no columns has no rows
        return as_dataset(pa.table({name: pa.array(cells)}))
    return (dataset.remove_columns(old) if old else dataset).add_column(
        name, pa.array(cells), new_fingerprint=uuid4().hex
    )
