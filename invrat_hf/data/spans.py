"""Gold rationales: `[start, end)` character offsets that follow their text through every edit."""

import json
from collections.abc import Sequence
from typing import Any

from datasets import Dataset, List, Value

from ..errors import InvRatError
from .annotations import RATIONALE

SPANS = List(List(Value("int32")))
Spans = list[list[int]]


def span_columns(rows: Dataset) -> list[str]:
    """Columns of lists of lists of integers, and one named `rationale`, which a CSV file spells as JSON."""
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


def after_edit(spans: Sequence[Sequence[int]], start: int, end: int, length: int) -> Spans:
    """Once `text[start:end]` has become `length` other characters, none of which is gold."""
    shift, moved = length - (end - start), []
    for first, last in spans:
        pieces = [(first, min(last, start)), (max(first, end) + shift, last + shift)]
        moved += [[low, high] for low, high in pieces if low < high]
    return moved
