"""Choose a file's reader by its suffix."""

from dataclasses import replace
from pathlib import Path

from ...errors import InvRatError
from .json_rows import read_json
from .other_formats import is_fasttext, read_fasttext, read_parquet
from .request import Reader, Request, Tables
from .spreadsheets import read_delimited, read_workbook


def _read_plain(request: Request) -> Tables:
    return read_fasttext(request) if is_fasttext(request) else read_delimited(request)


READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), read_delimited),
    **dict.fromkeys((".txt", ".data", ".train", ".valid", ".test"), _read_plain),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    ".parquet": read_parquet,
    ".xlsx": read_workbook,
}


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(request: Request) -> Tables:
    reader = READERS.get(suffix_of(request.path))
    if reader is None:
        raise InvRatError(
            f"Cannot tell the format of {request.path}. Give a file that ends in one of {', '.join(READERS)}, "
            "with or without .gz; or for images, their folder or a file of their paths."
        )
    if request.part and reader is not read_workbook:
        raise InvRatError(f"{request.path} has no sheets or splits. Leave out ::{request.part}.")
    return reader(request)


def read_file_in_folder(file: Path, request: Request) -> Tables:
    """Read one file of the folder that the request names."""
    return read_file(replace(request, path=file, part=None))
