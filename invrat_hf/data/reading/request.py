"""What every format's reader is given, and the text of its file."""

import codecs
import gzip
import io
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from ...errors import InvRatError
from ...options import ReadOptions
from ..columns import Skipped

logger = logging.getLogger(__name__)


MAX_ROW_CHARACTERS = 1_000_000
MAX_COLUMNS = 10_000
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le", "utf_16_be"]  # of those that fit, the first is taken
TOLERATED_MESS = 0.85  # the library's default refuses ordinary French, and a column of prices
_SAMPLE_BYTES = 1 << 20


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


def open_bytes(path: Path) -> Any:
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if compressed else path.open("rb")


def open_text(request: Request) -> io.TextIOWrapper:
    """Every kind of line end is read as a newline."""
    if "encoding" not in request.found:
        request.found["encoding"] = request.options.encoding or _find_encoding(request)
    encoding = codecs.lookup(str(request.found["encoding"])).name
    return io.TextIOWrapper(open_bytes(request.path), "utf-8-sig" if encoding == "utf-8" else encoding)


def lines(request: Request) -> Iterator[str]:
    with open_text(request) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 2), ""), start=1):
            if len(line) > MAX_ROW_CHARACTERS + 1:
                raise request.too_long(number)
            yield line


def read_text(path: Path, encoding: str | None = None) -> str:
    """A small file, whole."""
    try:
        with open_text(Request(path, None, (), ReadOptions(encoding))) as file:
            return file.read()
    except (OSError, UnicodeError) as error:
        raise InvRatError(f"Could not read {path}: {error}. Give a text file, saved as UTF-8.") from error


def _find_encoding(request: Request) -> str:
    sample = _sample(request.path)
    # Valid UTF-8 is no accident, however odd it reads. Only UTF-16 or UTF-32 passes for it, by its zero bytes.
    fits = from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    names = [
        name
        for fit in fits
        for name in fit.could_be_from_charset
        if fit.chaos < TOLERATED_MESS or (name == "utf_8" and sample.count(0) * 10 < len(sample))
    ]
    if not names:
        raise InvRatError(f"{request.path} is not UTF-8. Name its `encoding`, such as cp1251, gb18030 or shift_jis.")
    encoding = min(names, key=ENCODINGS.index)
    if encoding == "cp1252":
        logger.warning(
            f"{request.path} is not UTF-8, so it is read as Windows-1252. If that looks wrong, set `encoding`."
        )
    return codecs.lookup(encoding).name


def _sample(path: Path) -> bytes:
    """The first block that is not plain ASCII, or else the last. A file may be larger than memory."""
    sample = bytearray()
    with open_bytes(path) as file:
        while sample.isascii() and (block := file.read(_SAMPLE_BYTES)):
            sample = bytearray(block)
        while not sample[-1:].isascii() and (rest := file.read(4)):  # end on a whole character
            sample += rest
    return bytes(sample)
