"""Write users' text so that it stays text, in a terminal and in a spreadsheet."""

import csv
import io
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ..data.spelling import number
from ..errors import InvRatError
from ..model.saving import staged
from ..reporting.terminal import printable

_AMOUNT = re.compile(r"[+-]\d[\d.,' \u00a0\u202f]*(e[+-]?\d+)? ?%?", re.IGNORECASE)  # in any locale
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")


@contextmanager
def replacing(name: str | Path, make_parents: bool = False) -> Iterator[Path]:
    """A path to write, which takes the place of `name` only once it is whole."""
    try:
        if make_parents:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
        with staged(Path(name).parent) as folder:
            yield folder / Path(name).name
    except OSError as error:
        raise InvRatError(f"Cannot write {name}: {error.strerror}. Choose another place.") from error


@contextmanager
def open_output(name: str | None, data: Any, for_spreadsheet: bool) -> Iterator[TextIO]:
    """A file, or standard output. It must not be the one that `data` may name."""
    if name is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout
        return
    if Path(name).exists() and not Path(name).is_file():
        raise InvRatError(f"`output` {name} is not an ordinary file. Name one, or leave it out for standard output.")
    read = Path(os.fspath(data).partition("::")[0]) if isinstance(data, str | os.PathLike) else None
    if read and read.exists() and Path(name).exists() and read.samefile(name):
        raise InvRatError(f"`output` {name} is the input file. Choose another name.")
    encoding = "utf-8-sig" if for_spreadsheet else "utf-8"  # without the mark, Excel takes it for a legacy encoding
    with replacing(name) as path, path.open("w", encoding=encoding, newline="") as file:
        yield file


def write_json_lines(rows: Iterable[dict[str, Any]], file: TextIO) -> None:
    for row in rows:
        print(json.dumps(_finite(row), default=str), file=file)  # ASCII escapes cover control characters too


def write_csv(rows: Iterable[dict[str, Any]], file: TextIO) -> None:
    writer, show = csv.writer(file), printable if file.isatty() else str
    for place, row in enumerate(rows):
        if place == 0:
            writer.writerow(show(_cell(name)) for name in row)
        writer.writerow(show(_cell(value)) for value in row.values())


def _cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(_finite(value), ensure_ascii=False, default=str)
    text = "" if _finite(value) is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and number(text) is None and not _AMOUNT.fullmatch(text) else text


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
