"""Gold rationales and other annotations: spans that follow their text through every edit, features and boxes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Dataset, List, Value

from ..errors import InvRatError
from .cells import with_column
from .columns import TEXT
from .splits import row_keys
from .spooling import values

RATIONALE = "rationale"  # what the label depends on
SHORTCUT = "shortcut"
CONTROL = "control"  # the feature that decides which others matter
ANNOTATIONS = (RATIONALE, SHORTCUT, CONTROL)
SPANS = List(List(Value("int32")))
Spans = list[list[int]]


def is_listing(cell: object) -> bool:
    """A list, or one written as JSON. A column of anything else is an ordinary feature, whatever its name."""
    return isinstance(cell, list) or (isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"))


def read_annotation(cell: Any, column: str) -> list[dict[str, Any]]:
    """Read names of features, or `[left, top, right, bottom]` boxes, as the items of a rationale."""
    try:
        parts = json.loads(cell or "[]") if isinstance(cell, str) else cell or []
        return [{"feature": part} if isinstance(part, str) else {"box": _box(*part)} for part in parts]
    except (ValueError, TypeError) as error:
        raise InvRatError(
            f"Column {column!r} holds {str(cell)[:60]!r}. Write a JSON list of features' names, or of boxes as "
            "[left, top, right, bottom]."
        ) from error


def _box(left: int, top: int, right: int, bottom: int) -> list[int]:
    return [int(left), int(top), int(right), int(bottom)]


def span_columns(rows: Dataset) -> list[str]:
    """Find the columns of lists of lists of integers, and one named `rationale`, which CSV spells as JSON."""
    inner = {name: getattr(getattr(kind, "feature", None), "feature", None) for name, kind in rows.features.items()}
    return [name for name, kind in inner.items() if name == RATIONALE or "int" in getattr(kind, "dtype", "")]


def read_spans(cell: Any, text: str, column: str) -> Spans:
    try:
        spans = [
            [int(start), int(end)] for start, end in (json.loads(cell or "[]") if isinstance(cell, str) else cell or [])
        ]
    except (TypeError, ValueError):
        spans = [[-1, -1]]
    if not all(0 <= start <= end <= len(text) for start, end in spans):
        raise InvRatError(
            f"Column {column!r} holds {str(cell)[:60]!r} for the text {text[:40]!r}. Give [start, end] pairs of "
            "character offsets within the text, or rename the column."
        )
    return spans


def with_checked_spans(rows: Dataset) -> Dataset:
    """Check the spans of standard rows of texts. An empty cell becomes a null: that row was not marked.

    A column of that name which holds no lists, such as one of written reasons, is left out.
    """
    if RATIONALE not in rows.column_names:
        return rows
    cells = [cell.strip() or None if isinstance(cell, str) else cell for cell in values(rows, RATIONALE)]
    if TEXT not in rows.column_names or not any(map(is_listing, cells)):
        return rows.remove_columns(RATIONALE)
    pairs = zip(cells, values(rows, TEXT), strict=True)
    return with_column(
        rows, RATIONALE, [None if cell is None else read_spans(cell, text, RATIONALE) for cell, text in pairs]
    )


def without_known_marks(rows: Dataset, train: Dataset) -> Dataset:
    """Empty the spans of the rows whose marks the model was shown, so that they count in no score of rationales."""
    if RATIONALE not in rows.column_names or RATIONALE not in train.column_names:
        return rows
    is_marked = [spans is not None for spans in values(train, RATIONALE)]
    pairs = zip(values(rows, RATIONALE), np.isin(row_keys(rows), row_keys(train)[is_marked]), strict=True)
    return with_column(rows, RATIONALE, [None if is_known else cell for cell, is_known in pairs])


def after_edit(spans: Sequence[Sequence[int]], start: int, end: int, length: int) -> Spans:
    """Move the spans after `text[start:end]` has become `length` other characters, none of which is gold."""
    shift, moved = length - (end - start), []
    for first, last in spans:
        pieces = [(first, min(last, start)), (max(first, end) + shift, last + shift)]
        moved += [[low, high] for low, high in pieces if low < high]
    return moved
