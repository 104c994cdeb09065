"""Rows out of DataFrames and NumPy matrices, and back into the kind of frame that a user's function was fitted on."""

import datetime
import math
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...errors import InvRatError

try:  # only where a user gives a frame; Transformers demands any import outside a `try`
    import pandas
except ImportError:
    pandas = None


def is_frame(rows: Any) -> bool:
    return bool(pandas) and isinstance(rows, pandas.DataFrame)


def _is_arrow(rows: Any) -> bool:
    """Say whether these are the rows of an Arrow table, a polars DataFrame or another frame that is not pandas'."""
    is_table = hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns")
    return is_table and not is_frame(rows) and hasattr(rows, "to_pandas")


def from_arrow(given: Any) -> Any:
    """Return such a frame as pandas', and one of its columns as a list; anything else as it is."""
    if _is_arrow(given):
        frame = given.to_pandas()
        for name in frame.columns[frame.isna().any() & (frame.dtypes == "float64")]:
            cells = from_arrow(given[name])  # whole numbers with gaps have become floats, and may have lost digits
            frame[name] = pandas.array(cells, "Int64") if {*map(type, cells)} == {int, type(None)} else frame[name]
        return frame
    if type(given).__module__.startswith(("pyarrow", "polars")) and hasattr(given, "__len__"):
        return given.to_pylist() if hasattr(given, "to_pylist") else given.to_list()
    return given


def is_series(row: Any) -> bool:
    return bool(pandas) and isinstance(row, pandas.Series)


def with_named_columns(frame: Any) -> Any:
    """Return the frame with strings as the names of its columns, and of the ranges that `pandas.cut` makes."""
    frame = frame.rename(columns=str)
    if repeated := frame.columns[frame.columns.duplicated()].tolist():
        raise InvRatError(f"The DataFrame has two columns named {repeated[0]!r}. Rename or drop one.")
    for name, kind in frame.dtypes.items():
        if kind == "category" and isinstance(kind.categories, pandas.IntervalIndex):
            frame[name] = frame[name].cat.rename_categories(str)  # or one gap would turn (0, 30] into (0.0, 30.0]
    return frame


def records(rows: Any) -> Any:
    """Turn a DataFrame into a list of rows, and leave anything else as it is."""
    rows = from_arrow(rows)
    return with_named_columns(rows).to_dict("records") if is_frame(rows) else rows


def named_rows(rows: Any, names: Sequence[str] | None = None) -> Any:
    """Turn a frame or a matrix into dicts. A matrix's columns have these `names`, or else their numbers."""
    if not isinstance(rows, np.ndarray):
        return records(rows)
    if rows.dtype.names:
        return [dict(zip(rows.dtype.names, row, strict=True)) for row in rows.tolist()]
    if rows.ndim != 2 or (names and rows.shape[1] != len(names)):
        wanted = f"{len(names)} columns, in the order {list(names)[:30]}" if names else "two axes"
        raise InvRatError(f"The array has the shape {rows.shape}, and needs {wanted}. Or give a DataFrame.")
    return [dict(zip(names or map(str, range(len(row))), row, strict=True)) for row in rows.tolist()]


def category_columns(rows: Any) -> list[str]:
    """List the columns of pandas' category type whose values are numbers."""
    types = rows.dtypes.items() if is_frame(rows) else ()
    return [str(name) for name, kind in types if kind == "category" and kind.categories.dtype.kind in "iuf"]


def seconds_of(date: Any) -> float:
    try:
        return float(pandas.Timestamp(date).timestamp())
    except (ValueError, TypeError) as error:
        raise InvRatError(f"{str(date)[:60]!r} is not a date. Write it as 2024-03-31, or leave it empty.") from error


def date_at(seconds: float) -> str:
    return str(pandas.Timestamp(round(seconds), unit="s"))


def with_frame_types(columns: list[dict[str, Any]], rows: Any) -> list[dict[str, Any]]:
    """Return the columns, each with a note under `given` of how the user's rows held it."""
    if isinstance(rows, np.ndarray) and not rows.dtype.names:
        return [column | {"given": {"dtype": str(rows.dtype), "in_matrix": True}} for column in columns]
    frame = rows if is_frame(rows) else pandas.DataFrame(list(named_rows(rows)))
    names = {str(name): name for name in frame.columns}
    return [column | {"given": _type_of(frame[names[column["name"]]], column)} for column in columns]


def _stand_in(value: Any) -> str:
    """Name a rare category by a checksum, which keeps its place among the others and is too short to spell it."""
    return f"rare {zlib.crc32(str(value).encode()) % 2**16:04x}"


def _type_of(cells: Any, column: Mapping[str, Any]) -> dict[str, Any]:
    note: dict[str, Any] = {"dtype": str(cells.dtype)}
    if isinstance(cells.name, int | np.integer):
        note["name"] = int(cells.name)
    if cells.dtype == "category":
        values = [
            value if isinstance(value, str | int | float) else str(value) for value in cells.cat.categories.tolist()
        ]
        if not cells.cat.ordered:  # an order is a scale that the user has declared
            shared = set(map(str, column.get("categories", ())))
            values = [value if str(value) in shared else _stand_in(value) for value in values]
        note |= {"categories": values, "ordered": bool(cells.cat.ordered)}
    elif cells.dtype == object:
        note["gap"] = next((str(cell) for cell in cells[cells.isna()]), "None")
        note["days"] = any(type(cell) is datetime.date for cell in cells.dropna()[:1])
    return note


def frame_of(columns: Sequence[Mapping[str, Any]], cells: Sequence[Sequence[Any]]) -> Any:
    """Build a DataFrame from each column's cells, with None for a missing one."""
    notes = [column.get("given", {}) for column in columns]
    if notes[0].get("in_matrix"):
        matrix = np.array([[math.nan if cell is None else cell for cell in column] for column in cells], object).T
        return matrix.astype(
            float if notes[0]["dtype"].startswith(("int", "uint")) and (matrix != matrix).any() else notes[0]["dtype"]
        )
    return pandas.DataFrame(
        {
            note.get("name", column["name"]): _series(column, note, contents)
            for column, note, contents in zip(columns, notes, cells, strict=True)
        }
    )


def _series(column: Mapping[str, Any], note: Mapping[str, Any], cells: Sequence[Any]) -> Any:
    if "categories" in note:
        rare = {_stand_in(cell): cell for cell in set(cells) - {None, *note["categories"]}}
        names = [rare.pop(name, name) for name in note["categories"]]
        names = [
            f"{name} {at}" if is_twin else name
            for at, (name, is_twin) in enumerate(zip(names, pandas.Index(names).duplicated(), strict=True))
        ]
        return pandas.Series(cells, dtype=pandas.CategoricalDtype(names, note["ordered"]))
    if column.get("is_date"):
        dates = pandas.to_datetime(pandas.Series(cells, dtype=object), utc=True, format="ISO8601")
        zone = getattr(pandas.api.types.pandas_dtype(note["dtype"]), "tz", None)
        cells = [None if date is pandas.NaT else date for date in dates.dt.tz_convert(zone)]
        if note.get("days"):
            cells = [None if date is None else date.date() for date in cells]
    if "gap" in note:
        gap = {"nan": math.nan, "<NA>": pandas.NA, "NaT": pandas.NaT}.get(note["gap"])
        return pandas.Series([gap if cell is None else cell for cell in cells], dtype=object)
    if note and not (None in cells and note["dtype"] == "bool"):
        with suppress(ValueError, TypeError, OverflowError):  # such as a gap among NumPy's integers
            return pandas.Series(cells, dtype=note["dtype"])
    return pandas.Series(cells, dtype=None if "categories" in column else float)
