"""Take the texts, features or images out of a user's rows, under the names that training and scoring expect."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
import regex
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from ..errors import InvRatError
from ..model.inputs.cells import read_number
from ..model.inputs.frames import from_arrow, with_named_columns
from ..model.inputs.image_files import open_image
from ..model.inputs.kinds import PAIRS, RECORDS, TEXT_PAIR
from ..model.inputs.plain_text import as_text
from .cells import categories, labelled
from .columns import (
    ENV,
    LABEL,
    LINE,
    SUSPECT,
    TEXT,
    Columns,
    Skipped,
    column_key,
    find_column,
    label_column,
    require_column,
    spell,
    text_pair,
)
from .label_forms import label_form
from .layouts import layout_of
from .spans import ANNOTATIONS, is_listing
from .spooling import as_dataset, has_feature_for, spool, tables, values

logger = logging.getLogger(__name__)


# A column of mostly different cells is free text from either of these means.
PROSE_WORDS = 3
PROSE_CHARACTERS = 40
TITLE_WORDS = 1.5  # the same, where the user has named the column beside a text
_LETTERS = regex.compile(r"[\p{Han}\p{Hiragana}\p{Thai}]{2}|(?<!\S)\p{L}[\p{L}\p{P}]*(?!\S)")
_NOT_ONE_TYPE = (pa.ArrowException, OverflowError, UnicodeError)


def with_columns_beside(
    rows: Dataset, columns: Columns, named: Sequence[str], categorical: Sequence[str], source: str
) -> Columns:
    """Sort the `named` columns into further texts, which hold free text, and features."""
    names, first = rows.column_names, next(tables(rows))
    listed = (part for name in named for part in ([name] if find_column(names, name) else name.split(",")))
    found = list(dict.fromkeys(require_column(names, name, "feature_columns", source) for name in listed))
    main = require_column(names, columns.text, "text_column", source)
    if taken := {main, label_column(names, columns.label), find_column(names, columns.env)} & set(found):
        raise InvRatError(
            f"{min(map(str, taken))!r} is the text, label or environment. Take it out of `feature_columns`."
        )
    further = [
        name for name in found if not find_column(categorical, name) and _is_prose(first[name], False, TITLE_WORDS)
    ]
    return replace(columns, kind=RECORDS, texts=[main, *further], features=[n for n in found if n not in further])


def feature_columns(
    rows: Dataset, columns: Columns, ignored: Sequence[str], group: str | None, source: str
) -> list[str]:
    """List a table's columns that have no other role."""
    names = rows.column_names
    listed = (part for name in ignored for part in ([name] if find_column(names, name) else name.split(",")))
    others = {LINE, SUSPECT, label_column(names, columns.label), find_column(names, columns.env), group}
    others |= {require_column(names, name, "ignore_columns", source) for name in listed if column_key(name) != "split"}
    others |= {find_column(names, "split")} if find_column(ignored, "split") else set()  # if it is not gone already
    others |= {name for name in ANNOTATIONS if name in names and any(map(is_listing, values(rows, name)))}
    if not (features := [name for name in names if name not in others]):
        raise InvRatError("The table has no column besides its label and environment. Add the features.")
    return features


def is_table(rows: Dataset, columns: Columns, ignored: Sequence[str]) -> bool:
    """Say whether the rows have features, and no column that is or may be their text or image."""
    names = [name for name in rows.column_names if not find_column(ignored, name)]
    if columns.text != TEXT or any(find_column(names, name) for name in (TEXT, columns.image, "input_ids")):
        return False
    if text_pair(names):
        return False
    if not (label := label_column(names, columns.label)) and columns.label != LABEL:
        return len(names) > 1  # the label's is the message to give
    roles, first = {LINE, label, find_column(names, columns.env)}, next(tables(rows))
    features = [first[name] for name in names if name not in roles]
    return bool(features) and not any(_is_prose(cells, is_alone=len(features) == 1) for cells in features)


def _is_prose(column: pa.ChunkedArray, is_alone: bool, least_words: float = PROSE_WORDS) -> bool:
    cells = [cell for cell in column.to_pylist() if isinstance(cell, str) and cell.strip()]
    if not cells or len(set(cells)) <= len(cells) / 2 or read_number(cells[0], ".") is not None:
        return False
    words = sum(len(_LETTERS.findall(cell)) for cell in cells) / len(cells)
    return is_alone or words >= least_words or sum(map(len, cells)) >= PROSE_CHARACTERS * len(cells)


def as_pairs(columns: Columns, names: Sequence[str], named: str | None, source: str) -> Columns:
    """Return the columns of pairs, if the user has named a second text or the rows have one of the usual name."""
    found = require_column(names, named, "text_pair_column", source) if named else find_column(names, TEXT_PAIR)
    if not found or found == find_column(names, columns.text):
        return columns
    return replace(columns, kind=PAIRS, text_pair=found, texts=[TEXT, TEXT_PAIR])


def with_paths_from(folder: Path, table: pa.Table, image_columns: Sequence[str]) -> pa.Table:
    """A file names its images from its own folder, or else from the current one."""
    for name in {find_column(table.column_names, candidate) for candidate in image_columns} - {None}:
        if table[name].type in (pa.string(), pa.large_string()):
            cells = [(cell or "").strip() for cell in table[name].to_pylist()]
            paths = [str(folder / cell) if cell and _is_file(folder / cell) else cell for cell in cells]
            table = table.set_column(table.column_names.index(name), name, pa.array(paths, pa.string()))
    return table


def readable_images(table: pa.Table, image_columns: Sequence[str], skipped: Skipped, is_first: bool) -> pa.Table:
    """Leave out the rows whose image cannot be opened. If none of the first can, that is an error."""
    column = next(filter(None, (find_column(table.column_names, name) for name in image_columns)), None)
    is_readable, errors = np.ones(len(table), bool), []
    for row, cell in enumerate(table[column].to_pylist() if column else ()):
        try:
            open_image(cell, least_side=1)
        except InvRatError as error:
            is_readable[row] = False
            errors.append((error, table[LINE][row].as_py(), cell))
    if errors and not is_readable.any() and is_first:
        raise errors[0][0]
    for reason, line, cell in errors:
        skipped.add(str(reason).rpartition(". ")[0] if cell else "no image", line)
    return table.filter(is_readable) if errors else table


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # too long for a name
        return False


def as_rows(dataset: Any, source: str) -> Dataset:
    """Make a dataset from a DataFrame or a sequence of dicts. A dataset passes through."""
    if isinstance(dataset, DatasetDict | IterableDatasetDict | IterableDataset):
        raise InvRatError(f"Expected one split with a length as {source}, not a {type(dataset).__name__}.")
    try:
        dataset = from_arrow(dataset)
        if isinstance(dataset, np.ndarray | dict):
            dataset = pandas.DataFrame(dataset)
        if isinstance(dataset, pandas.DataFrame):
            cells = with_named_columns(dataset).items()
            dataset = as_dataset(pa.table({name: _of_one_type(column) for name, column in cells}))
        elif not isinstance(dataset, Dataset):
            rows = [{**dataset[row]} for row in range(len(dataset))]
            names = dict.fromkeys(name for row in rows for name in row)
            dataset = _from_columns({str(name): [row.get(name) for row in rows] for name in names})
    except InvRatError:
        raise
    except (TypeError, KeyError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InvRatError(
            f"Could not take rows from {source}, a {type(dataset).__name__}: {error}. Give a DataFrame of pandas or "
            "polars, an Arrow table, a Dataset or a list of dicts, whose columns each have a name of their own and "
            "values of one type."
        ) from error
    if len(dataset) == 0:
        raise InvRatError(f"There are no rows in {source}. Give a file with a header and at least one row.")
    return dataset


def _from_columns(columns: dict[str, list[Any]]) -> Dataset:
    try:
        return Dataset.from_dict(columns)  # which also knows images and tensors
    except _NOT_ONE_TYPE:
        return as_dataset(pa.table({name: _of_one_type(cells) for name, cells in columns.items()}))


def _of_one_type(cells: Any) -> pa.Array:
    """Convert a column. One that mixes types, or has one that `datasets` lacks, is read as a file would spell it."""
    try:
        column = pa.array(cells, from_pandas=True)
    except _NOT_ONE_TYPE:
        if not all(map(pandas.api.types.is_scalar, cells)):
            raise
    else:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if has_feature_for(column.type):
            return column
    return pa.array([None if pandas.isna(cell) is True else as_text(spell(cell)) for cell in cells], pa.string())


def standardise(
    dataset: Any, columns: Columns, source: str, needs_labels: bool = True, keep: Sequence[str] = ()
) -> Dataset:
    """Make standard rows: the input under one of `INPUTS`, and strings under `label` and `env` if there are any.

    If labels are needed, rows without one are skipped. `source` names the dataset in messages, and `keep` lists
    other columns to take along, where they exist.
    """
    dataset = as_rows(dataset, source)
    names, keep = dataset.column_names, [*keep, SUSPECT]
    layout = layout_of(columns)
    layout.read(dataset.with_format("arrow")[:1], source)  # a wrong input column is the likelier mistake
    dataset = label_form(columns).with_standard_labels(dataset, columns, source)
    if needs_labels:
        dataset = labelled(dataset, columns.label, source)

    categorical = {}
    for standard, given in ((LABEL, label_column(names, columns.label)), (ENV, find_column(names, columns.env))):
        if given is not None:
            categorical[standard] = pa.array(categories(dataset, given, source), pa.string())
    if LABEL in categorical and categorical[LABEL].null_count:
        del categorical[LABEL]

    text = find_column(names, columns.text) if columns.kind.has_tokens else None

    def standard_tables() -> Iterator[pa.Table]:
        start = missing = 0
        for table in tables(dataset):
            missing += table[text].null_count if text else 0
            standard_columns = layout.standard_inputs(table, source)
            standard_columns |= {name: column.slice(start, len(table)) for name, column in categorical.items()}
            yield pa.table(
                standard_columns
                | {name: table[name] for name in keep if name in names and name not in standard_columns}
            )
            start += len(table)
        if missing:
            logger.warning(f"{missing} rows of {source} have no value in column {text!r}; they count as empty texts.")

    return layout.checked(spool(standard_tables()))
