"""Columns of dates, as days since 1970."""

import datetime
import math
import warnings
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from .cell_values import read_number
from .frames import pandas

ISO = "ISO 8601"
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def days_of(cell: Any, layout: str) -> float | None:
    """NaN for a missing value, and None for what is no date. ISO 8601 is read in a column of any layout."""
    moment = None
    with suppress(ValueError):
        moment = datetime.datetime.fromisoformat(str(cell))
    if moment is None and layout != ISO:
        with suppress(ValueError):
            moment = datetime.datetime.strptime(str(cell), layout)
    if moment is None:
        return math.nan if _is_blank(cell) else None
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) / datetime.timedelta(days=1)


def date_after(days: float) -> str:
    return (_EPOCH + datetime.timedelta(days=days)).date().isoformat()


def date_layouts(cells: Collection[Any]) -> list[str]:
    """Those in which every cell is a date or missing. Two, where days and months could be either."""
    first = next((cell for cell in cells if not _is_blank(cell)), None)
    if not isinstance(first, str | datetime.date) or read_number(first, ".") is not None:
        return []
    layouts = [ISO]
    if days_of(first, ISO) is None:
        with warnings.catch_warnings(action="ignore"):  # of the other order, which is tried too
            guesses = [pandas.tseries.api.guess_datetime_format(str(first)[:60], order) for order in (False, True)]
        layouts = [layout for layout in dict.fromkeys(guesses) if layout and "%Y" in layout and "%Y/%d" not in layout]
    return [layout for layout in layouts if all(days_of(cell, layout) is not None for cell in cells)]


def _is_blank(cell: Any) -> bool:
    return math.isnan(read_number(cell, ".") or 0)
