"""CSV, TSV and their kin."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa

from ...errors import InvRatError
from .decoding import lines
from .grid import TOP_ROWS, Row, find_header, grid_tables
from .request import MAX_ROW_CHARACTERS, Request

logger = logging.getLogger(__name__)

DELIMITERS = "\t,;|"  # the first wins a tie, and a text is less likely to hold a tab than a comma
NO_DELIMITER = "\x1f"  # for a file of one column, whose texts may hold any of the others
_ESCAPED = re.compile(r'"[^"]*(""[^"]*)+"')  # only a program that quotes would write this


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
        headers[delimiter] = find_header(request, rows[bool(hint) :])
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
    for number, line in enumerate(islice(source, max(layout.header_line - 1, 0)), start=1):
        yield number, [] if line.lstrip('"').lower().startswith("sep=") else line.split(layout.delimiter)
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
