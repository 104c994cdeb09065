"""Turn a file's bytes into text."""

import codecs
import gzip
import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import InvRatError
from .request import MAX_ROW_CHARACTERS, Request

logger = logging.getLogger(__name__)

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAMPLE_BYTES = 1 << 20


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


def _find_encoding(request: Request) -> str:
    with open_bytes(request.path) as file:
        start = file.read(200)
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return encoding
        for encoding, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
            if high_bytes.count(0) > len(high_bytes) / 2:
                return encoding
        file.seek(0)
        line, only_ascii, decoder = 1, True, codecs.getincrementaldecoder("utf-8")()
        while sample := file.read(_SAMPLE_BYTES):
            try:
                decoder.decode(sample, final=len(sample) < _SAMPLE_BYTES)
            except UnicodeDecodeError as error:
                line += sample.count(b"\n", 0, error.start)
                return _legacy_encoding(request, line, sample if only_ascii else None)
            if len(sample) == _SAMPLE_BYTES and b"\n" not in sample and b"\r" not in sample:
                break  # minified JSON, or a row that will be refused: do not read gigabytes first
            line, only_ascii = line + sample.count(b"\n"), only_ascii and sample.isascii()
    return "utf-8"


def _legacy_encoding(request: Request, line: int, sample: bytes | None) -> str:
    """Western text has its accents one or two at a time. Other scripts fill whole words, in many encodings."""
    problem = f"Line {line} of {request.path} is not UTF-8"
    runs = re.findall(rb"[\x80-\xff]+", sample or b"")
    partly_utf8 = sum(_is_utf8(run) for run in runs) > len(runs) / 10
    if sample is None or partly_utf8:
        raise InvRatError(f"{problem}, though other lines are. Mend it, or name the file's encoding with --encoding.")
    if sum(len(run) for run in runs if len(run) > 2) > sum(map(len, runs)) / 4:
        raise InvRatError(f"{problem}. Name its encoding with --encoding, such as cp1251, gb18030 or shift_jis.")
    logger.warning(f"{problem}, so the file is read as Windows-1252. If accents look wrong, set --encoding.")
    return "cp1252"


def _is_utf8(run: bytes) -> bool:
    return "\ufffd" not in run.decode(errors="replace")
