"""Tell numbers, dates and categories apart in a table's training rows, and note what is needed to read them again."""

import datetime
import logging
import math
import re
import warnings
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from ...errors import InvRatError
from .cells import (
    DECIMAL_MARKS,
    OTHER_MARK,
    Column,
    category_key,
    is_percentage,
    plain_cell,
    read_number,
    reads_both_ways,
    shown_mark,
)
from .frames import category_columns, named_rows, pandas, seconds_of
from .privacy import MIN_ROWS, Groups, Holders, are_enough_together, rounded, with_groups

logger = logging.getLogger(__name__)


ISO = "ISO 8601"
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
COUNTED_AT_ONCE = 2000  # rows
MAX_BINS = 128
FAR = 10  # times the range of the middle four fifths
WIPED_OUT = 5  # times the deviation of the values within that
NOT_FEATURES = ("label", "env")
MAX_CATEGORIES = 200
MAX_VERBATIM_CATEGORIES = 2000
MAX_COLUMNS = 10_000
MAX_BINNED_CATEGORIES = 2000
MOSTLY = 0.9  # from this share of numbers, a column with many other spellings is in need of mending
LARGELY = 0.8  # and from this share, a column of few different numbers is one of numbers whatever else it holds
FEW_VALUES = 10
_POINT_CURRENCY = re.compile("[$£¥₹]")  # amounts in these have a decimal point
_CODE = re.compile(r"[A-Z]{1,3}-?\d[\d.]*")
_ID = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|guid)|unnamed: \d+|index|level_0|__index_level_0__|row[ _]?n(o|umber))|.*[a-z]I[dD]"
)


def days_of(cell: Any, layout: str) -> float | None:
    """Read a date as days: NaN if missing, and None if it is no date. ISO 8601 is read in any layout."""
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
    """List the layouts in which every cell is a date or missing: two, where days and months could be either."""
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


def describe_numbers(
    name: str, values: np.ndarray, rows: np.ndarray, holders: Sequence[Holders], binned: bool
) -> dict[str, Any]:
    """Describe distinct values, given how many `rows` have each, and which."""
    low, high = values.min().item(), values.max().item()
    ends = [rounded(end, min(abs(end), high - low), 2, way) for end, way in ((low, math.floor), (high, math.ceil))]
    column = {"range": ends, "whole": bool((values % 1 == 0).all())}
    mean, scale = _moments(values, rows)
    if binned:  # only their order counts, so an outlier does no harm
        edges = _edges(values, rows, holders)
        column |= {"mean": rounded(mean, scale, 3), "edges": edges.tolist()}
        return column | ({"needs_float64": True} if _needs_float64(values, edges) else {})
    low, high = np.quantile(values, [0.1, 0.9], weights=rows, method="inverted_cdf")
    usual = (low - FAR * (high - low) <= values) & (values <= high + FAR * (high - low))
    if low < high and scale > WIPED_OUT * (moments := _moments(values[usual], rows[usual]))[1]:
        wildest = values[np.abs(values - moments[0]).argmax()]
        logger.warning(f"Column {name!r} has values as far out as {wildest:g}, which are left out of its scale.")
        (mean, scale), column["has_outliers"] = moments, True
    scale = scale if ends[0] < ends[1] else 0.0
    return {"mean": rounded(mean, scale, 3), "scale": rounded(scale, scale, 3) or 1.0} | column


def _edges(values: np.ndarray, rows: np.ndarray, holders: Sequence[Holders]) -> np.ndarray:
    """Cut between the values, or where there are many, between ranges of about equally many rows."""
    distinct, places = np.unique(values, return_inverse=True)
    rows = np.bincount(places, rows)
    cuts = np.arange(1, len(distinct))  # each is the number of distinct values below it
    if len(distinct) > MAX_BINS:
        # A value that most rows have, such as 0, counts for little, so that the others still get their ranges.
        below = rows.clip(max=np.sort(rows)[: -MAX_BINS // 8].sum() / 8).cumsum()
        cuts = cuts[np.unique(np.searchsorted(below[:-2], below[-1] * np.arange(1, MAX_BINS) / MAX_BINS))]
    order = places.argsort(kind="stable")
    starts = np.searchsorted(places[order], np.arange(len(distinct) + 1))
    made = [0, len(distinct)]
    for cut in cuts[np.argsort(distinct[cuts - 1] - distinct[cuts], kind="stable")].tolist():  # the widest gaps first
        place = bisect(made, cut)
        sides = ((made[place - 1], cut), (cut, made[place]))
        if all(are_enough_together(holders[at] for at in order[starts[low] : starts[high]]) for low, high in sides):
            made.insert(place, cut)
    return np.array([_roundest_between(*distinct[cut - 1 : cut + 1].tolist()) for cut in made[1:-1]])


def _roundest_between(low: float, high: float) -> float:
    """Return a number of few digits near the middle. The middle itself, with one value, would give the other."""
    middle, gap = (low + high) / 2, high - low
    edge = rounded(middle, gap, 1)
    return edge if abs(edge - middle) <= gap / 4 else rounded(middle, gap, 2)


def _needs_float64(values: np.ndarray, edges: np.ndarray) -> bool:
    """Say whether float32 would put a value in another bin, as it does with seconds since 1970."""
    with np.errstate(over="ignore"):
        coarse = np.searchsorted(edges.astype(np.float32), values.astype(np.float32))
    return bool((coarse != np.searchsorted(edges, values)).any())


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = math.fsum(weights * values) / weights.sum().item()
    return mean, math.sqrt(math.fsum(weights * (values - mean) ** 2) / weights.sum())


class Cells(Counter[Any]):
    """How many rows have each of a column's cells, and which."""

    def __init__(self) -> None:
        super().__init__()
        self.holders = defaultdict[Any, Holders](Holders)

    def add(self, cells: Sequence[Any], contents: Sequence[int], groups: Sequence[Any]) -> None:
        """Count some rows' cells, given a hash of each whole row, and its group."""
        self.update(cells)
        open_cells = {cell for cell in set(cells) if len(self.holders[cell].different) < MIN_ROWS}
        for cell, key, group in zip(cells, contents, groups, strict=True):
            if cell in open_cells:
                (holders := self.holders[cell]).add(key, group)
                if len(holders.different) >= MIN_ROWS:  # further rows can change nothing
                    open_cells.remove(cell)

    def are_shared(self, cells: Collection[Any]) -> bool:
        return are_enough_together(self.holders[cell] for cell in cells)


@dataclass(frozen=True)
class Reader:
    """What the columns are described for."""

    verbatim: bool = False  # a function must get its cells back, so every string is a category of its own
    drops_ids: bool = True
    binned: bool = False  # it looks values up, so numbers and dates get the `edges` of their ranges


def count_cells(
    rows: Iterable[Mapping[str, Any]], ignored: Collection[str], verbatim: bool, groups: Groups = None
) -> dict[str, Cells]:
    """Count each column's cells. The `ignored` columns are there, with none."""
    counts: defaultdict[str, Cells] = defaultdict(Cells)
    grouped = with_groups(rows, groups)
    while part := list(islice(grouped, COUNTED_AT_ONCE)):
        own_rows, own_groups = zip(*part, strict=True)
        names = dict.fromkeys(chain.from_iterable(own_rows))
        if len(names) > MAX_COLUMNS:
            raise InvRatError(f"The table has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")
        columns = {name: _plain_column(name, own_rows, verbatim) for name in names if name not in ignored}
        contents = list(map(hash, zip(*columns.values(), strict=True)))
        for name in names:
            cells = counts[name]
            if name in columns:
                cells.add(columns[name], contents, own_groups)
    return counts


def _plain_column(name: str, rows: Sequence[Mapping[str, Any]], verbatim: bool) -> list[Any]:
    plain = lru_cache(None, typed=True)(plain_cell)
    try:
        return [plain(row.get(name), verbatim) for row in rows]
    except TypeError as error:
        raise InvRatError(
            f"Column {name!r} holds lists or objects. Split it up, or name it in `ignore_columns`."
        ) from error


def describe_columns(
    counts: Mapping[str, Cells], ignored: Collection[str], categorical: Collection[str], reader: Reader
) -> list[Column]:
    if unknown := [name for name in ignored if name not in counts]:
        raise InvRatError(f"`ignore_columns` names {unknown}, which the table lacks. Check the spelling.")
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
    """Describe a column. One that does not show its decimal mark has that of the others."""
    if not counts.are_shared(counts.keys() - {None}):
        logger.info(f"Column {name!r} is empty in all rows or nearly, and is not used.")
        return {"categories": [None], "verbatim": True} if reader.verbatim else {"categories": []}
    if reader.verbatim and all(isinstance(cell, datetime.date | None) for cell in counts):
        seconds = {cell: seconds_of(cell) for cell in counts if cell}
        return _describe_numbers(name, seconds, counts, reader) | {"is_date": True}
    if reader.binned and not is_categorical and (layouts := date_layouts(counts)):
        return _describe_dates(name, counts, layouts, reader)
    has_names = is_categorical or any(isinstance(cell, str) for cell in counts)
    if reader.verbatim and has_names and len(counts) <= MAX_VERBATIM_CATEGORIES:
        shared = [cell for cell, _ in counts.most_common() if counts.are_shared([cell])]
        # Where no value may be stored, a dropped one is filled with another of its shape: $12.50 with $11.11.
        shape = re.sub(r"\d", "1", re.sub(r"[^\W\d]", "x", str(next(filter(None, counts), ""))))
        return {"categories": list(map(_storable, shared)) or [shape], "verbatim": True}
    mark = own_mark or usual_mark or "."
    readings = {cell: read_number(cell, mark) for cell in counts}
    readings |= {cell: read_number(cell, OTHER_MARK[mark]) for cell, value in readings.items() if value is None}
    strays = [cell for cell, value in readings.items() if value is None]
    known = {cell: value for cell, value in readings.items() if value is not None and not math.isnan(value)}
    if reader.binned and len(strays) > 1 and all(_CODE.fullmatch(str(cell)) for cell in strays):
        is_categorical = True  # as diagnoses are, of which only some start with a letter
    if is_categorical or not counts.are_shared(known) or (strays and not _are_slips(name, strays, known, counts)):
        return {"categories": _categories(name, counts, MAX_BINNED_CATEGORIES if reader.binned else MAX_CATEGORIES)}
    if not own_mark:
        _check_unshown_mark(name, known, mark, is_guessed=usual_mark is None)
    notes = {"shows_mark": bool(own_mark), "percent": any(map(is_percentage, known)), "has_strays": bool(strays)}
    return (
        _describe_numbers(name, known, counts, reader)
        | {"decimal_mark": mark}
        | {key: notes[key] for key in notes if notes[key]}
    )


def _check_unshown_mark(name: str, known: Mapping[Any, float], mark: str, is_guessed: bool) -> None:
    """Check a column in which every point or comma has three digits after it, and so may be either mark."""
    doubts = [cell for cell in known if reads_both_ways(cell)]
    with_other_mark = next((cell for cell in doubts if OTHER_MARK[mark] in cell), None)
    whole = next((cell for cell in known if known[cell] and not reads_both_ways(cell)), None)
    if not is_guessed:
        if with_other_mark:
            logger.warning(
                f"In column {name!r}, reading {with_other_mark!r} as {known[with_other_mark]:g}, as the other columns "
                f"have it. For a decimal, write {mark!r} there."
            )
    elif with_other_mark and not _POINT_CURRENCY.search(with_other_mark):
        raise InvRatError(
            f"Column {name!r} has {with_other_mark!r}, and nothing in the table says whether that comma sets off "
            "thousands or decimals. Write 1,234 as 1234, or as 1.234."
        )
    elif doubts and whole and not with_other_mark:
        raise InvRatError(
            f"Column {name!r} has {doubts[0]!r} beside {whole!r}, and nothing in the table says whether that point "
            "sets off thousands or decimals. Write 1.234 as 1234, or as 1.2340."
        )


def _describe_dates(name: str, counts: Cells, layouts: list[str], reader: Reader) -> Column:
    known = {cell: days for cell in counts if not math.isnan(days := days_of(cell, layouts[0]) or 0.0)}
    if doubt := next((cell for cell in known if days_of(cell, layouts[-1]) != known[cell]), None):
        raise InvRatError(
            f"Column {name!r} has dates such as {doubt!r}, and none says whether the day or the month comes first. "
            "Write them as 2024-03-31, or name the column in `categorical_columns` or `ignore_columns`."
        )
    return _describe_numbers(name, known, counts, reader) | {"is_date": True, "layout": layouts[0]}


def _are_slips(name: str, strays: list[Any], known: Mapping[Any, float], counts: Cells) -> bool:
    """Say whether a column with cells that are no numbers is still one of numbers."""
    numeric, other = (sum(counts[cell] for cell in cells) for cells in (known, strays))
    if numeric < other or len(known) == 1:
        return False
    found = f"Column {name!r} holds numbers, and in {other:,} rows cells such as {str(strays[0])[:60]!r}"
    if len(strays) <= FEW_VALUES and (len(known) > FEW_VALUES or numeric >= LARGELY * (numeric + other)):
        logger.warning(f"{found}, which are read as missing. If all are codes, name it in `categorical_columns`.")
        return True
    if numeric >= MOSTLY * (numeric + other):
        raise InvRatError(f"{found}. Mend or empty those, or name it in `categorical_columns` or `ignore_columns`.")
    logger.warning(f"{found}, so it is read as categories. If it is numbers, mend or empty those.")
    return False


def _describe_numbers(name: str, known: Mapping[Any, float], counts: Cells, reader: Reader) -> Column:
    rows, holders = np.array([counts[cell] for cell in known]), [counts.holders[cell] for cell in known]
    figures = describe_numbers(name, np.array(list(known.values())), rows, holders, reader.binned)
    return figures | {"has_gaps": bool(rows.sum() < counts.total())}


def _storable(cell: Any) -> Any:
    return cell if isinstance(cell, str | int | float | None) else str(cell)


def _categories(name: str, counts: Cells, most: int) -> list[Any]:
    """Commonest first, each in its commonest spelling. A missing value is the category None."""
    spellings: defaultdict[str | None, list[Any]] = defaultdict(list)
    for cell, _ in counts.most_common():
        spellings[category_key(cell)].append(cell)
    merged = Counter({key: sum(counts[cell] for cell in cells) for key, cells in spellings.items()})
    # Where the values name the rows, those that few share would let the model memorise them.
    least = FEW_VALUES if len(merged) > max(counts.total() / 2, FEW_VALUES) else 1
    kept = [key for key, count in merged.most_common(most) if count >= least and counts.are_shared(spellings[key])]
    if len(kept) < len(merged):
        effect = (
            f"all but the commonest {len(kept)} are read as one" if kept else "is not used, since hardly any recurs"
        )
        found = f"Column {name!r} has {len(merged):,} different values, and {effect}."
        if sum(merged[key] for key in kept) >= MOSTLY * counts.total():
            logger.info(found)
        else:
            logger.warning(
                f"{found} If it is an id or free text, name it in `ignore_columns`; for paths of images, use "
                "`encoder='cnn'`."
            )
    return [_storable(spellings[key][0]) for key in kept]


def table_columns(
    rows: Any, ignored: Collection[str], categorical: Collection[str], reader: Reader, groups: Groups = None
) -> list[Any]:
    """Describe each feature of these training rows."""
    if rows is None:
        raise InvRatError("The model is shaped to a table's columns: pass the training `rows=`.")
    ignored, categorical = ([names] if isinstance(names, str) else names for names in (ignored, categorical))
    cells = count_cells(named_rows(rows), [*NOT_FEATURES, *ignored], reader.verbatim, groups)
    return describe_columns(cells, ignored, [*categorical, *category_columns(rows)], reader)
