"""Find the pairs of columns that say more together than apart, by a score test on a fit's errors."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import softmax
from scipy.stats import chi2

from ..data.spooling import sample_mask
from .bins import GROUPS, Binned

MAX_PAIRS, MAX_ROWS, MAX_CLASSES = 10, 30_000, 4
LEVEL = 0.05  # for all pairs together
PAYS = 0.0005  # nats per row


def paying_pairs(columns: Sequence[Binned], labels: np.ndarray, logits: np.ndarray) -> list[tuple[int, int]]:
    """The best first."""
    rows = np.flatnonzero(sample_mask(len(labels), MAX_ROWS))
    holds = np.hstack([np.eye(GROUPS, dtype=np.float32)[column.coarse[rows]] for column in columns])
    probabilities, labels = softmax(logits[rows], 1).astype(np.float32), labels[rows]
    # Of two classes, the second says what the first does.
    classes = np.argsort(-np.bincount(labels), kind="stable")[: min(logits.shape[1] - 1, MAX_CLASSES)]

    def by_cell(values: np.ndarray) -> np.ndarray:
        """(columns, columns, groups, groups): their sums."""
        return ((holds.T * values) @ holds).reshape(len(columns), GROUPS, len(columns), GROUPS).swapaxes(1, 2)

    statistic = freedom = np.zeros((len(columns), len(columns)))
    for number in classes:
        chances = probabilities[:, number]
        errors, variances = by_cell((labels == number) - chances), by_cell(chances * (1 - chances))
        # The 1 keeps cells with hardly a row from counting, on both sides.
        statistic = statistic + (errors**2 / (variances + 1)).sum((2, 3))
        freedom = freedom + (variances / (variances + 1)).sum((2, 3))
    pairs, gains = list(combinations(range(len(columns)), 2)), (statistic - freedom) / 2 / len(rows)
    is_clear = (chi2.sf(statistic, freedom.clip(1)) * len(pairs) < LEVEL) & (gains > PAYS)
    return sorted((pair for pair in pairs if is_clear[pair]), key=lambda pair: -gains[pair])[:MAX_PAIRS]
