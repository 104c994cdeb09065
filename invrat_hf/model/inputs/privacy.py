"""The one rule for what a model may store of its training rows: only values that several rows share.

It holds for words, pieces of words, pairs of tokens, categories, and the ranges into which numbers are cut. Where the
rows have groups, such as authors or patients, it counts those.
"""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

MIN_ROWS = 3
MIN_ROWS_WITH_COPIES = 10
FEW_TEXTS = 20  # among so few, what two texts share is common, and a model could learn hardly any word without it
RULE = (
    f"at least {MIN_ROWS} different training rows or groups (2 among {FEW_TEXTS} texts or fewer), or without groups "
    f"{MIN_ROWS_WITH_COPIES} rows with their copies"
)
Item = TypeVar("Item")
Groups = Iterable[Hashable | None] | None  # each row's, if it has one


@dataclass(slots=True)
class Holders:
    """The rows that hold a value. A row is known by its group if it has one, and else by its contents."""

    ungrouped: int = 0  # rows, with their copies
    different: set[Hashable] = field(default_factory=set)  # only the first few

    def add(self, contents: Hashable, group: Hashable | None = None) -> None:
        """Count one row."""
        if group is None:
            self.ungrouped += 1
        if len(self.different) < MIN_ROWS:
            self.different.add(contents if group is None else group)

    def are_enough(self, texts: float = math.inf) -> bool:
        """Say whether the value may be stored."""
        return bool(is_shared(len(self.different), self.ungrouped, texts))


def are_enough_together(each: Iterable[Holders]) -> bool:
    """Say whether several values may be stored as one, such as a range of numbers."""
    together = Holders()
    for holders in each:
        together.ungrouped += holders.ungrouped
        together.different |= holders.different
        if together.are_enough():
            return True
    return False


def with_groups(items: Iterable[Item], groups: Groups) -> Iterator[tuple[Item, Any]]:
    """Pair each text or row with its group, or with None."""
    return zip(items, repeat(None) if groups is None else groups, strict=False)


def is_shared(different_rows: Any, all_rows: Any, texts: float = math.inf) -> Any:
    """Say whether a value may be stored, from the number of rows that have it, without their copies and with them."""
    return (different_rows >= MIN_ROWS - (texts <= FEW_TEXTS)) | (all_rows >= MIN_ROWS_WITH_COPIES)


def shared_keys(
    keys: np.ndarray, rows: np.ndarray, holders: np.ndarray, are_groups: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys that may be stored, and the number of rows with each.

    Args:
        keys: One entry for each row that has a key.
        rows: That row's number.
        holders: (rows,); numbers that are the same for a text's copies, or for a group's rows.
        are_groups: They are groups, so that no number of one's rows is enough.
    """
    distinct, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    count = holders.max() + 1
    different = np.bincount(np.unique(places * count + holders[rows]) // count, minlength=len(distinct))
    allowed = is_shared(different, 0, count) if are_groups else is_shared(different, counts, len(holders))
    return distinct[allowed], counts[allowed]


def rounded(value: float, size: float, digits: int, direction: Any = round) -> float:
    """Round a number at the place of the last of `size`'s first `digits`, so that it spells out no row's own."""
    if size == 0:
        return value
    places = digits - 1 - math.floor(math.log10(size))
    return float(round(direction(value * 10.0**places) / 10.0**places, places))
