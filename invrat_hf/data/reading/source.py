"""Find out what a name stands for, and read its rows."""

import copy
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from ...errors import InvRatError
from ..columns import ENV, LABEL, LINE, TEXT, Skipped
from ..inputs import as_rows, readable_images, with_paths_from
from ..spooling import spool
from .json_rows import read_json
from .other_formats import (
    class_folders,
    is_fasttext,
    is_saved_dataset,
    load_splits,
    read_class_folders,
    read_fasttext,
    read_parquet,
    read_split,
)
from .request import MAX_ROW_CHARACTERS, ReadOptions, Request
from .spreadsheets import read_delimited, read_workbook


def _read_plain(request: Request) -> Iterator[pa.Table]:
    return read_fasttext(request) if is_fasttext(request) else read_delimited(request)


READERS: dict[str, Callable[[Request], Iterator[pa.Table]]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), read_delimited),
    **dict.fromkeys((".txt", ".data", ".train", ".valid", ".test"), _read_plain),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    ".parquet": read_parquet,
    ".xlsx": read_workbook,
}
_SPLIT_NAMES = ("train", "validation", "test")
_DAMAGE = (OSError, EOFError, KeyError, UnicodeError, pa.ArrowException, zipfile.BadZipFile, zlib.error, ParseError)


def read_rows(name: str | os.PathLike[str], columns: Sequence[str] = (TEXT, LABEL, ENV), **options: Any) -> Dataset:
    """Read a file, a saved `datasets` folder or a Hub dataset as the commands do, into a memory-mapped dataset.

    Args:
        name: `NAME::PART` picks a workbook's sheet or a dataset's split.
        columns: Names to expect, by which the header is told from any title above it.
        options: `encoding`, `delimiter`, `quoting` and `header_line`, where the file leaves them in doubt.
    """
    return Source(name, columns, ReadOptions(**options)).dataset().remove_columns(LINE)


class Source:
    """The rows under a name, or in a DataFrame, a dataset or a list of dicts. Every pass reads them afresh."""

    def __init__(
        self,
        data: Any,
        expected: Sequence[str] = (TEXT, LABEL, ENV),
        options: ReadOptions | None = None,
        *,
        config: str | None = None,
        streaming: bool = False,
        image_columns: Sequence[str] = (),
    ) -> None:
        self.image_columns, self.is_named = image_columns, isinstance(data, str | os.PathLike)
        self.name = os.fspath(data) if self.is_named else f"the {type(data).__name__}"
        self.location, part = self.name, None
        if "::" in self.name and not Path(self.name).exists():
            self.location, part = self.name.rsplit("::", 1)
        path = Path(self.location)
        self.request = Request(path, part, expected, options or ReadOptions())
        self.splits: dict[str, Any] = {}  # each a path or a dataset
        if isinstance(data, DatasetDict | IterableDatasetDict):
            self.splits = {str(split): rows for split, rows in data.items()}
        elif not self.is_named:
            self.splits = {"train": data if isinstance(data, IterableDataset) else as_rows(data, self.name)}
        elif path.is_dir():
            self.splits = _files_by_split(path) or class_folders(path) or load_splits(self.location, config, streaming)
        elif not path.exists():
            if _suffix(path) in READERS or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.location):
                raise InvRatError(
                    f"There is no file {self.location!r}. Check the path, or give a Hub id as OWNER/NAME."
                )
            self.splits = load_splits(self.location, config, streaming)
        elif not path.is_file():
            raise InvRatError(f"{path} is a pipe or a device, and can be read only once. Save it as a file.")

    def split(self, name: str) -> "Source":
        other = copy.copy(self)
        other.name = f"{self.location}::{name}"
        other.request = Request(self.request.path, name, self.request.expected, self.request.options)
        return other

    def column_names(self) -> list[str]:
        """Read the first rows to find them. What is skipped there is told by the pass that reads all."""
        other = copy.copy(self)
        other.request = replace(self.request, skipped=Skipped())
        return list(next(other.tables()).column_names)

    def dataset(self) -> Dataset:
        return spool(self.tables())

    def stream(self) -> IterableDataset:
        return IterableDataset.from_generator(self._rows)

    def _rows(self) -> Iterator[dict[str, Any]]:
        return (row for table in self.tables() for row in table.to_pylist())

    def tables(self) -> Iterator[pa.Table]:
        count = 0
        try:
            for table in self._read():
                self._check_lengths(table)
                path = self.request.path
                table = with_paths_from(path if path.is_dir() else path.parent, table, self.image_columns)
                yield readable_images(table, self.image_columns, self.request.skipped, count == 0)
                count += len(table)
        except _DAMAGE as error:
            raise InvRatError(
                f"Could not read {self.name}: {error}. Check that it is whole and is what its name says."
            ) from error
        self.request.skipped.warn(self.name)
        if count == 0:
            raise InvRatError(f"There are no rows in {self.name}. Give a file with a header and at least one row.")

    def _read(self) -> Iterator[pa.Table]:
        request = self.request
        if self.splits:
            name = request.part or ("train" if "train" in self.splits else next(iter(self.splits)))
            if name not in self.splits:
                raise InvRatError(f"{self.location} has no split {name!r}. Name one of {list(self.splits)}.")
            if self.is_named or len(self.splits) > 1:
                request.found["split"] = name
            if not isinstance(self.splits[name], Path):
                return read_split(self.splits[name])
            request = replace(request, path=self.splits[name], part=None)
        reader = read_class_folders if request.path.is_dir() else READERS.get(_suffix(request.path))
        if reader is None:
            raise InvRatError(
                f"Cannot tell the format of {request.path}. Give a file that ends in one of {', '.join(READERS)}, "
                "with or without .gz; or for images, their folder or a file of their paths."
            )
        if request.part and reader is not read_workbook:
            raise InvRatError(f"{request.path} has no sheets or splits. Leave out ::{request.part}.")
        return reader(request)

    def _check_lengths(self, table: pa.Table) -> None:
        for column in table.columns:
            if column.type in (pa.string(), pa.large_string()):
                over = pc.index(pc.greater(pc.utf8_length(column), MAX_ROW_CHARACTERS), True).as_py()
                if over >= 0:
                    raise self.request.too_long(table[LINE][over].as_py(), "Split the text.")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _files_by_split(folder: Path) -> dict[str, Path]:
    """A folder of train.csv, test.csv and the like. `load_dataset` would reinterpret their cells and cache them."""
    files = [file for file in sorted(folder.iterdir()) if _suffix(file) in READERS]
    splits = {file.name.partition(".")[0]: file for file in files}
    is_simple = len(splits) == len(files) and set(splits) & set(_SPLIT_NAMES) and not is_saved_dataset(folder)
    return splits if is_simple else {}
