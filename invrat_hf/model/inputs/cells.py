"""Read one cell of a table: nothing, a category, or a number as people write them."""

import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...errors import InvRatError

Column = dict[str, Any]  # `name`, and `categories` or the figures of `describe_numbers`; stored in checkpoints

_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "-", "–", "?", "inf", "-inf", "infinity", "-infinity"}
_ORNAMENTS = re.compile(r"[\s'’$€£¥₹%]")
_WITH_DECIMAL_MARK = {
    mark: re.compile(rf"[+-]?(([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?")
    for mark, other in (".,", ",.")
}
DECIMAL_MARKS = tuple(_WITH_DECIMAL_MARK)
OTHER_MARK = {".": ",", ",": "."}
_BOTH_WAYS = re.compile(r"([^\d.,]*[1-9]\d{0,2})([.,])(\d{3})([^\d.,]*)")


def plain_cell(cell: Any, verbatim: bool = False) -> Any:
    """Return a NumPy scalar as Python's own, and every way of saying "nothing" as None."""
    cell = cell.item() if getattr(cell, "shape", None) == () else cell
    if isinstance(cell, str):
        return cell if verbatim else cell.strip() or None
    return None if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell) else cell


def category_key(cell: Any, verbatim: bool = False) -> str | None:
    """Normalise a category. 2.0 is 2, which a gap in its column may have turned into a float; and 1,000 is 1000."""
    if cell is None or (verbatim and not isinstance(cell, float)):
        return None if cell is None else str(cell)
    key = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split()).removesuffix(".")
    if "," in key:
        key = beyond_doubt(key, ".")
    return key.removesuffix(".0") if key.removeprefix("-").removesuffix(".0").isdigit() else key


def is_percentage(cell: Any) -> bool:
    return isinstance(cell, str) and ("%" in cell or "％" in cell)


def shown_mark(cell: Any) -> str | None:
    """Return the decimal mark of a written number that can be read with only one of them."""
    fitting = [mark for mark in DECIMAL_MARKS if read_number(cell, mark) is not None]
    return fitting[0] if len(fitting) == 1 else None


def reads_both_ways(cell: Any) -> bool:
    """Say whether a cell is written as 1.234 or 1,234 are."""
    return isinstance(cell, str) and bool(_BOTH_WAYS.fullmatch(cell)) and read_number(cell, ".") is not None


def beyond_doubt(cell: Any, decimal_mark: str) -> Any:
    """Write such a cell so that it reads the same with either mark: as 1234, or as 1.2340."""
    if not reads_both_ways(cell):
        return cell
    return _BOTH_WAYS.sub(r"\1\2\g<3>0\4" if decimal_mark in cell else r"\1\3\4", cell)


def read_number(cell: Any, decimal_mark: str) -> float | None:
    """Read a number written with this decimal mark: NaN for a missing value, and None for anything else."""
    if cell is None:
        return math.nan
    if isinstance(cell, numbers.Number) and not isinstance(cell, complex) and not isinstance(cell, bool):
        value = float(cell)  # type: ignore[arg-type]
    else:
        text = unicodedata.normalize("NFKC", str(cell)).casefold()
        if text in _NO_NUMBER or (text.startswith("#") and text.endswith(("!", "?", "n/a"))):  # a spreadsheet's error
            return math.nan
        text = _ORNAMENTS.sub("", text).replace("−", "-")
        text = f"-{text[1:-1]}" if text.startswith("(") and text.endswith(")") else text
        if not _WITH_DECIMAL_MARK[decimal_mark].fullmatch(text):
            return None
        value = float(text.replace(",", "") if decimal_mark == "." else text.replace(".", "").replace(",", "."))
    return value if abs(value) < 1e100 else math.nan


def decimal_marks(columns: Sequence[Column], rows: Iterable[Any]) -> dict[str, str]:
    """Find the decimal mark that these rows show, for each column of numbers in which some cell leaves it open.

    A column that shows none has that of the others, if they agree.
    """
    shown: dict[str, dict[str, str]] = {column["name"]: {} for column in columns if "decimal_mark" in column}
    doubts: dict[str, str] = {}
    for row in filter(lambda row: isinstance(row, Mapping), rows if shown else ()):
        for name, examples in shown.items():
            if isinstance(cell := row.get(name), str) and ("." in cell or "," in cell):
                if name not in doubts and reads_both_ways(cell):
                    doubts[name] = cell
                elif any(mark in cell and mark not in examples for mark in DECIMAL_MARKS) and (
                    mark := shown_mark(cell)
                ):
                    examples.setdefault(mark, cell)
    for name, cell in doubts.items():
        if len(shown[name]) > 1:
            raise InvRatError(
                f"Column {name!r} has both {' and '.join(map(repr, shown[name].values()))}, so {cell!r} could be "
                "either of two numbers. Write all its numbers with one decimal mark."
            )
    usual = {mark for examples in shown.values() for mark in examples}
    return {name: min(marks) for name in doubts if len(marks := shown[name] or usual) == 1}


def with_marks(marks: Mapping[str, str], row: Any) -> Any:
    """Return the row with no number left in doubt that these `decimal_marks` settle."""
    if not (marks and isinstance(row, Mapping)):
        return row
    return {name: beyond_doubt(cell, marks[name]) if name in marks else cell for name, cell in row.items()}


def read_cell(column: Column, cell: Any, warn: Callable[[str], None]) -> Any:
    """Read a cell as a category, a date as it is written, a number, or None."""
    cell = plain_cell(cell, "verbatim" in column)
    if "categories" in column:
        return cell if isinstance(cell, str | int | float | None) else str(cell)
    if column.get("is_date"):
        return None if cell is None else str(cell)
    return number_in(column, cell, warn)


def number_in(column: Column, cell: Any, warn: Callable[[str], None]) -> float | None:
    """Read a column's number. Where a cell can be read in two ways, the training range decides."""
    if cell is None or (isinstance(cell, str) and cell in column.get("strays", ())):  # format 2 listed them
        return None
    if (plain := _plainly_written(column, cell)) is not None:
        return plain
    readings = []
    for mark in sorted(DECIMAL_MARKS, key=lambda mark: mark != column["decimal_mark"]):
        with suppress(OverflowError):
            if (value := read_number(cell, mark)) is not None:
                readings.append(value)
    if not readings and column.get("has_strays"):
        return None
    if not readings:
        raise InvRatError(f"Column {column['name']!r} has {str(cell)[:60]!r}, which is not a number. Mend or empty it.")
    if math.isnan(usual := readings[0]):
        return None
    if is_percentage(cell) != column.get("percent", False):
        # 12.5% is 12.5 in a column of percentages, and a plain number may stand for it as 12.5 or as 0.125.
        readings = [usual, usual / 100 if is_percentage(cell) else usual * 100]
        readings.sort(reverse=column["range"][1] > 1 and is_percentage(cell), key=abs)
    elif column.get("shows_mark") and _distance(column, readings[-1]) == 0 < _distance(column, usual):
        raise InvRatError(
            f"Column {column['name']!r} has {cell!r}: {usual:g} as the training rows wrote numbers, but only "
            f"{readings[-1]:g} is in their range. Write it as {beyond_doubt(cell, '.')} or {beyond_doubt(cell, ',')}."
        )
    value = (
        min(readings, key=lambda reading: _distance(column, reading)) if _may_differ(column, cell, readings) else usual
    )
    if value != usual:
        warn(f"reading {cell!r} as {value:g}, which suits the training rows.")
    return _exact(column, cell, value)


def _exact(column: Column, cell: Any, value: float) -> float:
    """Give a whole number all its digits, of which a float has only fifteen."""
    if not (value.is_integer() and (column["whole"] or type(cell) is int)):
        return value
    with suppress(ValueError, TypeError):
        if float(whole := int(cell)) == value:
            return whole
    return int(value)


def _plainly_written(column: Column, cell: Any) -> float | None:
    """Read a plain number within the training range, as most are. There the first reading stands."""
    if type(cell) not in (int, float, str) or column["decimal_mark"] != "." or "percent" in column:
        return None
    try:
        value = float(cell)
    except (ValueError, OverflowError):
        return None
    if not column["range"][0] <= value <= column["range"][1]:
        return None
    return _exact(column, cell, value)


def _may_differ(column: Column, cell: Any, readings: list[float]) -> bool:
    return is_percentage(cell) or any(_distance(column, reading) < 0.5 for reading in readings)


def _distance(column: Column, value: float) -> float:
    """Measure a value's distance from the training range, relative to the two's size."""
    nearest = min(max(value, column["range"][0]), column["range"][1])
    return abs(value - nearest) / (abs(value) + abs(nearest) or 1)
