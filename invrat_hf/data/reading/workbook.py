"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import islice
from typing import Any

import openpyxl
import pyarrow as pa
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from ...errors import InvRatError
from ..spelling import spell
from .grid import TOP_ROWS, Row, find_header, grid_tables
from .request import Request

_LITERALS = re.compile(r'"[^"]*"|\\.')  # of a number format
MAX_UNPACKED_BYTES = 1 << 30  # a workbook's strings are all held in memory


def read_workbook(request: Request) -> Iterator[pa.Table]:
    with zipfile.ZipFile(request.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InvRatError(f"{request.path} unpacks to more than the limit of 1 GiB. Save the sheet as CSV.")
    with closing(_open(request, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets if request.part in (None, sheet.title)}
        top = max(TOP_ROWS, request.options.header_line or 0)
        headers = {name: find_header(request, islice(_rows(sheet, {}), top)) for name, sheet in sheets.items()}
        fits = {name: (header.matches, header.filled > 0) for name, header in headers.items()}
        best = [name for name in fits if fits[name] == max(fits.values())]
        if len(best) != 1:
            names = best or book.sheetnames
            raise InvRatError(f"{request.path} has the sheets {names}. Name one, as in '{request.path}::{names[0]}'.")
        request.found["sheet"] = best[0]
        gaps: dict[int, set[int]] = {}
        yield from grid_tables(request, _rows(sheets[best[0]], gaps), headers[best[0]].line)
    if gaps:
        _refuse_unsaved_formulas(request, best[0], gaps)


def _open(request: Request, data_only: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        return openpyxl.load_workbook(request.path, read_only=True, data_only=data_only, keep_links=False)


def _rows(sheet: Any, gaps: dict[int, set[int]]) -> Iterator[Row]:
    """`gaps` gets the places in each row of the cells that are in the file, and have no value."""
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
