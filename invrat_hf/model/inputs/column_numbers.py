"""Read a column's cell, in a file that may write numbers otherwise than the training file did."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...errors import InvRatError
from .cell_values import DECIMAL_MARKS, is_percentage, plain_cell, read_number
from .table_columns import Column


def read_cell(column: Column, cell: Any, warn: Callable[[str], None]) -> Any:
    """A category, a date as it is written, a number, or None."""
    cell = plain_cell(cell, "verbatim" in column)
    if "categories" in column:
        return cell if isinstance(cell, str | int | float | None) else str(cell)
    if column.get("is_date"):
        return None if cell is None else str(cell)
    return number_in(column, cell, warn)


def number_in(column: Column, cell: Any, warn: Callable[[str], None]) -> float | None:
    """Where a cell can be read in two ways that training did not settle, the training range decides."""
    if cell is None or (isinstance(cell, str) and cell in column.get("strays", ())):
        return None
    if (plain := _plainly_written(column, cell)) is not None:
        return plain
    readings = []
    for mark in sorted(DECIMAL_MARKS, key=lambda mark: mark != column["decimal_mark"]):
        with suppress(OverflowError):
            readings += [value] if (value := read_number(cell, mark)) is not None else []
    if not readings:
        raise InvRatError(f"Column {column['name']!r} has {str(cell)[:60]!r}, which is not a number. Mend or empty it.")
    if math.isnan(usual := readings[0]):
        return None
    if is_percentage(cell) != column.get("percent", False):
        # 12.5% is 12.5 in a column of percentages, and a plain number may stand for it as 12.5 or as 0.125.
        readings = [usual, usual / 100 if is_percentage(cell) else usual * 100]
        readings.sort(reverse=column["range"][1] > 1 and is_percentage(cell), key=abs)
    elif column.get("shows_mark") and _distance(column, readings[-1]) == 0 < _distance(column, usual):
        warn(f"reading {cell!r} as {usual:g}, by the decimal mark of the training rows. Check the file's.")
        readings = [usual]
    value = (
        min(readings, key=lambda reading: _distance(column, reading)) if _may_differ(column, cell, readings) else usual
    )
    if value != usual:
        warn(f"reading {cell!r} as {value:g}, which suits the training rows.")
    if type(cell) is int and value == usual:
        return cell  # with all its digits
    return int(value) if column["whole"] and value.is_integer() else value


def _plainly_written(column: Column, cell: Any) -> float | None:
    """Most cells are, and lie within the training range, where the first reading stands."""
    if type(cell) not in (int, float, str) or column["decimal_mark"] != "." or "percent" in column:
        return None
    try:
        value = float(cell)
    except (ValueError, OverflowError):
        return None
    if not column["range"][0] <= value <= column["range"][1]:
        return None
    return cell if type(cell) is int else int(value) if column["whole"] and value.is_integer() else value


def _may_differ(column: Column, cell: Any, readings: list[float]) -> bool:
    return is_percentage(cell) or any(_distance(column, reading) < 0.5 for reading in readings)


def _distance(column: Column, value: float) -> float:
    """From the training range, relative to the two's size."""
    nearest = min(max(value, column["range"][0]), column["range"][1])
    return abs(value - nearest) / (abs(value) + abs(nearest) or 1)
