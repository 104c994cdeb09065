"""Show what is read from a file, and what in it would trouble training."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.cells import categories, texts_of
from ..data.columns import LINE, TABLE, Columns, find_column
from ..data.inspection import describe
from ..data.reading import Source
from ..data.splits import marked_splits, split_column, text_keys
from ..data.spooling import DESCRIBED_ROWS, sample_of, values
from ..errors import InvRatError
from ..model.inputs import table_columns
from ..model.inputs.cells import read_cell
from ..model.inputs.frames import category_columns
from ..model.inputs.table_columns import date_after, days_of
from ..options import GROUPS, InspectOptions
from ..reporting.findings import Inspection
from ..reporting.terminal import as_flags
from .keywords import command, grouped
from .labelled_file import columns_of, read_for_training

logger = logging.getLogger(__name__)


CATEGORIES_SHOWN = 4
MAX_SPLITS = 10


def describe_table(rows: Dataset, categorical: list[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """Describe each feature as training would read it, and list the doubts that it would warn of."""
    sample = sample_of(rows, DESCRIBED_ROWS)
    with _doubts() as doubts:
        try:
            cells = table_columns.count_cells(values(sample, TABLE), table_columns.NOT_FEATURES, verbatim=False)
            columns = table_columns.describe_columns(cells, (), categorical, table_columns.Reader(binned=True))
        except InvRatError as error:
            return [], [*doubts, f"Training would stop: {error}"]
    features = [
        {"name": column["name"], "gaps": _gaps(column, cells[column["name"]]) / len(sample)}
        | _as_read(column, cells[column["name"]])
        | {"doubts": [doubt for doubt in doubts if repr(column["name"]) in doubt]}
        for column in columns
    ]
    return features, doubts


def _gaps(column: table_columns.Column, cells: table_columns.Cells) -> int:
    return sum(count for cell, count in cells.items() if read_cell(column, cell, logger.debug) is None)


def _as_read(column: table_columns.Column, cells: table_columns.Cells) -> dict[str, Any]:
    if "categories" in column:
        known = [value for value in column["categories"] if value is not None]
        return {"type": "category", "categories": len(known), "commonest": known[:CATEGORIES_SHOWN]}
    read = [value for cell in cells if (value := read_cell(column, cell, logger.debug)) is not None]
    if column.get("is_date"):
        days = np.array([days_of(cell, column["layout"]) for cell in read])
        return {"type": "date", "range": [date_after(np.nanmin(days)), date_after(np.nanmax(days))]}
    return {"type": "number", "range": [float(min(read)), float(max(read))]}


@contextmanager
def _doubts() -> Iterator[list[str]]:
    """What describing the columns warns of, which is then not logged."""
    found: list[str] = []

    def take(record: logging.LogRecord) -> bool:
        found.append(record.getMessage())
        return False

    table_columns.logger.addFilter(take)
    try:
        yield found
    finally:
        table_columns.logger.removeFilter(take)


@command(*GROUPS["inspect"])
def inspect(data: Any, **keywords: Any) -> Inspection:
    """Say what is read from a file of texts or a table, and what in it would trouble training.

    Args:
        data: A path, a Hub id, a DataFrame or a Dataset.

    Returns:
        The dict that `invrat inspect --json` prints.
    """
    options, reading, building = grouped(keywords, *GROUPS["inspect"])
    source = Source(data, columns_of(options).expected, reading)
    whole = source.dataset()
    marks = []
    if marked_splits(whole, source.name, columns_of(options).expected):
        marks.append(split_column(whole.column_names, ()))
    rows, standard = read_for_training(whole.remove_columns(marks), source, options, building, needs_labels=False)
    columns = Columns(problem_type=options.problem_type)
    if TABLE in standard.column_names:
        found = describe(standard, {}, columns)
        categorical = [*(options.categorical_columns or ()), *category_columns(data)]
        found["features"], doubts = describe_table(standard, categorical)
        found["warnings"] += doubts
    else:
        found = describe(standard, _keys_by_split(source, whole, options), columns)
    found["columns"] = [name for name in [*rows.column_names, *marks] if name != LINE]
    found |= {"read_as": source.request.found, "skipped": source.request.skipped.summary()}
    warnings = found["warnings"]
    return Inspection(found | {"warnings": list(map(as_flags, warnings))}, [f"Warning: {text}" for text in warnings])


def _keys_by_split(source: Source, rows: Dataset, options: InspectOptions) -> dict[str, np.ndarray]:
    """Return each split's text keys. Splits come from a column `split`, from a dataset's own, and from the flags."""
    keys, this_split = text_keys(texts_of(rows, options.text_column)), str(source.request.found.get("split", "train"))
    splits = {this_split: keys}
    if column := find_column(rows.column_names, "split"):
        names = np.array([name or "" for name in categories(rows, column, source.name)])
        if len(distinct := sorted(set(names.tolist()), key=lambda name: (name != "train", name))) <= MAX_SPLITS:
            splits = {name: keys[names == name] for name in distinct}
    others = {name: source.split(name) for name in source.splits if name != this_split}
    files = {"validation": options.validation_file, "test": options.test_file}
    others |= {
        name: Source(file, source.request.expected, source.request.options)
        for name, file in files.items()
        if file is not None
    }
    return splits | {name: text_keys(texts_of(other.dataset(), options.text_column)) for name, other in others.items()}
