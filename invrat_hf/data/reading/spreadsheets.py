"""Read grids of cells as people save them: CSV, TSV and xlsx."""

import csv
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from ...errors import InvRatError
from ...model.inputs.cells import beyond_doubt, reads_both_ways, shown_mark
from ..columns import LINE, WRITTEN, column_key, number, spell
from ..spooling import BATCH_ROWS, spool, tables
from .request import MAX_COLUMNS, MAX_ROW_CHARACTERS, Request, lines

logger = logging.getLogger(__name__)


TOP_ROWS = 50  # among which the header is looked for
Row = tuple[int, list[str]]  # the line on which it starts, and its cells
_END: Row = (0, [])
_TOTALS = ("total", "totals", "grand total", "sum")
DELIMITERS = "\t,;|"  # the first wins a tie, and a text is less likely to hold a tab than a comma
NO_DELIMITER = "\x1f"  # for a file of one column, whose texts may hold any of the others
_ESCAPED = re.compile(r'"[^"]*(""[^"]*)+"')  # only a program that quotes would write this
_LITERALS = re.compile(r'"[^"]*"|\\.')  # of a number format
MAX_UNPACKED_BYTES = 1 << 30  # a workbook's strings are all held in memory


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


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header_line: int
    spaced: bool = False  # a space follows each delimiter
    quoted: bool = True


def read_delimited(request: Request) -> Iterator[pa.Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    layout = _find_layout(request)
    layout = replace(layout, quoted=_is_quoted(request, layout))
    request.found["delimiter"] = "" if layout.delimiter == NO_DELIMITER else layout.delimiter
    request.found["quoting"] = "csv" if layout.quoted else "none"
    return grid_tables(request, _rows(request, layout), layout.header_line)


def _find_layout(request: Request) -> Layout:
    top = list(islice(lines(request), max(TOP_ROWS, request.options.header_line or 0)))
    hint = re.fullmatch(r'"?sep=(.)"?\W*', top[0], re.IGNORECASE) if top else None  # as a spreadsheet writes it
    given = request.options.delimiter or (hint and hint[1])
    headers = {}
    for delimiter in given or DELIMITERS:
        # Line by line, so that a stray quotation mark in a title cannot hide the header.
        rows = [(number, _split(line, delimiter)) for number, line in enumerate(top, start=1)]
        headers[delimiter] = find_header(request, rows[1:] if hint else rows)
    # Where no name is known, a header is the earliest line that any delimiter splits.
    delimiter = max(
        headers,
        key=lambda candidate: (
            headers[candidate].matches,
            headers[candidate].filled > 1,
            -headers[candidate].line,
            headers[candidate].filled,
        ),
    )
    if request.options.header_line == 0 and not given:  # a text may hold commas, but not as many on every line
        widths = {
            mark: {len(cells) for cells in csv.reader(top[:-1] or top, delimiter=mark) if cells} for mark in "\t|;,"
        }
        delimiter = next((mark for mark, seen in widths.items() if len(seen) == 1 and seen != {1}), delimiter)
    line = headers[delimiter].line
    names = "".join(top[line - 1 : line]) if line else next((row for row in top if row.strip()), "")
    if not given and delimiter not in names:
        delimiter = NO_DELIMITER
    return Layout(delimiter, line, spaced=delimiter in names and names.count(delimiter) == names.count(f"{delimiter} "))


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _is_quoted(request: Request, layout: Layout) -> bool:
    """Tab-separated files are often written without quoting, so that a text may begin with a quotation mark."""
    if request.options.quoting or layout.delimiter not in ("\t", "|", NO_DELIMITER):
        return request.options.quoting != "none"
    doubt = "a quotation mark does not close its field"
    with suppress(InvRatError):
        if not any(layout.delimiter in cell and "\n" in cell for _, row in _rows(request, layout) for cell in row):
            return True
        doubt = ""  # a quoted field looks like several rows
    try:
        escapes = sum(
            bool(_ESCAPED.fullmatch(cell)) for _, row in _rows(request, replace(layout, quoted=False)) for cell in row
        )
    except InvRatError:
        return True
    if escapes and not doubt:
        return True
    logger.warning(
        f"In {request.path} {doubt or 'a quoted field would swallow rows'}, so quotation marks are read as ordinary "
        "characters. If that is wrong, set `quoting='csv'`."
    )
    return False


def _rows(request: Request, layout: Layout) -> Iterator[Row]:
    source = lines(request)
    for place, line in enumerate(islice(source, max(layout.header_line - 1, 0)), start=1):
        yield place, [] if line.lstrip('"').lower().startswith("sep=") else line.split(layout.delimiter)
    yield from _parse(request, layout, source)


def _parse(request: Request, layout: Layout, source: Iterable[str]) -> Iterator[Row]:
    quoting: Any = csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE
    reader = csv.reader(
        source, delimiter=layout.delimiter, quoting=quoting, skipinitialspace=layout.spaced, strict=True
    )
    line = first = max(layout.header_line, 1)
    width = needed = 0
    try:
        for cells in reader:
            used = max((place + 1 for place, cell in enumerate(cells) if cell.strip()), default=0)
            if line == first or not (layout.header_line or width):
                width, needed = len(cells), used
            elif used > width or (used and len(cells) < needed):
                raise csv.Error(f"it has {len(cells)} fields where the header has {width}")
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise request.too_long(line) from error
        raise InvRatError(
            f"Could not read line {line} of {request.path}: {error}. Quote any text that holds the delimiter or a "
            "quotation mark, or say how the file is written with `delimiter`, `quoting` or `header_line`."
        ) from error


def with_plain_thousands(rows: Dataset, kept: Sequence[str]) -> Dataset:
    """Write 45,000 as 45000 in the rows of a file that commas split, unless a cell shows a decimal comma.

    The delimiter is all that tells what such a comma means, and it is not known later. The `kept` columns stay.
    """
    kept_keys, doubtful = set(map(column_key, kept)), set()
    names = [name for name in rows.column_names if name not in (LINE, WRITTEN) and column_key(name) not in kept_keys]
    if not names:
        return rows
    for table in tables(rows, *names):
        for name in names:
            with_comma = table[name].filter(pc.match_substring_regex(table[name], r"^\PL*\d,\d\PL*$"))
            for cell in pc.unique(with_comma).to_pylist():
                if shown_mark(cell) == ",":
                    return rows
                if reads_both_ways(cell):
                    doubtful.add(name)

    def rewritten(table: pa.Table) -> pa.Table:
        for name in doubtful:
            cells = [beyond_doubt(cell, ".") if "," in (cell or "") else cell for cell in table[name].to_pylist()]
            table = table.set_column(table.column_names.index(name), name, pa.array(cells, pa.string()))
        return table

    return spool(map(rewritten, tables(rows))) if doubtful else rows


def read_workbook(request: Request) -> Iterator[pa.Table]:
    with zipfile.ZipFile(request.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InvRatError(f"{request.path} unpacks to more than the limit of 1 GiB. Save the sheet as CSV.")
    with closing(_open(request, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets if request.part in (None, sheet.title)}
        top = max(TOP_ROWS, request.options.header_line or 0)
        headers = {name: find_header(request, islice(_sheet_rows(sheet, {}), top)) for name, sheet in sheets.items()}
        fits = {name: (header.matches, header.filled > 0) for name, header in headers.items()}
        best = [name for name in fits if fits[name] == max(fits.values())]
        if len(best) != 1:
            names = best or book.sheetnames
            raise InvRatError(f"{request.path} has the sheets {names}. Name one, as in '{request.path}::{names[0]}'.")
        request.found["sheet"] = best[0]
        gaps: dict[int, set[int]] = {}
        yield from grid_tables(request, _sheet_rows(sheets[best[0]], gaps), headers[best[0]].line)
    if gaps:
        _refuse_unsaved_formulas(request, best[0], gaps)


def _open(request: Request, data_only: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        return openpyxl.load_workbook(request.path, read_only=True, data_only=data_only, keep_links=False)


def _sheet_rows(sheet: Any, gaps: dict[int, set[int]]) -> Iterator[Row]:
    """Yield a sheet's rows. `gaps` gets the places of the cells that are in the file and have no value."""
    sheet.reset_dimensions()  # some programs record the wrong size, and rows past it would be lost
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        valueless = {at for at, cell in enumerate(cells) if cell.value is None and cell is not EMPTY_CELL}
        if valueless := {at for at in valueless if cells[at].data_type == "n"}:  # a formula may have given ""
            gaps[line] = valueless
        yield line, list(map(_as_shown, cells))


def _as_shown(cell: Any) -> str:
    """A percentage is written as one, with all its digits, as the sheet's own CSV would have it."""
    if type(cell.value) in (int, float) and "%" in _LITERALS.sub("", cell.number_format or ""):
        return f"{Decimal(repr(cell.value)).scaleb(2):f}%"
    return unescape(spell(cell.value) or "")


def _refuse_unsaved_formulas(request: Request, sheet: str, gaps: dict[int, set[int]]) -> None:
    with closing(_open(request, data_only=False)) as book:
        book[sheet].reset_dimensions()
        rows = enumerate(book[sheet].iter_rows(), start=1)
        names = [
            cells[at].coordinate
            for line, cells in rows
            for at in sorted(gaps.get(line, ()))
            if cells[at].data_type == "f"
        ]
    if names:
        raise InvRatError(
            f"In {request.path}, {len(names):,} cells from {names[0]} on hold formulas with no saved value. "
            "Open the workbook in a spreadsheet program, and save it."
        )
