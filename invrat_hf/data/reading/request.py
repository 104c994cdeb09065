"""What every format's reader is given, and the text of its file."""

import codecs
import gzip
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import InvRatError
from ...options import ReadOptions
from ..columns import Skipped

MAX_ROW_CHARACTERS = 1_000_000
MAX_COLUMNS = 10_000
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it starts
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass
class Request:
    path: Path
    part: str | None  # a sheet or a split
    expected: Sequence[str]  # the columns that the caller will look for; they tell the header from a title
    options: ReadOptions
    skipped: Skipped = field(default_factory=Skipped)
    found: dict[str, str | int] = field(default_factory=dict)  # what the reader worked out

    def too_long(
        self, line: int, repair: str = "Split the text, or check for an unclosed quotation mark."
    ) -> InvRatError:
        return InvRatError(
            f"The row at line {line} of {self.path} is over the limit of {MAX_ROW_CHARACTERS:,} characters. {repair}"
        )


Tables = Iterator[pa.Table]
Reader = Callable[[Request], Tables]


def open_bytes(path: Path) -> Any:
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if compressed else path.open("rb")


@contextmanager
def open_text(request: Request) -> Iterator[io.TextIOWrapper]:
    """Open a file by its byte order mark, or else as `encoding` or UTF-8. Every line end is read as a newline."""
    with open_bytes(request.path) as file:
        start = file.read(4)
    marked = next((name for mark, name in BYTE_ORDER_MARKS.items() if start.startswith(mark)), None)
    named = marked or request.options.encoding
    if named is None and 0 in start:  # zero bytes are valid UTF-8, so decoding would not fail
        raise InvRatError(f"{request.path} is not UTF-8 text. Save it as that, or set `encoding`, such as utf-16-le.")
    encoding = request.found["encoding"] = codecs.lookup(named or "utf-8").name
    try:
        with io.TextIOWrapper(open_bytes(request.path), "utf-8-sig" if encoding == "utf-8" else encoding) as text:
            yield text
    except UnicodeDecodeError as error:
        around = error.object[max(error.start - 20, 0) : error.end + 20]
        raise InvRatError(
            f"{request.path} is not {encoding.upper()} text: it has the bytes {around!r}. Save it as UTF-8, or name "
            "its `encoding`. Excel's usual one is cp1252; in Central Europe it is cp1250, and in Turkey cp1254."
        ) from error


def lines(request: Request) -> Iterator[str]:
    with open_text(request) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 2), ""), start=1):
            if len(line) > MAX_ROW_CHARACTERS + 1:
                raise request.too_long(number)
            yield line


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a small file whole."""
    try:
        with open_text(Request(path, None, (), ReadOptions(encoding))) as file:
            return file.read()
    except OSError as error:
        raise InvRatError(f"Could not read {path}: {error}. Give a text file.") from error
