"""`inspect` for a table."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.columns import TABLE
from ..data.spooling import DESCRIBED_ROWS, sample_of, values
from ..errors import InvRatError
from ..model.inputs import table_columns
from ..model.inputs.column_numbers import read_cell
from ..model.inputs.dates import date_after, days_of

logger = logging.getLogger(__name__)

CATEGORIES_SHOWN = 4


def describe_table(rows: Dataset, categorical: list[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """Each feature of these standard rows as training would read it, and the doubts that it would warn of."""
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
