"""Keep each row's cells as its file spells them, in one column that later steps leave alone."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns import FILE, IMAGE, LINE, NUMBER, WRITTEN, spell

FILE_NAME = "file_name"  # as `datasets` has it in a folder's metadata
LONGEST_LIST = 1000  # characters; a longer one holds a vector or pixels, and is only counted


def with_written_cells(table: pa.Table, rows_before: int) -> pa.Table:
    """Add the column `WRITTEN`: each cell as a string, the row's `NUMBER`, and its `LINE` unless it is a file."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    places = {LINE: columns.pop(LINE), NUMBER: np.arange(len(table)) + rows_before + 1}
    if FILE in columns:
        del places[LINE]
        columns.pop(IMAGE, None)  # which is the same name behind this machine's folders
        columns = {FILE_NAME: columns.pop(FILE)} | columns
    written = pa.table({name: _spelled_column(column) for name, column in columns.items()} | places)
    return table.append_column(WRITTEN, written.to_struct_array())


def _spelled_column(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if column.type == pa.string():
        return column.fill_null("")
    if column.type in (pa.float16(), pa.float32()):  # as a Python float, 0.1 would be 0.10000000149011612
        return pa.array(["" if np.isnan(cell) else str(cell) for cell in column.to_numpy()], pa.string())
    return pa.array(map(_spelled_cell, column.to_pylist()), pa.string())


def _spelled_cell(cell: Any) -> str:
    if isinstance(cell, dict) and set(cell) == {"bytes", "path"}:  # a picture, as `datasets` stores it
        cell = cell["path"] or cell["bytes"]
    if isinstance(cell, bytes):
        return f"({len(cell):,} bytes)"
    if isinstance(cell, list | dict):
        text = json.dumps(cell, ensure_ascii=False, default=_spelled_cell)
        return text if len(text) <= LONGEST_LIST else f"({len(cell):,} items)"
    return spell(cell) or ""
