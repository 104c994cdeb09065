"""Tell numbers from categories in a table's cells, and note what is needed to scale them."""

import logging
import math
import numbers
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .errors import InvRatError

logger = logging.getLogger(__name__)

Column = dict[str, Any]  # `name`, and `categories` or the figures of `_describe_numbers`; stored in checkpoints
MAX_CATEGORIES, MAX_VERBATIM_CATEGORIES = 200, 2000
MOSTLY = 0.9  # from this share of numbers, any other cell is a slip and not a category
FEW_VALUES = 10
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "-", "–", "?", "inf", "-inf", "infinity", "-infinity"}
_ORNAMENTS = re.compile(r"[\s'’$€£¥₹%]")
_WITH_DECIMAL_MARK = {
    mark: re.compile(rf"[+-]?(([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?")
    for mark, other in (".,", ",.")
}


def plain_cell(cell: Any, verbatim: bool = False) -> Any:
    """A NumPy scalar as Python's own, and every way of saying "nothing" as None."""
    cell = cell.item() if getattr(cell, "shape", None) == () else cell
    if isinstance(cell, str):
        return cell if verbatim else cell.strip() or None
    return None if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell) else cell


def category_key(cell: Any, verbatim: bool = False) -> str | None:
    return None if cell is None else str(cell) if verbatim else " ".join(str(cell).casefold().split())


def read_number(cell: Any, decimal_mark: str) -> float | None:
    """NaN for a missing value, and None for what is not a number when written with this mark."""
    if cell is None:
        return math.nan
    if isinstance(cell, numbers.Number) and not isinstance(cell, bool):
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


def describe_columns(rows: Iterable[Mapping[str, Any]], ignored: Collection[str], verbatim: bool) -> list[Column]:
    """`verbatim` keeps every string as a category of its own, for a function that must get its cells back."""
    counts: defaultdict[str, Counter[Any]] = defaultdict(Counter)
    for row in rows:
        for name in row:
            if name not in ignored:
                try:
                    counts[name][plain_cell(row[name], verbatim)] += 1
                except TypeError as error:
                    raise InvRatError(
                        f"Column {name!r} holds lists or objects. Split it up, or name it in --ignore_columns."
                    ) from error
    if not counts:
        raise InvRatError("The table has no column besides its label and environment. Add the features.")
    return [{"name": name} | _describe(name, own, verbatim) for name, own in counts.items()]


def _describe(name: str, counts: Counter[Any], verbatim: bool) -> Column:
    if verbatim and any(isinstance(cell, str) for cell in counts) and len(counts) <= MAX_VERBATIM_CATEGORIES:
        return {"categories": [_storable(cell) for cell, _ in counts.most_common()], "verbatim": True}
    readings = {mark: {cell: read_number(cell, mark) for cell in counts} for mark in _WITH_DECIMAL_MARK}
    strays = {mark: [cell for cell, value in own.items() if value is None] for mark, own in readings.items()}
    mark = min(strays, key=lambda own: len(strays[own]))
    known = {cell: value for cell, value in readings[mark].items() if value is not None and not math.isnan(value)}
    if known and not strays[mark]:
        if not strays[","] and mark == "." and (doubt := next((own for own in known if "," in str(own)), None)):
            logger.warning(f"In column {name!r}, reading {doubt!r} as {known[doubt]:g}. For a decimal, use a point.")
        return _describe_numbers(known, counts) | {"decimal_mark": mark}
    numeric, other = (sum(counts[cell] for cell in own) for own in (known, strays[mark]))
    if len(known) > FEW_VALUES and numeric >= MOSTLY * (numeric + other):
        raise InvRatError(
            f"Column {name!r} holds numbers, and also {str(strays[mark][0])[:60]!r}. Mend or empty such cells, or "
            "name the column in --ignore_columns."
        )
    return {"categories": _categories(name, counts)}


def _describe_numbers(values: Mapping[Any, float], counts: Counter[Any]) -> Column:
    total = sum(counts[cell] for cell in values)
    mean = math.fsum(counts[cell] * value for cell, value in values.items()) / total
    variance = math.fsum(counts[cell] * (value - mean) ** 2 for cell, value in values.items()) / total
    return {
        "mean": mean,
        "scale": math.sqrt(variance) or 1.0,
        "range": [min(values.values()), max(values.values())],
        "whole": all(value.is_integer() for value in values.values()),
        "has_gaps": total < counts.total(),
    }


def _storable(cell: Any) -> Any:
    return cell if isinstance(cell, str | int | None) else str(cell)


def _categories(name: str, counts: Counter[Any]) -> list[Any]:
    """Commonest first, each in its commonest spelling. A missing value is the category None."""
    merged: Counter[str | None] = Counter()
    spelled: dict[str | None, Any] = {}
    for cell, count in counts.most_common():
        merged[category_key(cell)] += count
        spelled.setdefault(category_key(cell), _storable(cell))
    # Values that few rows share would let the model memorise those rows, and would copy them into its config.
    names_rows = len(merged) > max(counts.total() / 2, FEW_VALUES)
    kept = [key for key, count in merged.most_common(MAX_CATEGORIES) if count >= (FEW_VALUES if names_rows else 1)]
    if len(kept) < len(merged):
        effect = (
            f"all but the commonest {len(kept)} are read as one" if kept else "is not used, since hardly any recurs"
        )
        logger.warning(
            f"Column {name!r} has {len(merged):,} different values, and {effect}. If it is an id, a date or free text, "
            "name it in --ignore_columns; for paths of images, use --encoder cnn."
        )
    return [spelled[key] for key in kept]
