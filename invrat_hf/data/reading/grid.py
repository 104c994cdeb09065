"""What delimited files and spreadsheets share: a header somewhere near the top, and rows of cells under it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import pyarrow as pa

from ...errors import InvRatError
from ..skipped import LINE
from ..spelling import column_key, number
from ..spooling import BATCH_ROWS
from .request import MAX_COLUMNS, MAX_ROW_CHARACTERS, Request

TOP_ROWS = 50  # among which the header is looked for
Row = tuple[int, list[str]]  # the line on which it starts, and its cells
_END: Row = (0, [])
_TOTALS = ("total", "totals", "grand total", "sum")


class Header(NamedTuple):
    matches: int  # expected names among its cells
    filled: int
    line: int


def find_header(request: Request, top: Iterable[Row]) -> Header:
    """The first row with most of the expected names, or else the first with more in it than a title."""
    expected, wanted = {column_key(name) for name in request.expected}, request.options.header_line
    if wanted == 0:
        return Header(0, next((filled for _, cells in top if (filled := sum(map(_filled, cells)))), 0), 0)
    candidates = [
        Header(len(expected & {column_key(cell[:200]) for cell in cells}), sum(map(_filled, cells)), line)
        for line, cells in top
        if wanted in (None, line)
    ]
    # Not the fullest row: one of data may be fuller than a header that leaves columns unnamed.
    best = max(candidates, key=lambda row: (row.matches, min(row.filled, 2)), default=Header(0, 0, wanted or 1))
    if best.matches == 1 and best.filled > 1:  # under rows as full as itself, it is data that says "text" by chance
        for row in reversed(candidates[: candidates.index(best)]):
            if row.filled < best.filled:
                break
            best = row._replace(filled=best.filled)
    return best


def grid_tables(request: Request, rows: Iterable[Row], header_line: int) -> Iterator[pa.Table]:
    header: list[str] = []
    batch: list[Row] = []
    size = 0
    for (line, cells), following in pairwise(chain(rows, [_END])):
        if header_line == 0 and not header and any(map(_filled, cells)):
            header = _check_header(request, [str(place + 1) for place in range(len(cells))])
            request.found["header_line"] = 0
        if line < header_line:
            if any(map(_filled, cells)):
                request.skipped.add("above the header", line)
        elif line == header_line:
            header = _check_header(request, cells)
            request.found["header_line"] = line
        elif not any(map(_filled, cells)) and not (len(header) == 1 and cells == [""]):
            request.skipped.add("empty", line)
        elif header_line and len(header) > 1 and [cell.strip().lstrip("\ufeff") for cell in cells] == header:
            request.skipped.add("the header again", line)
        elif (following is _END or not any(following[1])) and _is_total(cells):
            request.skipped.add("a total", line)
        elif not header_line and any(map(_filled, cells[len(header) :])):
            raise InvRatError(f"Line {line} of {request.path} has more cells than its first row. Add a header.")
        else:
            characters = sum(map(len, cells))
            if characters > MAX_ROW_CHARACTERS:
                raise request.too_long(line)
            batch.append((line, cells))
            size += characters
            if len(batch) == BATCH_ROWS or size > 10 * MAX_ROW_CHARACTERS:
                yield _table(header, batch)
                batch, size = [], 0
    if not header and request.options.header_line:
        raise InvRatError(f"No row of {request.path} starts on line {header_line}. Check `header_line`.")
    yield _table(header, batch)


def _check_header(request: Request, cells: Sequence[str]) -> list[str]:
    if len(cells) > MAX_COLUMNS:
        raise InvRatError(f"{request.path} is over the limit of {MAX_COLUMNS:,} columns. Check `delimiter`.")
    header = [cell.strip() for cell in cells]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InvRatError(
            f"{request.path} has two columns named {repeated[0][:80]!r}. Rename one, or if there is no header, "
            "set `header_line=0`."
        )
    return header


def _table(header: Sequence[str], batch: Sequence[Row]) -> pa.Table:
    """A column without a name, such as the index that pandas writes, is left out."""
    columns = {
        name: pa.array([cells[place] if place < len(cells) else "" for _, cells in batch], pa.string())
        for place, name in enumerate(header)
        if name
    }
    return pa.table(columns | {LINE: pa.array([line for line, _ in batch], pa.int64())})


def _is_total(cells: Sequence[str]) -> bool:
    title, *sums = filter(_filled, cells) if any(map(_filled, cells)) else [""]
    return bool(sums) and column_key(title[:20]) in _TOTALS and all(number(cell) is not None for cell in sums)


def _filled(cell: str) -> bool:
    return bool(cell.strip())
