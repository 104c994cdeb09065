"""Find the user's text, label and environment columns, and give them standard names and types."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from ..errors import InvRatError
from .skipped import LINE, Skipped
from .spelling import column_key, commonest_spellings, name_key, number, spell
from .spooling import spool, subset, tables, values

logger = logging.getLogger(__name__)

TEXT, LABEL, ENV = "text", "label", "env"
_PAIRS = [("sentence1", "sentence2"), ("premise", "hypothesis"), ("text1", "text2"), ("text_a", "text_b"),
          ("question1", "question2"), ("text", "text_pair")]  # fmt: skip
_NO_PAIRS = "A rationale is picked from one text per row: join the two into one column, or keep only one."
# Among labels that are otherwise numbers, these mean that there is none. Anywhere else they are names.
_NOT_NUMBERS = {"na", "n/a", "nan", "null", "none", "-", "?", "inf", "-inf", "infinity", "-infinity"}


@dataclass
class Columns:
    """The user's names for the three columns."""

    text: str = TEXT
    label: str = LABEL
    env: str = ENV


def standardise(
    dataset: Any, columns: Columns, source: str, needs_labels: bool = True, keep: Sequence[str] = ()
) -> Dataset:
    """Rows of strings under `text` (or `input_ids`), and `label` and `env` where the dataset has them.

    If labels are needed, rows without one are skipped. `source` names the dataset in messages, and `keep` lists
    other columns to take along, where they exist.
    """
    if isinstance(dataset, DatasetDict | IterableDatasetDict | IterableDataset):
        raise InvRatError(f"Expected one split with a length as {source}, not a {type(dataset).__name__}.")
    if not isinstance(dataset, Dataset):
        dataset = Dataset.from_list([dataset[row] for row in range(len(dataset))])
    if len(dataset) == 0:
        raise InvRatError(f"There are no rows in {source}. Give a file with a header and at least one row.")
    names = dataset.column_names
    tokenized = find_column(names, columns.text) is None and "input_ids" in names
    text = "input_ids" if tokenized else text_column(names, columns.text, source)
    if needs_labels:
        dataset = labelled(dataset, columns.label, source)

    categorical = {}
    for standard, own in ((LABEL, label_column(names, columns.label)), (ENV, find_column(names, columns.env))):
        if own is not None:
            categorical[standard] = pa.array(categories(dataset, own, source), pa.string())
    if LABEL in categorical and categorical[LABEL].null_count:
        del categorical[LABEL]

    def standard_tables() -> Iterator[pa.Table]:
        start = missing = 0
        for table in tables(dataset):
            missing += table[text].null_count
            own = {text: _unpadded_ids(table)} if tokenized else {TEXT: texts(table, text, source)}
            own |= {name: column.slice(start, len(table)) for name, column in categorical.items()}
            yield pa.table(own | {name: table[name] for name in keep if name in names and name not in own})
            start += len(table)
        if missing:
            logger.warning(f"{missing} rows of {source} have no value in column {text!r}; they count as empty texts.")

    return spool(standard_tables())


def find_column(names: Sequence[str], wanted: str) -> str | None:
    """The column of that name, whatever its case and spacing."""
    found = [wanted] if wanted in names else [name for name in names if column_key(name) == column_key(wanted)]
    if len(found) > 1:
        raise InvRatError(f"The columns {found} could each be {wanted!r}. Name one of them exactly.")
    return found[0] if found else None


def require_column(names: Sequence[str], wanted: str, flag: str, source: str) -> str:
    if (found := find_column(names, wanted)) is None:
        shown = [name[:60] for name in names if name != LINE][:30]
        raise InvRatError(f"There is no column {wanted!r} in {source}, only {shown}. Name the column with --{flag}.")
    return found


def label_column(names: Sequence[str], wanted: str) -> str | None:
    return find_column(names, wanted) or ("labels" if wanted == LABEL and "labels" in names else None)


def text_column(names: Sequence[str], wanted: str, source: str) -> str:
    listed = wanted not in names and "," in wanted and {name.strip() for name in wanted.split(",")} <= set(names)
    pairs = [pair for pair in _PAIRS if set(pair) <= set(names) and wanted == TEXT]
    if listed or any(wanted not in names or wanted in pair for pair in pairs):
        shown = wanted if listed else " and ".join(pairs[0])
        raise InvRatError(f"There are text pairs ({shown}) in {source}. {_NO_PAIRS}")
    return require_column(names, wanted, "text_column", source)


def texts(table: pa.Table, column: str, source: str) -> pa.Array:
    """A column as strings, an empty one where there is no value."""
    cells = table[column]
    if pa.types.is_nested(cells.type) or cells.type in (pa.binary(), pa.large_binary()):
        raise InvRatError(f"Column {column!r} of {source} holds text pairs, lists or bytes, not strings. {_NO_PAIRS}")
    if cells.type not in (pa.string(), pa.large_string()):
        cells = pa.array(map(spell, cells.to_pylist()), pa.string())
    return pc.fill_null(cells.cast(pa.string()), "")


def labelled(dataset: Dataset, column: str, source: str, skipped: Skipped | None = None) -> Dataset:
    """The rows that have a label. The others are counted in a warning."""
    names, skipped = dataset.column_names, skipped or Skipped()
    column = label_column(names, column) or require_column(names, column, "label_column", source)
    labels = categories(dataset, column, source, quiet=True)
    distinct = {label for label in labels if label is not None}
    numbers = {label for label in distinct if number(label) is not None}
    blanks = {label for label in distinct if name_key(label) in _NOT_NUMBERS or label.startswith("#")}
    usable = numbers if len(numbers) > 1 and distinct == numbers | blanks else distinct
    if not usable:
        raise InvRatError(f"No row of {source} has anything in column {column!r}. Check --label_column.")

    kept = np.array([label in usable for label in labels])
    for line, label in zip(line_numbers(dataset), labels, strict=True):
        if label not in usable:
            skipped.add(f"{'nothing' if label is None else repr(label)} in column {column!r}", line)
    skipped.warn(source)
    return subset(dataset, kept)


def has_labels(dataset: Dataset, column: str) -> bool:
    found = label_column(dataset.column_names, column)
    return found is not None and any(categories(dataset, found, "the data", quiet=True))


def labels_of(dataset: Dataset, column: str) -> list[Any]:
    return categories(dataset, label_column(dataset.column_names, column) or column, "the data", quiet=True)


def texts_of(dataset: Dataset, column: str) -> Iterator[str]:
    column = text_column(dataset.column_names, column, "the data")
    for table in tables(dataset, column):
        yield from texts(table, column, "the data").to_pylist()


def line_numbers(dataset: Dataset) -> Iterable[int]:
    return values(dataset, LINE) if LINE in dataset.column_names else range(1, len(dataset) + 1)


def with_column(dataset: Dataset, name: str, cells: Sequence[Any]) -> Dataset:
    """It replaces a column of that name."""
    old = find_column(dataset.column_names, name)
    return (dataset.remove_columns(old) if old else dataset).add_column(
        name, pa.array(cells), new_fingerprint=uuid4().hex
    )


def categories(dataset: Dataset, column: str, source: str, quiet: bool = False) -> list[Any]:
    """A column's values, each name in its commonest spelling, and None where there is none."""
    feature = dataset.features[column]
    if isinstance(feature, ClassLabel):
        return [None if value is None or value < 0 else feature.names[value] for value in values(dataset, column)]
    if pa.types.is_nested(dataset.data.schema.field(column).type):
        raise InvRatError(
            f"Column {column!r} of {source} holds lists, as multi-label data does, and each row needs one value. "
            "Keep one, or train one yes-or-no model per label."
        )
    names = [sys.intern((spell(value) or "").strip()) for value in values(dataset, column)]
    spellings = commonest_spellings(filter(None, names))
    merged = [f"{name[:60]!r} as {usual[:60]!r}" for name, usual in spellings.items() if name != usual]
    if merged and not quiet:
        logger.warning(
            f"In column {column!r} of {source}, reading {', '.join(merged[:5])}{', ...' * (len(merged) > 5)}."
        )
    return [spellings.get(name) for name in names]


def _unpadded_ids(table: pa.Table) -> pa.Array:
    ids = table["input_ids"].to_pylist()
    if "attention_mask" in table.column_names:
        ids = [list(compress(row, mask)) for row, mask in zip(ids, table["attention_mask"].to_pylist(), strict=True)]
    return pa.array(ids, pa.list_(pa.int32()))
