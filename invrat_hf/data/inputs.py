"""Take the texts, a table's features or the images out of a user's rows."""

import io
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path

import pyarrow as pa
from PIL import Image

from ..errors import InvRatError
from ..image_files import open_image
from .cells import texts
from .columns import IMAGE, TABLE, TEXT, Columns, find_column, require_column, text_column


def read_inputs(table: pa.Table, columns: Columns, source: str) -> tuple[str, pa.Array]:
    """The standard column's name, and its cells."""
    return READERS[columns.kind](table, columns, source)


def _texts(table: pa.Table, columns: Columns, source: str) -> tuple[str, pa.Array]:
    names = table.column_names
    if find_column(names, columns.text) is not None or "input_ids" not in names:
        return TEXT, texts(table, text_column(names, columns.text, source), source)
    ids = table["input_ids"].to_pylist()
    if "attention_mask" in names:
        ids = [list(compress(row, mask)) for row, mask in zip(ids, table["attention_mask"].to_pylist(), strict=True)]
    return "input_ids", pa.array(ids, pa.list_(pa.int32()))


def _features(table: pa.Table, columns: Columns, source: str) -> tuple[str, pa.Array]:
    found = {name: find_column(table.column_names, name) for name in columns.features}
    if missing := [name for name, own in found.items() if own is None]:
        raise InvRatError(
            f"The model reads the columns {missing[:10]}, which {source} lacks. Add them, with empty cells where a "
            "value is unknown, or train with --ignore_columns."
        )
    return TABLE, pa.StructArray.from_arrays([table[own].combine_chunks() for own in found.values()], list(found))


def _images(table: pa.Table, columns: Columns, source: str) -> tuple[str, pa.Array]:
    """Each as a path or as a file's bytes, in the form that `datasets` has."""
    column = require_column(table.column_names, columns.image, "image_column", source)
    cells = table[column].to_pylist()
    if any(cell is None or cell in ("", b"") for cell in cells):
        raise InvRatError(f"Some rows of {source} have no image in column {column!r}. Fill them in, or remove them.")
    return IMAGE, pa.array(map(_image_cell, cells), pa.struct({"bytes": pa.binary(), "path": pa.string()}))


def _image_cell(cell: object) -> object:
    if isinstance(cell, dict):
        return cell
    if isinstance(cell, str):
        return {"path": cell}
    return {"bytes": cell if isinstance(cell, bytes) else png(open_image(cell))}


def png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def with_paths_from(folder: Path, table: pa.Table, image_columns: Sequence[str]) -> pa.Table:
    """A file names its images from its own folder, or else from the current one."""
    for name in {find_column(table.column_names, own) for own in image_columns} - {None}:
        if table[name].type in (pa.string(), pa.large_string()):
            cells = [(cell or "").strip() for cell in table[name].to_pylist()]
            paths = [str(folder / own) if own and _is_file(folder / own) else own for own in cells]
            table = table.set_column(table.column_names.index(name), name, pa.array(paths, pa.string()))
    return table


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # too long for a name
        return False


READERS: dict[str, Callable[[pa.Table, Columns, str], tuple[str, pa.Array]]] = {
    TEXT: _texts,
    TABLE: _features,
    IMAGE: _images,
}
