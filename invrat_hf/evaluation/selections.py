"""Selections of features or pixels against the true ones, as LEX and INVASE score them."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike


def selection_rates(predictions: Sequence[ArrayLike], references: Sequence[ArrayLike]) -> dict[str, float]:
    """Of 0/1 masks, per input and then averaged: the true positive, false discovery and false positive rates."""
    rates = []
    for predicted, truth in zip(predictions, references, strict=True):
        kept, true = np.asarray(predicted, dtype=bool), np.asarray(truth, dtype=bool)
        hits, misses = (kept & true).sum(), (kept & ~true).sum()
        rates.append((hits / max(true.sum(), 1), misses / max(kept.sum(), 1), misses / max((~true).sum(), 1)))
    return dict(zip(("tpr", "fdr", "fpr"), map(fmean, zip(*rates, strict=True)), strict=True))
