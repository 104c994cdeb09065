"""Split rows: as their column `split` says, or by holding some out for validation."""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas
from datasets import Dataset

from ..errors import InvRatError
from ..model.inputs.plain_text import copy_key
from .cells import categories
from .columns import ENV, IMAGE, LABEL, RECORD, TABLE, find_column, input_column, name_key
from .spooling import subset, values

logger = logging.getLogger(__name__)


Split = TypeVar("Split")

COUNTED_ROWS = 2000
CHANCE_TWINS = 0.02
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development", "eval"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def text_keys(texts: Iterable[object]) -> np.ndarray:
    """Return a number per text, the same for texts that differ only in case and spacing."""
    return _hashes(copy_key(text).encode() for text in texts)


def input_keys(rows: Dataset) -> np.ndarray:
    """Return a number per standard row, the same for copies of a text, a table's row or an image's file."""
    column = input_column(rows.column_names)
    cells = values(rows, column)
    return _hashes(map(_image_bytes, cells)) if column == IMAGE else text_keys(cells)


def row_keys(rows: Dataset) -> np.ndarray:
    """Return `input_keys` that also count a text's pair, and the columns beside it."""
    return text_keys(values(rows, RECORD)) if RECORD in rows.column_names else input_keys(rows)


def _image_bytes(cell: dict[str, Any]) -> bytes:
    try:
        return cell["bytes"] or Path(cell["path"]).read_bytes()
    except OSError:  # whatever opens the image names the fault
        return str(cell["path"]).encode()


def _hashes(contents: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(content, digest_size=8).digest() for content in contents), np.int64)


def equal_by_chance(rows: Dataset) -> bool:
    """Whether a table's columns have so few values that equal rows are different cases, and not copies.

    It asks how many twins a row would have if the columns were independent.
    """
    if TABLE not in rows.column_names or len(rows) < 2:
        return False
    cells = pandas.DataFrame(islice(values(rows, TABLE), COUNTED_ROWS)).astype(str)
    counts = (cells[name].value_counts(dropna=False) for name in cells)
    agreeing = [(count * (count - 1.0)).sum() / (len(cells) * (len(cells) - 1)) for count in counts]
    return bool(np.prod(agreeing) * len(rows) > CHANCE_TWINS)


def hold_out(
    rows: Dataset, share: float, seed: int, group_column: str | None = None, classes: Sequence[str] | None = None
) -> tuple[Dataset, Dataset | None]:
    """Split standard rows into training and validation, which is None if there is nothing to hold out.

    Each row's label decides its stratum, unless `classes` stand in for those.
    """
    if not share:
        return rows, None
    environments = values(rows, ENV) if ENV in rows.column_names else [None] * len(rows)
    strata = numbered(zip(classes or values(rows, LABEL), environments, strict=True))
    groups = None if group_column is None else categories(rows, group_column, "the training data")
    keys = np.arange(len(rows)) if equal_by_chance(rows) else row_keys(rows)
    train, held = choose_held_out(strata, keys, groups, share, seed)
    if not held.any():
        cause = (
            f"Each value of {group_column!r} is all that some label or environment has"
            if groups
            else "There are too few different rows"
        )
        logger.warning(f"{cause}, so none is held out and training runs without validation.")
        return rows, None
    return subset(rows, train), subset(rows, held)


def choose_held_out(
    strata: np.ndarray, keys: np.ndarray, groups: Sequence[str | None] | None, share: float | np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows train and which are held out: near `share` of each stratum, never all of one.

    Rows of one text stay on one side, and so do those of one group. A row with no group is a group of its own.
    """
    owners = keys if groups is None else numbered(group or key for group, key in zip(groups, keys, strict=True))
    _, owners, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    by_owner, starts = strata[owners.argsort()].tolist(), sizes.cumsum() - sizes
    left = np.bincount(strata).tolist()
    wanted = (share * np.bincount(strata)).tolist()
    taken = np.zeros(len(sizes), dtype=bool)
    spare = None  # the smallest group that could be held out, for when all are too large
    for owner in np.random.default_rng(seed).permutation(len(sizes)):
        owned = Counter(by_owner[starts[owner] : starts[owner] + sizes[owner]]).items()
        if any(count >= left[stratum] for stratum, count in owned):
            continue
        spare = owner if spare is None or sizes[owner] < sizes[spare] else spare
        if sum(abs(wanted[stratum] - count) - abs(wanted[stratum]) for stratum, count in owned) < 0:
            taken[owner] = True
            for stratum, count in owned:
                left[stratum] -= count
                wanted[stratum] -= count
    if groups is not None and spare is not None and not taken.any():
        taken[spare] = True

    train = ~taken[owners]
    held = ~train & ~np.isin(keys, keys[train])
    if not held.any():
        return np.ones_like(train), held
    logger.info(f"Holding out {held.sum()} of the {len(held)} training rows.")
    if echoes := (~train & ~held).sum():
        logger.warning(f"{echoes} more rows of the held-out groups repeat a training text, and are not used.")
    return train, held


def numbered(names: Iterable[object]) -> np.ndarray:
    """Give equal things equal numbers, from 0 in the order in which they come."""
    return pandas.factorize(np.fromiter(names, object), use_na_sentinel=False)[0]


def split_of(cell: object) -> str | None:
    return SPLITS.get(name_key(str(cell)))


def with_standard_names(splits: Mapping[str, Split]) -> dict[str, Split]:
    """Rename splits such as dev and Training, unless another has that standard name already."""
    renamed: dict[str, Split] = {}
    for name, split in splits.items():
        standard = split_of(name)
        if standard is None or standard in splits or standard in renamed:
            standard = name
        renamed[standard] = split
    return renamed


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
