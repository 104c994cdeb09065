"""Balanced accuracy, or a gain in it, with the margin of its 95% interval."""

from typing import NamedTuple

import numpy as np
import pandas

from .answer_checks import Z


class Estimate(NamedTuple):
    value: float
    margin: float

    @property
    def is_above_zero(self) -> bool:
        return self.value > self.margin


def balanced_mean(hits: np.ndarray, classes: np.ndarray) -> Estimate:
    """Average within each class, and then over the classes.

    Args:
        hits: (rows,) or (rows, questions); 1 for a right answer, or the difference between two models' hits.
        classes: The true ones, in the same shape.
    """
    hits, classes = (np.reshape(own, (len(own), -1)).T for own in (hits.astype(float), classes))
    value, influences, least = 0.0, np.zeros(hits.shape[1]), 0.0
    for own, truth in zip(hits, classes, strict=True):
        groups = pandas.Series(own).groupby(truth)
        sizes = groups.transform("size").to_numpy()
        weights = 1 / (sizes * groups.ngroups * len(hits))
        value += weights @ own
        # A class of one row, or a model without a mistake, would show no spread. So each is given one more row.
        influences += weights * (own - (groups.transform("sum").to_numpy() + own.mean()) / (sizes + 1))
        least += np.square(weights).mean()
    return Estimate(float(value), float(Z * np.sqrt(influences @ influences + least)))


def mean_of(estimates: list[Estimate]) -> Estimate:
    """Average estimates that come from different rows."""
    values, margins = np.array(estimates).T
    return Estimate(float(values.mean()), float(np.linalg.norm(margins) / len(margins)))
