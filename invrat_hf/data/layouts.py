"""How each kind of input lies in a user's rows, and in standard ones."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset
from PIL import Image

from ..errors import InvRatError
from ..model.inputs.image_files import open_image
from ..model.inputs.kinds import (
    ADDITIVE_TABLES,
    FROZEN_TEXTS,
    IMAGES,
    PAIRS,
    PHOTOGRAPHS,
    RECORDS,
    TABLES,
    TEXT_PAIR,
    TEXTS,
)
from ..model.inputs.plain_text import joined
from .cells import texts, texts_of, with_column
from .columns import GROUP, IMAGE, RECORD, TABLE, TEXT, Columns, find_column, require_column, text_column
from .spans import with_checked_spans
from .splits import text_keys
from .spooling import values


@dataclass
class Layout(ABC):
    """Takes one kind of input out of rows. Methods take the user's `rows`, or `standard` ones."""

    columns: Columns

    @abstractmethod
    def read(self, table: pa.Table, source: str) -> tuple[str, pa.Array]:
        """Return the name of the standard column that holds what a model is given, and its cells."""

    @abstractmethod
    def start_arguments(self, standard: Dataset) -> dict[str, Any]:
        """Return the arguments of `from_encoder` that shape a model to these training rows."""

    def standard_inputs(self, table: pa.Table, source: str) -> dict[str, pa.Array]:
        """Return all the standard columns of the input."""
        name, cells = self.read(table, source)
        return {name: cells}

    def checked(self, standard: Dataset) -> Dataset:
        """Check any marks against the inputs."""
        return standard

    def require_inputs(self, standard: Dataset, source: str) -> None:  # noqa: B027
        """Refuse training rows whose inputs are all empty."""

    def text_columns(self) -> list[str]:
        """Name the texts from which a rationale is picked, the main one first."""
        return []

    def question_columns(self) -> list[str]:
        """Name what is asked about those texts."""
        return []

    def with_all_wording(self, rows: Dataset) -> Dataset:
        """Put into the text's column all in which a suspected wording is sought."""
        return rows

    def wordings(self, standard: Dataset) -> Iterable[str]:
        """Give all of each row that a ban deletes from."""
        return values(standard, TEXT)

    def copy_keys(self, rows: Dataset) -> np.ndarray:
        """Number the rows so that only the copies of a text share a number."""
        return np.arange(len(rows))

    def with_own_groups(self, rows: Dataset) -> tuple[Dataset, str | None]:
        """Add and name a column whose rows are held out together, if this kind of input needs one."""
        return rows, None


class TextLayout(Layout):
    """One text, or its token ids."""

    def read(self, table: pa.Table, source: str) -> tuple[str, pa.Array]:
        names = table.column_names
        if find_column(names, self.columns.text) is not None or "input_ids" not in names:
            return TEXT, texts(table, text_column(names, self.columns.text, source), source)
        ids = table["input_ids"].to_pylist()
        if "attention_mask" in names:
            masks = table["attention_mask"].to_pylist()
            ids = [list(compress(row, mask)) for row, mask in zip(ids, masks, strict=True)]
        return "input_ids", pa.array(ids, pa.list_(pa.int32()))

    def start_arguments(self, standard: Dataset) -> dict[str, Any]:
        return {"texts": values(standard, TEXT)}

    def checked(self, standard: Dataset) -> Dataset:
        return with_checked_spans(standard)

    def require_inputs(self, standard: Dataset, source: str) -> None:
        if not (TEXT in standard.column_names and any(map(str.strip, values(standard, TEXT)))):
            raise InvRatError(f"Column {self.columns.text!r} of {source} holds no text. Check `text_column`.")

    def text_columns(self) -> list[str]:
        return [self.columns.text]

    def copy_keys(self, rows: Dataset) -> np.ndarray:
        return text_keys(texts_of(rows, self.columns.text))


class RecordLayout(TextLayout):
    """A text with further texts or features beside it. The standard `text` is all its texts, joined."""

    def read(self, table: pa.Table, source: str) -> tuple[str, pa.Array]:
        columns = self.columns
        main = require_column(table.column_names, columns.text, "text_column", source)
        cells = {columns.texts[0]: texts(table, main, source)}
        if others := [*columns.texts[1:], *columns.features]:
            _, beside = TableLayout(replace(columns, features=others)).read(table, source)
            found = pa.Table.from_struct_array(beside)
            cells |= {name: texts(found, name, source) if name in columns.texts else found[name] for name in others}
        return RECORD, _as_struct(cells)

    def standard_inputs(self, table: pa.Table, source: str) -> dict[str, pa.Array]:
        name, cells = self.read(table, source)
        rows = zip(*(cells.field(text).to_pylist() for text in self.columns.texts), strict=True)
        return {TEXT: pa.array([joined(own)[0] for own in rows], pa.string()), name: cells}

    def start_arguments(self, standard: Dataset) -> dict[str, Any]:
        rows = values(standard, RECORD) if self.columns.features else None
        return super().start_arguments(standard) | {"text_columns": list(self.columns.texts), "rows": rows}

    def text_columns(self) -> list[str]:
        return [self.columns.text, *self.columns.texts[1:]]


class PairLayout(TextLayout):
    """A text and a claim or question about it. The standard `text` is the first."""

    def read(self, table: pa.Table, source: str) -> tuple[str, pa.Array]:
        names = {
            role: require_column(table.column_names, self.columns.names[role], f"{role}_column", source)
            for role in (TEXT, TEXT_PAIR)
        }
        return RECORD, _as_struct({role: texts(table, name, source) for role, name in names.items()})

    def standard_inputs(self, table: pa.Table, source: str) -> dict[str, pa.Array]:
        name, cells = self.read(table, source)
        return {TEXT: cells.field(TEXT), name: cells}

    def start_arguments(self, standard: Dataset) -> dict[str, Any]:
        return super().start_arguments(standard) | {"reads_pairs": True}

    def question_columns(self) -> list[str]:
        return [self.columns.text_pair]

    def with_all_wording(self, rows: Dataset) -> Dataset:
        sides = zip(texts_of(rows, self.columns.text), texts_of(rows, self.columns.text_pair), strict=True)
        return with_column(rows, str(find_column(rows.column_names, self.columns.text)), list(map("\n".join, sides)))

    def wordings(self, standard: Dataset) -> Iterable[str]:
        return ("\n".join(pair.values()) for pair in values(standard, RECORD))

    def with_own_groups(self, rows: Dataset) -> tuple[Dataset, str | None]:
        # Or a text would be scored on one aspect, and learned on another.
        return with_column(rows, GROUP, list(map(str, self.copy_keys(rows)))), GROUP


class TableLayout(Layout):
    """Named features."""

    def read(self, table: pa.Table, source: str) -> tuple[str, pa.Array]:
        names = table.column_names
        exact = set(names)
        found = {name: name if name in exact else find_column(names, name) for name in self.columns.features}
        if missing := [name for name, column in found.items() if column is None]:
            raise InvRatError(
                f"The model reads the columns {missing[:10]}, which {source} lacks. Add them, with empty cells where a "
                "value is unknown, or train without them."
            )
        cells = [table[column].combine_chunks() for column in found.values()]
        return TABLE, pa.StructArray.from_arrays(cells, list(found))

    def start_arguments(self, standard: Dataset) -> dict[str, Any]:
        return {"rows": values(standard, TABLE)}


class ImageLayout(Layout):
    """An image, as a path or as a file's bytes, in the form that `datasets` has."""

    def read(self, table: pa.Table, source: str) -> tuple[str, pa.Array]:
        column = require_column(table.column_names, self.columns.image, "image_column", source)
        cells = table[column].to_pylist()
        if any(cell is None or cell in ("", b"") for cell in cells):
            raise InvRatError(
                f"Some rows of {source} have no image in column {column!r}. Fill them in, or remove them."
            )
        return IMAGE, pa.array(map(_image_cell, cells), pa.struct({"bytes": pa.binary(), "path": pa.string()}))

    def start_arguments(self, standard: Dataset) -> dict[str, Any]:
        return {"images": values(standard, IMAGE)}


LAYOUTS: dict[str, type[Layout]] = {
    TEXTS.variant: TextLayout,
    FROZEN_TEXTS.variant: TextLayout,
    RECORDS.variant: RecordLayout,
    PAIRS.variant: PairLayout,
    TABLES.variant: TableLayout,
    ADDITIVE_TABLES.variant: TableLayout,
    IMAGES.variant: ImageLayout,
    PHOTOGRAPHS.variant: ImageLayout,
}


def layout_of(columns: Columns) -> Layout:
    """Return the layout of the kind of input that these columns hold."""
    return LAYOUTS[columns.kind.variant](columns)


def _as_struct(cells: dict[str, Any]) -> pa.Array:
    return pa.table(cells).combine_chunks().to_struct_array().combine_chunks()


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
