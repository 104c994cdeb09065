"""`inspect` for a table."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from datasets import Dataset

from ..auditing.column_evidence import MAX_ROWS, sample_of
from ..data.columns import TABLE
from ..data.spooling import values
from ..errors import InvRatError
from ..model.inputs import table_columns
from ..model.inputs.dates import date_after
from .table_audit import read_columns

CATEGORIES_SHOWN = 4


def describe_table(rows: Dataset, categorical: list[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """Each feature of these standard rows as training would read it, and the doubts that it would warn of."""
    with _doubts() as doubts:
        try:
            processor = read_columns(rows, categorical, drops_ids=True)
        except InvRatError as error:
            return [], [*doubts, f"Training would stop: {error}"]
    loaded = processor.load(list(values(sample_of(rows, MAX_ROWS), TABLE)))
    features = [
        {"name": column["name"], "gaps": sum(row[column["name"]] is None for row in loaded) / len(loaded)}
        | _as_read(column)
        | {"doubts": [doubt for doubt in doubts if repr(column["name"]) in doubt]}
        for column in processor.columns
    ]
    return features, doubts


def _as_read(column: dict[str, Any]) -> dict[str, Any]:
    if "categories" in column:
        known = [value for value in column["categories"] if value is not None]
        return {"type": "category", "categories": len(known), "commonest": known[:CATEGORIES_SHOWN]}
    if column.get("is_date"):
        return {"type": "date", "range": list(map(date_after, column["range"]))}
    return {"type": "number", "range": column["range"]}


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
