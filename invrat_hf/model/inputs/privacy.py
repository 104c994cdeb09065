"""The one rule for what a model may store of its training rows: only values that several rows share.

It holds for words, pieces of words, pairs of tokens, categories, and the ranges into which numbers are cut.
"""

import math
from typing import Any

import numpy as np

MIN_ROWS, MIN_ROWS_WITH_COPIES = 3, 10
FEW_TEXTS = 20  # among so few, what two texts share is common, and a model could learn hardly any word without it
RULE = (
    f"at least {MIN_ROWS} different training rows (2 among {FEW_TEXTS} texts or fewer), or {MIN_ROWS_WITH_COPIES} with "
    "their copies"
)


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
