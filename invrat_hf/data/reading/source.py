"""Find out what a name stands for, and read its rows."""

import copy
import logging
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from ...errors import InvRatError
from ..columns import ENV, FILE, LABEL, LINE, TEXT, Skipped
from ..inputs import as_rows, readable_images, with_paths_from
from ..splits import marked_splits, split_of, with_standard_names
from ..spooling import spool
from .as_written import with_written_cells
from .files import READERS, read_file, suffix_of
from .folders import folder_splits
from .json_rows import json_splits, read_json
from .other_formats import load_splits, read_split
from .request import MAX_ROW_CHARACTERS, Reader, ReadOptions, Request
from .spreadsheets import with_plain_thousands

logger = logging.getLogger(__name__)

_DAMAGE = (OSError, EOFError, KeyError, UnicodeError, pa.ArrowException, zipfile.BadZipFile, zlib.error, ParseError)


def read_rows(name: str | os.PathLike[str], columns: Sequence[str] = (TEXT, LABEL, ENV), **options: Any) -> Dataset:
    """Read a file, a saved `datasets` folder or a Hub dataset as the commands do, into a memory-mapped dataset.

    Args:
        name: `NAME::PART` picks a workbook's sheet or a dataset's split.
        columns: Names to expect, by which the header is told from any title above it.
        options: `encoding`, `delimiter`, `quoting` and `header_line`, where the file leaves them in doubt.
    """
    return spool(Source(name, columns, ReadOptions(**options)).tables()).remove_columns(LINE)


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
        keeps_written: bool = False,
    ) -> None:
        self.keeps_written = keeps_written
        self.image_columns, self.is_named = image_columns, isinstance(data, str | os.PathLike)
        self.name = os.fspath(data) if self.is_named else f"the {type(data).__name__}"
        self.location, part = self.name, None
        if "::" in self.name and not Path(self.name).exists():
            self.location, part = self.name.rsplit("::", 1)
        self.request = Request(Path(self.location), part, expected, options or ReadOptions())
        with self._naming_damage():
            self.splits = with_standard_names(self._find_splits(data, config, streaming))

    def _find_splits(self, data: Any, config: str | None, streaming: bool) -> dict[str, Reader]:
        path = self.request.path
        if isinstance(data, DatasetDict | IterableDatasetDict):
            return {str(split): partial(read_split, rows) for split, rows in data.items()}
        if not self.is_named:
            rows = data if isinstance(data, IterableDataset) else as_rows(data, self.name)
            return {"train": partial(read_split, rows)}
        if path.is_dir():
            return folder_splits(path, config)
        if not path.exists():
            if suffix_of(path) in READERS or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.location):
                raise InvRatError(
                    f"There is no file {self.location!r}. Check the path, or give a Hub id as OWNER/NAME."
                )
            return load_splits(self.location, config, streaming)
        if not path.is_file():
            raise InvRatError(f"{path} is a pipe or a device, and can be read only once. Save it as a file.")
        return json_splits(self.request) if READERS.get(suffix_of(path)) is read_json else {}

    def split(self, name: str) -> "Source":
        other = copy.copy(self)
        other.name = f"{self.location}::{name}"
        other.request = Request(self.request.path, name, self.request.expected, self.request.options)
        return other

    def each_split(self) -> dict[str, "Source"]:
        """Return a source for each split, where there are several and the name picks none."""
        if self.request.part or len(self.splits) < 2:
            return {}
        return {name: self.split(name) for name in self.splits}

    def split_for(self, wanted: Sequence[str]) -> "Source":
        """Return the first of the `wanted` splits, or this source if it has none to choose from."""
        if not (own := self.each_split()):
            return self
        name = next((name for name in wanted if name in own), None)
        if name is None:
            raise InvRatError(
                f"{self.name} has the splits {list(own)}, and none is {' or '.join(wanted)}. Name one, as in "
                f"'{self.location}::{next(iter(own))}'."
            )
        logger.warning(f"Of {self.name}, only the split {name} is used.")
        return own[name]

    def rows_for(self, wanted: Sequence[str], taken: Collection[str | None] = ()) -> Dataset:
        """Read the first of the `wanted` splits: the source's own, or those that a column `split` marks.

        Rows that have no splits are all read. `taken` are the columns that the user has given another role.
        """
        if self.each_split():
            return self.split_for(wanted).rows_for(wanted, taken)
        rows = self.dataset()
        marked = marked_splits(rows, self.name, taken)
        name = next((name for name in wanted if name in marked), None)
        if name is None:
            return rows
        if len(marked) > 1:
            logger.warning(f"Of {self.name}, only the {len(marked[name]):,} rows whose split is {name} are used.")
        return marked[name]

    def column_names(self) -> list[str]:
        """Read the first rows to find them. What is skipped there is told by the pass that reads all."""
        other = copy.copy(self)
        other.request = replace(self.request, skipped=Skipped())
        other.image_columns = ()  # so that no picture is opened
        return list(next(other.tables()).column_names)

    def dataset(self) -> Dataset:
        rows = spool(self.tables())
        if self.request.found.get("delimiter") == ",":
            return with_plain_thousands(rows, self.request.expected)
        return rows

    def stream(self) -> IterableDataset:
        return IterableDataset.from_generator(self._rows)

    def _rows(self) -> Iterator[dict[str, Any]]:
        return (row for table in self.tables() for row in table.to_pylist())

    def tables(self) -> Iterator[pa.Table]:
        count, path = 0, self.request.path
        with self._naming_damage():
            for table in self._read():
                self._check_lengths(table)
                if self.keeps_written:
                    table = with_written_cells(table, count)
                if FILE in table.column_names:
                    table = table.drop(FILE)
                table = with_paths_from(path if path.is_dir() else path.parent, table, self.image_columns)
                yield readable_images(table, self.image_columns, self.request.skipped, count == 0)
                count += len(table)
        self.request.skipped.warn(self.name)
        if count == 0:
            raise InvRatError(f"There are no rows in {self.name}. Give a file with a header and at least one row.")

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise InvRatError(
                f"Could not read {self.name}: {error}. Check that it is whole and is what its name says."
            ) from error

    def _read(self) -> Iterator[pa.Table]:
        request = self.request
        if not self.splits:
            return read_file(request)
        wanted = request.part or ("train" if "train" in self.splits else next(iter(self.splits)))
        name = wanted if wanted in self.splits else split_of(wanted)
        if name is None or name not in self.splits:
            raise InvRatError(f"{self.location} has no split {wanted!r}. Name one of {list(self.splits)}.")
        if self.is_named or len(self.splits) > 1:
            request.found["split"] = name
        return self.splits[name](request)

    def _check_lengths(self, table: pa.Table) -> None:
        for column in table.columns:
            if column.type in (pa.string(), pa.large_string()):
                over = pc.index(pc.greater(pc.utf8_length(column), MAX_ROW_CHARACTERS), True).as_py()
                if over >= 0:
                    raise self.request.too_long(table[LINE][over].as_py(), "Split the text.")
