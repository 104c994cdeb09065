"""Write a command's output: over no file that matters, and so that users' text stays text."""

import csv
import io
import json
import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ..data.columns import number
from ..errors import InvRatError
from ..model.saving import staged
from ..reporting.terminal import printable

_AMOUNT = re.compile(r"[+-]\d[\d.,' \u00a0\u202f]*(e[+-]?\d+)? ?%?", re.IGNORECASE)  # in any locale
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# The endings of the files in an input's folder that an earlier command may have written, and none reads.
_NEVER_DATA = (".html", ".onnx")
_NEVER_MODEL = (*_NEVER_DATA, ".csv", ".jsonl")


def check_output(name: str | Path | None, data: Iterable[Any] = (), models: Iterable[Any] = ()) -> None:
    """Refuse to write over a file that the command reads: one of the `data`, or a part of one of the `models`."""
    if name is None or not Path(name).exists():
        return
    target = Path(name).resolve()
    if not target.is_file():
        raise InvRatError(f"`output` {name} is not an ordinary file. Name one, or leave it out for standard output.")
    if not os.access(target, os.W_OK):
        raise InvRatError(f"`output` {name} is read-only. Choose another name.")
    read: list[tuple[Any, tuple[str, ...]]] = [(given, _NEVER_DATA) for given in data]
    read += [(getattr(model, "name_or_path", model), _NEVER_MODEL) for model in models]
    for given, harmless in read:
        if not (isinstance(given, str | os.PathLike) and given):
            continue
        path = Path(given) if Path(given).exists() else Path(os.fspath(given).partition("::")[0])
        if path.is_file() and path.samefile(target):
            raise InvRatError(f"`output` {name} is the input file. Choose another name.")
        if path.is_dir() and Path(name).suffix.lower() not in harmless and any(map(target.samefile, _files_in(path))):
            raise InvRatError(f"`output` {name} is a file of the input {path}. Choose another name.")


def _files_in(folder: Path) -> Iterator[Path]:
    return filter(Path.is_file, folder.rglob("*"))


def default_output(path: Path, signature: bytes, keyword: str = "output") -> Path:
    """Return a file's usual name, unless a file has it that lacks the `signature` of all that the command writes."""
    if path.exists() and not (path.is_file() and signature in path.read_bytes()):
        raise InvRatError(f"{path} exists, and this command did not write it. Name the file to write with `{keyword}`.")
    return path


@contextmanager
def replacing(name: str | Path, make_parents: bool = False) -> Iterator[Path]:
    """Give a path to write, which takes the place of `name` only once it is whole. Links to it stay links."""
    target = Path(name).resolve()
    with _writing(name):
        if make_parents:
            target.parent.mkdir(parents=True, exist_ok=True)
        with staged(target.parent) as folder:
            yield (written := folder / target.name)
            if target.is_file() and target.stat().st_nlink > 1:
                shutil.copyfile(written, target)
                written.unlink()


@contextmanager
def _writing(name: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvRatError(f"Cannot write {name}: {error.strerror}. Choose another place.") from error


@contextmanager
def open_output(name: str | Path | None, for_spreadsheet: bool = False) -> Iterator[TextIO]:
    """Open a file, or standard output. Until it is whole the file has no name, so that no kill can leave a part."""
    if name is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout
        return
    encoding = "utf-8-sig" if for_spreadsheet else "utf-8"  # without the mark, Excel takes it for a legacy encoding
    folder = Path(name).resolve().parent
    with _writing(name), tempfile.TemporaryFile("w+", encoding=encoding, newline="", dir=folder) as file:
        yield file
        file.seek(0)
        with replacing(name) as path, path.open("wb") as whole:
            shutil.copyfileobj(file.buffer, whole)  # type: ignore[type-var]


def write_json_lines(rows: Iterable[dict[str, Any]], file: TextIO) -> None:
    for row in rows:
        print(json.dumps(finite(row), default=str), file=file)  # ASCII escapes cover control characters too


def write_csv(rows: Iterable[dict[str, Any]], file: TextIO) -> None:
    writer, show = csv.writer(file), printable if file.isatty() else str
    for place, row in enumerate(rows):
        if place == 0:
            writer.writerow(show(_cell(name)) for name in row)
        writer.writerow(show(_cell(value)) for value in row.values())


def _cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(finite(value), ensure_ascii=False, default=str)
    text = "" if finite(value) is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and number(text) is None and not _AMOUNT.fullmatch(text) else text


def finite(value: Any) -> Any:
    """Replace NaN and infinity by None, since JSON has neither."""
    if isinstance(value, dict):
        return {name: finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
