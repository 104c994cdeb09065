"""Pick the rows that are worth labelling, and write them as a file that `adapt` takes once it is filled in."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
from datasets import Dataset

from ..data.cells import has_labels
from ..data.columns import LINE, WRITTEN, Columns, find_column, label_column
from ..data.reading import Source
from ..data.splits import row_keys
from ..errors import InvRatError
from ..model.networks.given import Answer
from ..options import ReadOptions
from .writing import check_output, write_rows

logger = logging.getLogger(__name__)

TO_LABEL = 50


def worth_labelling(answers: Sequence[Answer], rows: Dataset) -> np.ndarray:
    """Return the places of distinct standard rows that are spread evenly over the model's answers and its doubts.

    Adapting has to learn how far each answer can be trusted, and its scores should stand for the whole source.
    """
    distinct = np.flatnonzero(~pandas.Index(row_keys(rows)).duplicated())
    order = np.array(sorted(distinct.tolist(), key=answers.__getitem__))
    count = min(TO_LABEL, len(order))
    return np.sort(order[((np.arange(count) + 0.5) * len(order) / count).astype(int)])


def label_columns(names: Sequence[str], columns: Columns) -> list[str]:
    """List those of the named columns that hold labels: one, or one for each label."""
    whole = label_column(names, columns.label)
    return [whole] if whole else [own for part in columns.label.split(",") if (own := find_column(names, part.strip()))]


def rows_to_label(rows: Dataset, places: np.ndarray, columns: Columns) -> pa.Table:
    """Return these of the user's rows with their own columns, and an empty label."""
    table, labels = rows.with_format("arrow")[places.tolist()], label_columns(rows.column_names, columns)
    table = table.drop([name for name in (LINE, WRITTEN, *labels) if name in table.column_names])
    for name in columns.image_columns:
        column = str(find_column(table.column_names, name))
        cells: list[Any] = [cell.get("path") if isinstance(cell, dict) else cell for cell in table[column].to_pylist()]
        if all(isinstance(cell, str) and Path(cell).is_file() for cell in cells):  # or only the bytes are known
            paths = pa.array(str(Path(cell).absolute()) for cell in cells)
            table = table.set_column(table.column_names.index(column), column, paths)
    for name in labels or columns.label.split(","):
        table = table.append_column(name, pa.nulls(len(table), pa.string()))
    return table


def check_to_label(path: str | None, label: str, data: Iterable[Any], models: Iterable[Any]) -> None:
    """Refuse to write over an input, or over a file in which someone has begun to fill in labels."""
    check_output(path, data, models)
    if path and Path(path).is_file() and Path(path).stat().st_size:
        rows = Source(path, [label], ReadOptions()).dataset()
        if any(has_labels(rows, name) for name in label_columns(rows.column_names, Columns(label=label))):
            raise InvRatError(f"{path} has labels, which would be lost. Choose another name for `to_label`.")


def write_to_label(table: pa.Table, path: str | Path) -> None:
    write_rows(table, Path(path))
    logger.info(f"Wrote {len(table)} rows to {path}. Fill in their labels, and give that file to `adapt()`.")
