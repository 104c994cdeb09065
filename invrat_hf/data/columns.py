"""Find the user's text, label and environment columns, and give them standard names and types."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from datasets import ClassLabel, Dataset, DatasetDict, Features, IterableDataset, List, Value

from ..errors import InvRatError

logger = logging.getLogger(__name__)

TEXT, LABEL, ENV = "text", "label", "env"
_PAIRS = [("sentence1", "sentence2"), ("premise", "hypothesis"), ("text1", "text2"), ("text_a", "text_b"),
          ("question1", "question2"), ("text", "text_pair")]  # fmt: skip
_NO_PAIRS = "A rationale is picked from one text per row: join the two into one column, or keep only one."


@dataclass
class Columns:
    """The user's names for the three columns."""

    text: str = TEXT
    label: str = LABEL
    env: str = ENV


def standardise(dataset: Any, columns: Columns, source: str, needs_labels: bool = True) -> Dataset:
    """Rows of strings under `text` (or `input_ids`), and `label` and `env` where the dataset has them.

    `source` names the dataset in messages.
    """
    if isinstance(dataset, DatasetDict | IterableDataset):
        raise InvRatError(f"Expected one split with a length as {source}, not a {type(dataset).__name__}.")
    if not isinstance(dataset, Dataset):
        dataset = Dataset.from_list([dataset[row] for row in range(len(dataset))])
    if len(dataset) == 0:
        raise InvRatError(f"There are no rows in {source}. Give a file with a header and at least one row.")
    dataset = dataset.with_format(None)
    names = dataset.column_names

    if columns.text not in names and "input_ids" in names:
        rows, features = {"input_ids": _unpadded_ids(dataset)}, {"input_ids": List(Value("int32"))}
    else:
        rows, features = {TEXT: read_texts(dataset, columns.text, source)}, {}
    label = "labels" if columns.label == LABEL and LABEL not in names and "labels" in names else columns.label
    if needs_labels:
        _require(dataset, label, "label", source)
    if label in names:
        labels = _categories(dataset, label, source)
        if None not in labels:
            rows[LABEL] = labels
        elif needs_labels or any(labels):
            raise InvRatError(
                f"{labels.count(None)} rows of {source} have nothing in column {label!r}, the first being row "
                f"{labels.index(None) + 1}. Label them or remove them."
            )
    if columns.env in names:
        rows[ENV] = _categories(dataset, columns.env, source)
    return Dataset.from_dict(rows, features=Features(dict.fromkeys(rows, Value("string")) | features))


def read_texts(dataset: Dataset, column: str, source: str) -> list[str]:
    names = dataset.column_names
    listed = column not in names and "," in column and {name.strip() for name in column.split(",")} <= set(names)
    pairs = [pair for pair in _PAIRS if set(pair) <= set(names) and column == TEXT]
    if listed or any(column not in names or column in pair for pair in pairs):
        shown = column if listed else " and ".join(pairs[0])
        raise InvRatError(f"There are text pairs ({shown}) in {source}. {_NO_PAIRS}")
    _require(dataset, column, "text", source)
    texts = dataset[column][:]
    if any(isinstance(text, list | dict | bytes) for text in texts):
        raise InvRatError(f"Column {column!r} of {source} holds text pairs, lists or bytes, not strings. {_NO_PAIRS}")
    if missing := texts.count(None):
        logger.warning(f"{missing} rows of {source} have no value in column {column!r}; they count as empty texts.")
    return ["" if text is None else str(text) for text in texts]


def _require(dataset: Dataset, column: str, role: str, source: str) -> None:
    if column not in dataset.column_names:
        raise InvRatError(
            f"There is no column {column!r} in {source}, only {dataset.column_names}. "
            f"Name the {role} column with --{role}_column."
        )


def _categories(dataset: Dataset, column: str, source: str) -> list[Any]:
    """A column's values as they were spelled, and None where there is none."""
    feature, values = dataset.features[column], dataset[column][:]
    if isinstance(feature, ClassLabel):
        return [None if value is None or value < 0 else feature.names[value] for value in values]
    if any(isinstance(value, list | dict) for value in values):
        raise InvRatError(
            f"Column {column!r} of {source} holds lists, as multi-label data does, and each row needs one value. "
            "Keep one, or train one yes-or-no model per label."
        )
    absent = [value is None or (isinstance(value, float) and math.isnan(value)) for value in values]
    return [None if gone else str(value).strip() or None for value, gone in zip(values, absent, strict=True)]


def _unpadded_ids(dataset: Dataset) -> list[Any]:
    ids = dataset["input_ids"][:]
    if "attention_mask" not in dataset.column_names:
        return ids
    masks = dataset["attention_mask"][:]
    return [
        [token for token, real in zip(row, mask, strict=True) if real] for row, mask in zip(ids, masks, strict=True)
    ]
