"""Read a folder: a file for each split, or a text or a picture for each row.

A row's split and class come from the names of the folders that it is in, and never from its file's name.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from datasets import load_dataset_builder

from ...errors import InvRatError
from ...model.inputs.image_files import FORMATS, is_image_file
from ...model.inputs.plain_text import as_text
from ..columns import FILE, IMAGE, LABEL, LINE, TEXT, find_column
from ..splits import split_of
from ..spooling import BATCH_ROWS
from .files import READERS, read_file_in_folder, suffix_of
from .other_formats import is_saved_dataset, load_splits
from .request import MAX_ROW_CHARACTERS, Reader, Request, Tables, read_text

logger = logging.getLogger(__name__)

DATA_SUFFIXES = {*READERS, ".arrow", ".tar", ".zip"} - {".txt"}  # of files that `datasets` may take rows from
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # the pictures' columns, as `datasets` has them


class Entry(NamedTuple):
    file: Path
    label: str | None
    skipped_as: str | None = None  # why it is no row


def folder_splits(folder: Path, config: str | None) -> dict[str, Reader]:
    """Return a reader for each of a folder's splits."""
    if is_saved_dataset(folder):
        return load_splits(str(folder))
    files = list(_visible_files(folder))
    pictures = {file for file in files if suffix_of(file) not in READERS and is_image_file(file)}
    stems = {file.with_suffix("") for file in pictures}
    others = [file for file in files if file.with_suffix("") not in stems]  # neither a picture nor its caption
    texts = {file for file in others if file.suffix.lower() == ".txt"}
    column, inputs = (TEXT, texts) if len(texts) > len(pictures) else (IMAGE, pictures)
    data_files = [file for file in others if suffix_of(file) in DATA_SUFFIXES and file.name not in METADATA]

    if by_split := _files_by_split([file for file in others if file.parent == folder], len(inputs)):
        _warn_of_unused({*data_files, *texts}, by_split.values())
        return {name: partial(read_file_in_folder, file) for name, file in by_split.items()}
    if len(data_files) > len(inputs) or (data_files and _has_dataset_card(folder)):
        loaded = load_splits(str(folder), config, streaming=True)  # or `datasets` keeps a copy of the rows for good
        by_pattern = load_dataset_builder(str(folder), config).config.data_files or {}
        _warn_of_unused({*data_files, *texts}, map(Path, chain.from_iterable(by_pattern.values())))
        return loaded
    if not inputs:
        found = f"{len(files):,} files such as {files[0].name}" if files else "no files"
        raise InvRatError(
            f"The folder {folder} has {found}, and no rows. Give it .txt files, pictures in one of "
            f"{', '.join(FORMATS)}, or files such as train.csv."
        )
    splits = _entries_by_split(folder, files, inputs, column)
    return {name: partial(_read_entries, entries, column) for name, entries in splits.items()}


def _visible_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """List the files at any depth, without what a notebook or an archiver leaves behind."""
    above = above | {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:  # a link may lead back up
            yield from _visible_files(path, above)


def _files_by_split(files: Sequence[Path], input_count: int) -> dict[str, Path]:
    """Find train.csv, test.csv and the like. `load_dataset` would reinterpret their cells."""
    readable = [file for file in files if suffix_of(file) in READERS]
    splits = {file.name.partition(".")[0]: file for file in readable}
    named = [file for name, file in splits.items() if split_of(name)]
    if all(file.suffix.lower() == ".txt" for file in named) and 2 * len(named) < input_count:
        return {}  # test.txt is one text among many
    return splits if named and len(splits) == len(readable) else {}


def _has_dataset_card(folder: Path) -> bool:
    card = folder / "README.md"
    return card.is_file() and card.read_bytes().startswith(b"---")


def _warn_of_unused(files: Iterable[Path], used: Iterable[Path]) -> None:
    resolved = {file.resolve() for file in used}
    if unused := sorted(file for file in files if file.resolve() not in resolved):
        logger.warning(f"{len(unused):,} files such as {unused[0]} are in no split, and are not read.")


def _split_level(folder: Path, places: set[tuple[str, ...]]) -> int | None:
    """Return the depth of the subfolders that are splits, if any are. `places` are those that hold rows."""
    top = {place[0] for place in places}
    nested_splits = {place[0] for place in places if len(place) > 1 and split_of(place[0])}
    if top and (all(map(split_of, top)) or len(nested_splits) > 1):
        return 0
    if top and all(len(place) > 1 and split_of(place[1]) for place in places):
        return 1
    if nested_splits:
        raise InvRatError(
            f"The subfolder {folder / min(nested_splits)} could be a split, or a class as "
            f"{min(top - nested_splits)!r} is. If it is a split, give its own path. If it is a class, move its files "
            "out of its subfolders."
        )
    return None


def _entries_by_split(folder: Path, files: Sequence[Path], inputs: set[Path], column: str) -> dict[str, list[Entry]]:
    """Give each file its split, and as its class the first other subfolder that it is in."""
    places = {file: file.relative_to(folder).parts[:-1] for file in files}
    level = _split_level(folder, {places[file] for file in inputs} - {()})
    splits: defaultdict[str | None, list[Entry]] = defaultdict(list)
    for file in files:
        subfolders, split = list(places[file]), None
        if level is None:
            split = "train"
        elif level < len(subfolders):
            split = subfolders.pop(level)
        reason = None if file in inputs else f"no {column} in a format that is read"
        splits[split].append(Entry(file, subfolders[0] if subfolders else None, reason))

    found = {name: entries for name, entries in splits.items() if name and any(own.file in inputs for own in entries)}
    outside = [entry for name, entries in splits.items() if name not in found for entry in entries]
    for entries in found.values():
        entries += [Entry(entry.file, None, "in no split's folder") for entry in outside]
    return found


def _read_entries(entries: Sequence[Entry], column: str, request: Request) -> Tables:
    """Read a row from each entry, or count it as skipped. Its line is its place among the files."""
    rows, lines, examples = [], [], dict[str, Path]()
    metadata_files = []
    for line, entry in enumerate(entries, start=1):
        reason = entry.skipped_as
        if as_text(str(entry.file)) != str(entry.file):
            reason = "a name that is not UTF-8"
        if column == IMAGE and entry.file.name in METADATA:
            metadata_files.append(entry.file)
        elif reason:
            example = examples.setdefault(reason, entry.file)
            request.skipped.add(f"{reason}, such as {str(example)!r}", line)
        else:
            rows.append(entry)
            lines.append(line)

    others = _metadata(metadata_files, [row.file for row in rows], request)
    if not find_column(list(others), LABEL) and any(row.label for row in rows):
        others[LABEL] = pa.array([row.label for row in rows], pa.string())
    others[FILE] = pa.array([row.file.relative_to(request.path).as_posix() for row in rows], pa.string())
    for start in range(0, len(rows), BATCH_ROWS):
        batch = slice(start, start + BATCH_ROWS)
        cells = [_text_of(row.file, request) if column == TEXT else str(row.file.absolute()) for row in rows[batch]]
        columns = {name: whole[batch] for name, whole in others.items() if name != column}
        yield pa.table({column: pa.array(cells, pa.string())} | columns | {LINE: np.array(lines[batch])})


def _metadata(files: Sequence[Path], pictures: Sequence[Path], request: Request) -> dict[str, pa.ChunkedArray]:
    """Return the pictures' columns. A picture that is not listed has empty cells."""
    tables, listed = [], []
    for file in files:
        for table in read_file_in_folder(file, request):
            if "file_name" not in table.column_names:
                raise InvRatError(f"{file} has no column file_name. Name each row's picture there, or move the file.")
            listed += [file.parent / str(name) for name in table["file_name"].to_pylist()]
            tables.append(table.drop(["file_name", LINE]))
    if not tables:
        return {}
    if missing := [path for path in listed if not path.exists()]:
        logger.warning(f"{len(missing):,} pictures such as {missing[0]} are listed, and are not there.")
    places = {path: place for place, path in enumerate(listed)}
    whole = pa.concat_tables(tables, promote_options="permissive")
    whole = whole.take(pa.array([places.get(picture) for picture in pictures], pa.int64()))
    return dict(zip(whole.column_names, whole.columns, strict=True))


def _text_of(file: Path, request: Request) -> str:
    if file.stat().st_size > 4 * MAX_ROW_CHARACTERS:
        raise InvRatError(f"{file} is over the limit of {MAX_ROW_CHARACTERS:,} characters. Split the text.")
    return read_text(file, request.options.encoding).rstrip("\n")
