"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import openpyxl
import pyarrow as pa
from openpyxl.utils.escape import unescape

from ...errors import InvRatError
from ..spelling import spell
from .grid import TOP_ROWS, Row, find_header, grid_tables
from .request import Request

MAX_UNPACKED_BYTES = 1 << 30  # a workbook's strings are all held in memory


def read_workbook(request: Request) -> Iterator[pa.Table]:
    with zipfile.ZipFile(request.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InvRatError(f"{request.path} unpacks to more than the limit of 1 GiB. Save the sheet as CSV.")
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        book = openpyxl.load_workbook(request.path, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        sheets = {sheet.title: sheet for sheet in book.worksheets if request.part in (None, sheet.title)}
        top = max(TOP_ROWS, request.options.header_line or 0)
        headers = {name: find_header(request, islice(_rows(sheet), top)) for name, sheet in sheets.items()}
        fits = {name: (header.matches, header.filled > 0) for name, header in headers.items()}
        best = [name for name in fits if fits[name] == max(fits.values())]
        if len(best) != 1:
            names = best or book.sheetnames
            raise InvRatError(f"{request.path} has the sheets {names}. Name one, as in '{request.path}::{names[0]}'.")
        request.found["sheet"] = best[0]
        yield from grid_tables(request, _rows(sheets[best[0]]), headers[best[0]].line)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record the wrong size, and rows past it would be lost
    for line, cells in enumerate(sheet.iter_rows(values_only=True), start=1):
        yield line, [unescape(spell(cell) or "") for cell in cells]
