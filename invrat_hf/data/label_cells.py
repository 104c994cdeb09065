"""Read a cell that holds labels as a list or an object, as programs and annotation tools write them."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..errors import InvRatError
from .columns import number

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?|(?i:true|false|none|null|nan)"""
_LIST = re.compile(rf"\[\s*(?:(?>{_ITEM})[\s,]*)*\]")  # as JSON, Python or NumPy writes one


def listed_labels(cell: Any, where: str) -> list[Any] | None:
    """Return the labels or flags that a cell lists, or None if it is a plain value. `where` names its column.

    Of objects it reads Label Studio's `{"choices": [name, ...]}`, and spaCy's `{name: 0 or 1}`.
    """
    value = _parsed(cell.strip()) if isinstance(cell, str) else cell
    if isinstance(value, dict) and isinstance(value.get("choices"), list):
        value = value["choices"]
    elif isinstance(value, dict) and all(own is None or as_flag(own) in (0, 1) for own in value.values()):
        value = [name for name, own in value.items() if as_flag(own) == 1]
    if not isinstance(value, list | dict):
        return None
    if isinstance(value, dict) or any(isinstance(item, list | dict | tuple) for item in value):
        raise InvRatError(
            f"{where} has {str(cell)[:80]}, which holds spans, scores or other notes and not a row's labels. Give each "
            "row a name, a list of names, or an object of names with 0 or 1; or name another `label_column`."
        )
    return value


def _parsed(text: str) -> Any:
    """Return the list or the object that a text spells, or else the text."""
    if not text.startswith(("[", "{")):
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if _LIST.fullmatch(text):
        return [item[1:-1] if item[0] in "'\"" else as_flag(item) for item in re.findall(_ITEM, text)]
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        value = ast.literal_eval(text)
        return sorted(value) if isinstance(value, set) else value
    return text


def is_object(cell: Any) -> bool:
    return isinstance(cell, dict) or (isinstance(cell, str) and isinstance(_parsed(cell.strip()), dict))


def as_flag(item: Any) -> float | None:
    """Return the number that an item is or spells, or None."""
    text = str(item).lower()
    value = number({"true": "1", "false": "0"}.get(text, text))
    return int(value) if value is not None and value.is_integer() else value


def are_one_hot(lists: Sequence[list[Any]]) -> bool:
    widths = {len(listed) for listed in lists}
    if len(widths) != 1 or min(widths) < 2:
        return False
    return all(listed.count(1) == 1 and listed.count(0) == len(listed) - 1 for listed in lists)


def single_labels(cells: Sequence[Any], where: str) -> list[Any]:
    """Replace each cell that lists one label by it, and one that lists none by None. Any other cell stays."""
    lists = [listed_labels(cell, where) for cell in cells]
    is_one_hot = are_one_hot([listed for listed in lists if listed is not None])
    labels: list[Any] = []
    for cell, listed in zip(cells, lists, strict=True):
        if listed is not None and is_one_hot:
            labels.append(listed.index(1))
        elif listed is not None and len(listed) < 2:
            labels.append(listed[0] if listed else None)
        else:
            labels.append(cell)
    return labels
