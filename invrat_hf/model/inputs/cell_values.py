"""What one cell of a table holds: nothing, a category, or a number as people write them."""

import math
import numbers
import re
import unicodedata
from typing import Any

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
    """A NumPy scalar as Python's own, and every way of saying "nothing" as None."""
    cell = cell.item() if getattr(cell, "shape", None) == () else cell
    if isinstance(cell, str):
        return cell if verbatim else cell.strip() or None
    return None if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell) else cell


def category_key(cell: Any, verbatim: bool = False) -> str | None:
    """2.0 is 2, which a gap in its column may have turned into a float."""
    if cell is None or (verbatim and not isinstance(cell, float)):
        return None if cell is None else str(cell)
    key = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split()).removesuffix(".")
    return key.removesuffix(".0") if key.removeprefix("-").removesuffix(".0").isdigit() else key


def is_percentage(cell: Any) -> bool:
    return isinstance(cell, str) and ("%" in cell or "％" in cell)


def shown_mark(cell: Any) -> str | None:
    """The decimal mark of a written number that can be read with only one of them."""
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
    """NaN for a missing value, and None for what is not a number when written with this mark."""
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
