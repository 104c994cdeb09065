"""Formats that are only texts and labels: a folder of files for each class, and fastText's lines."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
from PIL import Image

from ...errors import InvRatError
from ..columns import LABEL, TEXT
from ..skipped import LINE
from ..spooling import BATCH_ROWS
from .decoding import lines, read_text
from .request import MAX_ROW_CHARACTERS, Request

logger = logging.getLogger(__name__)

SPLIT_FOLDERS = {
    "train": "train",
    "validation": "validation",
    "valid": "validation",
    "dev": "validation",
    "test": "test",
}
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_LEADING_LABELS = re.compile(r"\s*(__label__[^\s,;]+\s+)+")
SCHEMA = pa.schema({TEXT: pa.string(), LABEL: pa.string(), LINE: pa.int64()})


def class_folders(folder: Path) -> dict[str, Path]:
    """By split: folders that hold a subfolder of .txt files for each class."""
    suffixes = Counter(file.suffix.lower() for file in folder.rglob("*"))
    if sum(suffixes[suffix] for suffix in Image.registered_extensions()) >= suffixes[".txt"]:  # perhaps captions
        return {}
    inner = {
        SPLIT_FOLDERS[part.name]: part for part in _visible(folder) if part.name in SPLIT_FOLDERS and _classes(part)
    }
    return inner or ({"train": folder} if _classes(folder) else {})


def read_class_folders(request: Request) -> Iterator[pa.Table]:
    files = [(file, part.name) for part in _classes(request.path) for file in _visible(part, "**/*") if file.is_file()]
    if others := [file for file, _ in files if not _is_text(file)]:
        logger.warning(f"{len(others):,} files such as {others[0]} do not end in .txt, and are not read.")
    texts = ((_text_of(file, request), label) for file, label in files if _is_text(file))
    return _tables((text, label, number) for number, (text, label) in enumerate(texts, start=1))


def is_fasttext(request: Request) -> bool:
    first = next((line for line in lines(request) if line.strip()), "")
    return (
        bool(_LEADING_LABELS.match(first) or re.search(r"\s__label__\S+\s*$", first)) and not request.options.delimiter
    )


def read_fasttext(request: Request) -> Iterator[pa.Table]:
    """Where any line has several labels, each row's are a list."""
    has_several = any(len(set(_FASTTEXT_LABEL.findall(line))) > 1 for line in lines(request))

    def rows() -> Iterator[tuple[str, str | None, int]]:
        for number, line in enumerate(lines(request), start=1):
            labels = list(dict.fromkeys(_FASTTEXT_LABEL.findall(line)))
            if line.strip():
                label = json.dumps(labels, ensure_ascii=False) if has_several else next(iter(labels), None)
                yield _FASTTEXT_LABEL.sub("", line).strip(), label, number
            else:
                request.skipped.add("empty", number)

    return _tables(rows())


def _tables(rows: Iterable[tuple[str, str | None, int]]) -> Iterator[pa.Table]:
    rows = iter(rows)
    while batch := list(islice(rows, BATCH_ROWS)):
        yield pa.table(list(map(list, zip(*batch, strict=True))), schema=SCHEMA)


def _text_of(file: Path, request: Request) -> str:
    if file.stat().st_size > 4 * MAX_ROW_CHARACTERS:
        raise InvRatError(f"{file} is over the limit of {MAX_ROW_CHARACTERS:,} characters. Split the text.")
    return read_text(file, request.options.encoding).rstrip("\n")


def _classes(folder: Path) -> list[Path]:
    return (
        [part for part in _visible(folder) if part.is_dir() and any(map(_is_text, part.iterdir()))]
        if folder.is_dir()
        else []
    )


def _visible(folder: Path, pattern: str = "*") -> list[Path]:
    """Without what a notebook or an archiver leaves behind."""
    found = sorted(folder.glob(pattern))
    return [
        path for path in found if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]


def _is_text(file: Path) -> bool:
    return file.suffix.lower() == ".txt"
