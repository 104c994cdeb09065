"""Columns that say which of a table's features, or which parts of an image, are which."""

import json
from typing import Any

from ..errors import InvRatError

RATIONALE = "rationale"  # what the label depends on
SHORTCUT = "shortcut"
CONTROL = "control"  # the feature that decides which others matter
ANNOTATIONS = (RATIONALE, SHORTCUT, CONTROL)


def is_listing(cell: object) -> bool:
    """A list, or one written as JSON. A column of anything else is an ordinary feature, whatever its name."""
    return isinstance(cell, list) or (isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"))


def read_annotation(cell: Any, column: str) -> list[dict[str, Any]]:
    """Names of features, or `[left, top, right, bottom]` boxes, as the items of a rationale."""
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
