"""Tell numbers from categories in a table's training rows, and note what is needed to read and scale them again."""

import datetime
import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InvRatError
from .cell_values import DECIMAL_MARKS, category_key, is_percentage, plain_cell, read_number, shown_mark
from .dates import date_after, date_layouts, days_of
from .frames import category_columns, named_rows, seconds_of

logger = logging.getLogger(__name__)

Column = dict[str, Any]  # `name`, and `categories` or the figures of `_describe_numbers`; stored in checkpoints
Cells = Counter[Any]  # of one column

NOT_FEATURES = ("label", "env")
MAX_CATEGORIES, MAX_VERBATIM_CATEGORIES, MAX_COLUMNS = 200, 2000, 10_000
MAX_BINNED_CATEGORIES, MAX_BINS = 2000, 128
MOSTLY = 0.9  # from this share of numbers, a column with many other spellings is in need of mending
FEW_VALUES = 10
FAR, WIPED_OUT = 10, 5  # times the range of the middle four fifths; times the deviation of the values within that
_CODE = re.compile(r"[A-Z]{1,3}-?\d[\d.]*")
_ID = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|guid)|unnamed: \d+|index|level_0|__index_level_0__|row[ _]?n(o|umber))|.*[a-z]I[dD]"
)


@dataclass(frozen=True)
class Reader:
    """What the columns are described for."""

    verbatim: bool = False  # a function must get its cells back, so every string is a category of its own
    drops_ids: bool = True
    binned: bool = False  # it looks values up, so numbers and dates get the `edges` of their ranges


def count_cells(rows: Iterable[Mapping[str, Any]], ignored: Collection[str], verbatim: bool) -> dict[str, Cells]:
    """The `ignored` columns are there, with no cells."""
    counts: defaultdict[str, Cells] = defaultdict(Counter)
    for row in rows:
        if len(row) > MAX_COLUMNS:
            raise InvRatError(f"The table has {len(row):,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")
        for name in row:
            try:
                cells = counts[name]
                if name not in ignored:
                    cells[plain_cell(row[name], verbatim)] += 1
            except TypeError as error:
                raise InvRatError(
                    f"Column {name!r} holds lists or objects. Split it up, or name it in `ignore_columns`."
                ) from error
    return counts


def describe_columns(
    counts: Mapping[str, Cells], ignored: Collection[str], categorical: Collection[str], reader: Reader
) -> list[Column]:
    if unknown := [name for name in ignored if name not in counts]:
        logger.warning(f"`ignore_columns` names {unknown}, which the table lacks. Check the spelling.")
    if unknown := [name for name in categorical if name not in counts]:
        raise InvRatError(
            f"`categorical_columns` names {unknown}, which are not features. Spell them as the table does."
        )
    features = {name: cells for name, cells in counts.items() if cells}
    if ids := [name for name, cells in features.items() if reader.drops_ids and _is_id(name, cells)]:
        logger.warning(f"The columns {ids} only name or count the rows, and are left out. To keep one, rename it.")
    features = {name: cells for name, cells in features.items() if name not in ids}
    if not features:
        raise InvRatError("The table has no column besides its label and environment. Add the features.")
    marks = {
        name: Counter(shown_mark(cell) for cell in cells if isinstance(cell, str)) for name, cells in features.items()
    }
    shown = {name: max(DECIMAL_MARKS, key=found.__getitem__) for name, found in marks.items() if set(found) - {None}}
    usual = max(DECIMAL_MARKS, key=list(shown.values()).count) if shown else None
    return [
        {"name": name} | _describe(name, cells, name in categorical, reader, shown.get(name), usual)
        for name, cells in features.items()
    ]


def is_named_like_id(name: str) -> bool:
    return bool(_ID.fullmatch(name.strip()))


def _is_id(name: str, cells: Cells) -> bool:
    return is_named_like_id(name) and len(cells) == cells.total() > FEW_VALUES


def _describe(
    name: str, counts: Cells, is_categorical: bool, reader: Reader, own_mark: str | None, usual_mark: str | None
) -> Column:
    """A column that does not show its decimal mark has that of the others."""
    if reader.verbatim and any(counts) and all(isinstance(cell, datetime.date | None) for cell in counts):
        seconds = {cell: seconds_of(cell) for cell in counts if cell}
        return _describe_numbers(name, seconds, counts, reader) | {"is_date": True}
    if reader.binned and not is_categorical and (layouts := date_layouts(counts)):
        return _describe_dates(name, counts, layouts, reader)
    has_names = is_categorical or any(isinstance(cell, str) for cell in counts)
    if reader.verbatim and has_names and len(counts) <= MAX_VERBATIM_CATEGORIES:
        return {"categories": [_storable(cell) for cell, _ in counts.most_common()], "verbatim": True}
    mark = own_mark or usual_mark or "."
    readings = {cell: read_number(cell, mark) for cell in counts}
    strays = [cell for cell, value in readings.items() if value is None]
    known = {cell: value for cell, value in readings.items() if value is not None and not math.isnan(value)}
    if reader.binned and len(strays) > 1 and all(_CODE.fullmatch(str(cell)) for cell in strays):
        is_categorical = True  # as diagnoses are, of which only some start with a letter
    if is_categorical or not known or (strays and not _are_slips(name, strays, known, counts)):
        return {"categories": _categories(name, counts, MAX_BINNED_CATEGORIES if reader.binned else MAX_CATEGORIES)}
    grouping = "," if mark == "." else "."
    if not own_mark and (doubt := next((cell for cell in known if isinstance(cell, str) and grouping in cell), None)):
        logger.warning(
            f"In column {name!r}, reading {doubt!r} as {known[doubt]:g}. For a decimal, write {mark!r} there."
        )
    notes = {"shows_mark": bool(own_mark), "percent": any(map(is_percentage, known)), "strays": list(map(str, strays))}
    return (
        _describe_numbers(name, known, counts, reader)
        | {"decimal_mark": mark}
        | {key: notes[key] for key in notes if notes[key]}
    )


def _describe_dates(name: str, counts: Cells, layouts: list[str], reader: Reader) -> Column:
    known = {cell: days for cell in counts if not math.isnan(days := days_of(cell, layouts[0]) or 0.0)}
    if doubt := next((cell for cell in known if days_of(cell, layouts[-1]) != known[cell]), None):
        logger.warning(
            f"In column {name!r}, reading {doubt!r} as {date_after(known[doubt])}. If the day comes first, write the "
            "dates as 2024-03-31."
        )
    return _describe_numbers(name, known, counts, reader) | {"is_date": True, "layout": layouts[0]}


def _are_slips(name: str, strays: list[Any], known: Mapping[Any, float], counts: Cells) -> bool:
    """Whether a column with cells that are no numbers is still one of numbers."""
    numeric, other = (sum(counts[cell] for cell in cells) for cells in (known, strays))
    if len(known) <= FEW_VALUES or numeric < other:
        return False
    found = f"Column {name!r} holds numbers, and in {other:,} rows cells such as {str(strays[0])[:60]!r}"
    if len(strays) <= FEW_VALUES:
        logger.warning(f"{found}, which are read as missing. If all are codes, name it in `categorical_columns`.")
        return True
    if numeric >= MOSTLY * (numeric + other):
        raise InvRatError(f"{found}. Mend or empty those, or name it in `categorical_columns` or `ignore_columns`.")
    logger.warning(f"{found}, so it is read as categories. If it is numbers, mend or empty those.")
    return False


def _describe_numbers(name: str, known: Mapping[Any, float], counts: Cells, reader: Reader) -> Column:
    values, weights = np.array(list(known.values())), np.array([counts[cell] for cell in known])
    column = {
        "range": [values.min().item(), values.max().item()],
        "whole": bool((values % 1 == 0).all()),
        "has_gaps": bool(weights.sum() < counts.total()),
    }
    mean, scale = _moments(values, weights)
    if reader.binned:  # only their order counts, so an outlier does no harm
        return column | {"mean": mean, "edges": _edges(values, weights)}
    low, high = np.quantile(values, [0.1, 0.9], weights=weights, method="inverted_cdf")
    usual = (low - FAR * (high - low) <= values) & (values <= high + FAR * (high - low))
    if low < high and scale > WIPED_OUT * (moments := _moments(values[usual], weights[usual]))[1]:
        wildest = values[np.abs(values - moments[0]).argmax()]
        logger.warning(f"Column {name!r} has values as far out as {wildest:g}, which are left out of its scale.")
        (mean, scale), column["has_outliers"] = moments, True
    return {"mean": mean, "scale": scale if len(set(values)) > 1 and scale else 1.0} | column


def _edges(values: np.ndarray, weights: np.ndarray) -> list[float]:
    """Midway between the values, or where there are many, between ranges of about equally many rows."""
    distinct, places = np.unique(values, return_inverse=True)
    edges = (distinct[1:] + distinct[:-1]) / 2
    if len(distinct) > MAX_BINS:
        rows = np.bincount(places, weights)
        # A value that most rows have, such as 0, counts for little, so that the others still get their ranges.
        below = rows.clip(max=np.sort(rows)[: -MAX_BINS // 8].sum() / 8).cumsum()
        edges = edges[np.unique(np.searchsorted(below[:-2], below[-1] * np.arange(1, MAX_BINS) / MAX_BINS))]
    return edges.tolist()


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = math.fsum(weights * values) / weights.sum().item()
    return mean, math.sqrt(math.fsum(weights * (values - mean) ** 2) / weights.sum())


def _storable(cell: Any) -> Any:
    return cell if isinstance(cell, str | int | float | None) else str(cell)


def _categories(name: str, counts: Cells, most: int) -> list[Any]:
    """Commonest first, each in its commonest spelling. A missing value is the category None."""
    merged: Counter[str | None] = Counter()
    spelled: dict[str | None, Any] = {}
    for cell, count in counts.most_common():
        merged[category_key(cell)] += count
        spelled.setdefault(category_key(cell), _storable(cell))
    # Values that few rows share would let the model memorise those rows, and would copy them into its config.
    names_rows = len(merged) > max(counts.total() / 2, FEW_VALUES)
    kept = [key for key, count in merged.most_common(most) if count >= (FEW_VALUES if names_rows else 1)]
    if len(kept) < len(merged):
        effect = (
            f"all but the commonest {len(kept)} are read as one" if kept else "is not used, since hardly any recurs"
        )
        logger.warning(
            f"Column {name!r} has {len(merged):,} different values, and {effect}. If it is an id or free text, "
            "name it in `ignore_columns`; for paths of images, use `encoder='cnn'`."
        )
    return [spelled[key] for key in kept]


def table_columns(rows: Any, ignored: Collection[str], categorical: Collection[str], reader: Reader) -> list[Any]:
    if rows is None:
        raise InvRatError("The model is shaped to a table's columns: pass the training `rows=`.")
    ignored, categorical = ([names] if isinstance(names, str) else names for names in (ignored, categorical))
    cells = count_cells(named_rows(rows), [*NOT_FEATURES, *ignored], reader.verbatim)
    return describe_columns(cells, ignored, [*categorical, *category_columns(rows)], reader)
