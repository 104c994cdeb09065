"""Follow a column `split` that says which rows are for training, validation and test."""

import logging
from collections.abc import Collection, Sequence

import numpy as np
from datasets import Dataset

from ..errors import InvRatError
from .cells import categories
from .columns import find_column
from .spelling import name_key
from .spooling import subset

logger = logging.getLogger(__name__)

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development", "eval"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def split_of(cell: object) -> str | None:
    return SPLITS.get(name_key(str(cell)))


def split_column(names: Sequence[str], taken: Collection[str | None]) -> str | None:
    """Return its name, unless the user has given it another role: one of those that are `taken`."""
    column = find_column(names, "split")
    return None if column and any(name and find_column([column], name) for name in taken) else column


def marked_splits(rows: Dataset, source: str, taken: Collection[str | None] = ()) -> dict[str, Dataset]:
    """Return the rows of each split, without the column. It is empty where no such column names any split."""
    if (column := split_column(rows.column_names, taken)) is None or rows.data.schema.field(column).type.num_fields:
        return {}
    cells = categories(rows, column, source, quiet=True)
    splits = {cell: split_of(cell) for cell in set(cells)}
    if not any(splits.values()):
        return {}
    if others := sorted(repr(cell or "") for cell, split in splits.items() if split is None):
        raise InvRatError(
            f"Column {column!r} of {source} names splits, and also has {', '.join(others[:5])}. Mark every row as "
            "train, validation or test, or rename the column."
        )
    names = np.array([splits[cell] for cell in cells])
    return {name: subset(rows, names == name).remove_columns(column) for name in dict.fromkeys(names.tolist())}


def rows_for(wanted: Sequence[str], rows: Dataset, source: str, taken: Collection[str | None] = ()) -> Dataset:
    """Return the first of the `wanted` splits that the rows have, and otherwise all of them."""
    splits = marked_splits(rows, source, taken)
    if (name := next((name for name in wanted if name in splits), None)) is None:
        return rows
    if len(splits) > 1:
        logger.warning(f"Of {source}, only the {len(splits[name]):,} rows whose split is {name} are used.")
    return splits[name]
