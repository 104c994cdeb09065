"""Pool units' votes by a soft maximum, and find out whether the rows call for one."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .calibration import calibrated_losses
from .constants import CLEARLY_BETTER, MAX_POOLING_CLASSES, MIN_UNITS_PER_TEXT
from .data import UnitData


@dataclass(frozen=True)
class Maximum:
    """The rule that one unit can be enough for the `detected` class."""

    detected: int
    sharpness: float
    background: UnitData | None = None  # units that are not enough for it, whatever the rows are about

    def leads(self, votes: np.ndarray) -> np.ndarray:
        """Return how far each of the (units, classes) votes puts the detected class above the others' mean."""
        return votes[:, self.detected] - np.delete(votes, self.detected, 1).mean(1)

    def pooling(self, data: UnitData, votes: np.ndarray) -> sparse.csr_array:
        """Return the (rows, units) softmax weights of these (units, classes) votes."""
        leads = self.leads(votes)
        highest = np.full(len(data.rows), -np.inf)
        np.maximum.at(highest, data.row, leads)
        odds = np.exp(self.sharpness * (leads - highest[data.row]))
        return data.by_row(odds / np.bincount(data.row, odds)[data.row])


def better_maximum(data: UnitData, votes: np.ndarray, sharpness: float) -> Maximum | None:
    """Return the maximum that predicts the rows clearly better than the sum, if one does.

    Args:
        votes: (units, classes); from fits that have not seen the rows.
    """
    rows = data.rows
    if rows.classes > MAX_POOLING_CLASSES or data.units_per_row.mean() < MIN_UNITS_PER_TEXT:
        return None
    summed = calibrated_losses(data.summing @ votes, rows)
    best, best_lead = None, CLEARLY_BETTER
    candidates = [1] if rows.needs_intercept else range(rows.classes)  # of a label, only its presence is a flag
    for detected in candidates:
        maximum = Maximum(detected, sharpness)
        gains = summed - calibrated_losses(maximum.pooling(data, votes) @ votes, rows)
        lead = gains.mean() / (gains.std() + 1e-12) * len(gains) ** 0.5
        if lead > best_lead:
            best, best_lead = maximum, lead
    return best
