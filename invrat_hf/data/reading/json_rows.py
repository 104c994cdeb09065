"""JSON Lines, a JSON array of rows, or one object that holds the rows, the columns or the splits."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from ...errors import InvRatError
from ..columns import LINE, column_key
from ..splits import split_of
from ..spooling import BATCH_ROWS
from .request import MAX_COLUMNS, MAX_ROW_CHARACTERS, Reader, Request, open_text

logger = logging.getLogger(__name__)

MAX_OBJECT_CHARACTERS = 64 * MAX_ROW_CHARACTERS  # for a file that is one object, which cannot be read in parts
_CHUNK = 1 << 20
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")
_HALF_CHARACTERS = re.compile("[\ud800-\udfff]")
_NOT_ONE_TYPE = (pa.ArrowException, OverflowError, UnicodeError)
Row = tuple[int, dict[str, Any]]


def read_json(request: Request, split: str | None = None) -> Iterator[pa.Table]:
    types = _column_types(request, split)  # a pass of its own: the last row may bring a new key
    for batch in _batches(request, split):
        columns = {name: _array(request, name, batch, kind) for name, kind in types.items()}
        yield pa.table(columns | {LINE: pa.array([line for line, _ in batch], pa.int64())})


def json_splits(request: Request) -> dict[str, Reader]:
    """Return a reader for each split of a file such as `{"train": [row, ...], "test": [row, ...]}`."""
    first = list(islice(_objects(request), 2))
    if len(first) != 1:
        return {}
    only = first[0][1]
    expected = {column_key(name) for name in request.expected}
    if expected & {column_key(name) for name, part in only.items() if not _holds_rows(part)}:
        return {}  # a row, or columns of which one may be called test
    are_all_splits = all(map(split_of, only))
    names = [
        name
        for name, part in only.items()
        if _holds_rows(part) or (are_all_splits and isinstance(part, list) and len(part) > 0)
    ]
    return {name: partial(read_json, split=name) for name in names} if any(map(split_of, names)) else {}


def _holds_rows(part: Any) -> bool:
    """Say whether a value is a list of rows, or an object of rows or of columns."""
    if not isinstance(part, list | dict) or not part:
        return False
    return all(isinstance(item, list | dict) for item in (part.values() if isinstance(part, dict) else part))


def _column_types(request: Request, split: str | None) -> dict[str, pa.DataType]:
    """A column keeps its type if it has one. If it mixes them, as 1 with 1.0 or "1", it is read as it is spelled."""
    kinds: defaultdict[str, set[type]] = defaultdict(set)
    types = defaultdict(set)
    for batch in _batches(request, split):
        for name in dict.fromkeys(name for _, row in batch for name in row):
            cells = [row[name] for _, row in batch if row.get(name) is not None]
            kinds[name].update(map(type, cells))
            if len(kinds) > MAX_COLUMNS:
                raise InvRatError(f"{request.path} is over the limit of {MAX_COLUMNS:,} keys. Remove the unused ones.")
            try:
                types[name].add(pa.string() if str in kinds[name] else pa.array(cells).type)
            except _NOT_ONE_TYPE:
                kinds[name].add(str)
    return {
        name: _common_type(types[name]) if len(seen) == 1 and str not in seen else pa.string()
        for name, seen in kinds.items()
    }


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    try:
        return pa.unify_schemas([pa.schema({"": kind}) for kind in types], promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _array(request: Request, name: str, batch: list[Row], kind: pa.DataType) -> pa.Array:
    cells: list[Any] = [row.get(name) for _, row in batch]
    if kind != pa.string():
        return pa.array(cells, kind)
    for place, cell in enumerate(cells):
        if not isinstance(cell, str | None):
            cells[place] = json.dumps(cell, ensure_ascii=False)
        if cell is not None and not cells[place].isascii() and _HALF_CHARACTERS.search(cells[place]):
            logger.warning(f"Line {batch[place][0]} of {request.path} has half an emoji; it is read as U+FFFD.")
            cells[place] = _HALF_CHARACTERS.sub("\ufffd", cells[place])
    return pa.array(cells, kind)


def _batches(request: Request, split: str | None) -> Iterator[list[Row]]:
    objects = _objects(request)
    first = list(islice(objects, 2))
    if split is not None:
        rows = _rows_of_split(request, first[0][1][split])
    elif len(first) == 1:
        rows = iter(_unwrap(request, first[0][1]) or first)
    else:
        rows = chain(first, objects)
    rows = ((line, flat) for line, row in rows for flat in _annotated_rows(row))
    while batch := list(islice(rows, BATCH_ROWS)):
        yield batch


def _annotated_rows(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Turn a task of Label Studio into a row for each annotation, as its CSV has them. Any other row stays."""
    data, annotations = task.get("data"), task.get("annotations")
    if not (isinstance(data, dict) and isinstance(annotations, list)):
        return [task]
    if not all(isinstance(own, dict) and isinstance(own.get("result"), list) for own in annotations):
        return [task]
    rows = []
    for annotation in annotations:
        if not annotation.get("was_cancelled"):
            results = (own for own in annotation["result"] if isinstance(own, dict) and own.get("type") == "choices")
            rows.append(data | {own["from_name"]: own["value"] for own in results})
    return rows or [data]


def _rows_of_split(request: Request, part: list[Any] | dict[str, Any]) -> Iterator[Row]:
    """Yield a split's rows. The columns of rows that are no objects are 1, 2 and so on, as where there is no header."""
    if isinstance(part, dict):
        yield from _unwrap(request, part)
        return
    for number, row in enumerate(part, start=1):
        if not isinstance(row, dict):
            cells = row if isinstance(row, list) else [row]
            row = {str(place): cell for place, cell in enumerate(cells, start=1)}
        yield number, row


def _unwrap(request: Request, only: dict[str, Any]) -> list[Row]:
    """The rows of `{"data": [row, ...]}`, and of the forms that pandas writes. There are none if it is a row."""
    expected = {column_key(name) for name in request.expected}
    if any(column_key(name) in expected and not isinstance(part, list | dict) for name, part in only.items()):
        return []
    lists = {
        name: value
        for name, value in only.items()
        if isinstance(value, list) and {type(row) for row in value} == {dict}
    }
    if len(lists) > 1:
        raise InvRatError(f"{request.path} holds several lists of rows, {list(lists)}. Save each as a file of its own.")
    if lists:
        return list(enumerate(lists.popitem()[1], start=1))
    if isinstance(only.get("columns"), list) and isinstance(only.get("data"), list):
        rows = (row if isinstance(row, list) else [row] for row in only["data"])
        return list(enumerate((dict(zip(map(str, only["columns"]), row, strict=False)) for row in rows), start=1))
    if all(isinstance(part, dict) and expected & set(map(column_key, part)) for part in only.values()):
        return list(enumerate(only.values(), start=1))
    if all(isinstance(part, list | dict) for part in only.values()):
        columns = {name: part if isinstance(part, dict) else dict(enumerate(part)) for name, part in only.items()}
        keys = dict.fromkeys(key for column in columns.values() for key in column)
        return [
            (row, {name: cells.get(key) for name, cells in columns.items()}) for row, key in enumerate(keys, start=1)
        ]
    return []


def _objects(request: Request) -> Iterator[Row]:
    """The file's objects, inside an array or not, read a chunk at a time."""
    decoder = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
    with open_text(request) as file:
        text, place, line, in_array, count = "", 0, 1, False, 0
        while True:
            start = _BETWEEN_ROWS.match(text, place).end()  # type: ignore[union-attr]  # it always matches
            line, place = line + text.count("\n", place, start), start
            if place == len(text):
                text, place = file.read(_CHUNK), 0
                if not text:
                    break
            elif text[place] == ("]" if in_array else "["):
                place, in_array = place + 1, not in_array
            elif text[place] != "{":
                raise _not_an_object(request, line, "it does not start with {")
            else:
                try:
                    row, end = decoder.raw_decode(text, place)
                except (ValueError, RecursionError) as error:
                    # It may be whole once more of it is read. An escape spells one character with up to twelve.
                    cut_off = getattr(error, "pos", 0) > len(text) - 12 or "Unterminated" in str(error)
                    if cut_off and len(text) - place > (12 * MAX_ROW_CHARACTERS if count else MAX_OBJECT_CHARACTERS):
                        raise request.too_long(line, "Write one short object on each line.") from error
                    if not (cut_off and (more := file.read(max(_CHUNK, len(text) - place)))):
                        line += text.count("\n", place, getattr(error, "pos", place))
                        raise _not_an_object(request, line, getattr(error, "msg", str(error))) from error
                    text, place = text[place:] + more, 0
                    continue
                yield line, row
                line, place, count = line + text.count("\n", place, end), end, count + 1
    if in_array:
        raise _not_an_object(request, line, "the file ends before the closing ]")


def _not_an_object(request: Request, line: int, reason: str) -> InvRatError:
    return InvRatError(
        f"Line {line} of {request.path} is not a JSON object ({reason}). Write one whole object per row."
    )
