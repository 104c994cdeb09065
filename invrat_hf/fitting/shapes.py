"""Fit each bin's vote by one penalised logistic regression, with SciPy's L-BFGS.

A number's votes are the sum of a line, a coarse curve, a fine one, and a step for each bin. Each such part of each
column has a Gaussian prior of its own, whose width MacKay's rule sets from the rows. So a smooth link stays smooth, a
spike is found, and an idle column falls silent, with no rows held out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from scipy.optimize import minimize

from .constants import (
    COMMON_BIN,
    CURVE_WIDTHS,
    FITTED_CURVATURE,
    GROUPS,
    INERTIA,
    STEP_WIDTH,
    WIDE,
    WIDTH,
    WIDTH_ROUNDS,
)


@dataclass
class Binned:
    """One column. If it is ordered, its last bin is for the missing values and outside that order."""

    bins: np.ndarray  # (rows,)
    size: int
    is_ordered: bool = False
    is_nuisance: bool = False  # it takes all the credit that it can, since its votes are not penalised

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.bins, minlength=self.size)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Rank the ordered bins from 0 to 1, between their places among the rows and among the bins."""
        counts = self.counts[:-1]
        ranks = (counts.cumsum() - counts / 2) / max(counts.sum(), 1) + np.linspace(0, 1, len(counts))
        return (ranks - ranks[0]) / (ranks[-1] - ranks[0] or 1)

    @cached_property
    def groups(self) -> np.ndarray:
        """Give each bin a number below `GROUPS`. Categories come commonest first, and the rare ones share the last."""
        if not self.is_ordered:
            return np.arange(self.size).clip(max=GROUPS - 1)
        if self.size <= GROUPS:
            return np.arange(self.size)
        return np.append((self.ranks * (GROUPS - 1)).astype(int).clip(max=GROUPS - 2), GROUPS - 1)

    @property
    def coarse(self) -> np.ndarray:
        """(rows,)."""
        return self.groups[self.bins]

    def paired_with(self, other: "Binned") -> "Binned":
        return Binned(self.coarse * GROUPS + other.coarse, GROUPS**2)


def binned_columns(bins: np.ndarray, sizes: Sequence[int], are_ordered: Sequence[bool]) -> list[Binned]:
    """Split (rows, columns) bins into columns, given each one's number of bins and whether they have an order."""
    return [Binned(*column) for column in zip(np.ascontiguousarray(bins.T), sizes, are_ordered, strict=True)]


@dataclass
class Shapes:
    base: np.ndarray  # (classes,)
    votes: list[np.ndarray]  # for each column (bins, classes), with a mean of zero over the rows

    def logits(self, columns: Sequence[Binned]) -> np.ndarray:
        return self.base + sum(votes[column.bins] for votes, column in zip(self.votes, columns, strict=True))


def fit_shapes(columns: Sequence[Binned], labels: np.ndarray, offsets: np.ndarray, row_weights: Any = 1.0) -> Shapes:
    """Fit each column's votes.

    Args:
        columns: Each row's bins.
        labels: (rows,) class numbers.
        offsets: (rows, classes); added to the logits in the fit only.
        row_weights: How many independent rows each is worth. The priors' widths depend on their sum.
    """
    classes, rows = offsets.shape[1], np.arange(len(labels))
    row_weights = np.broadcast_to(row_weights, labels.shape)
    shares = (np.bincount(labels, row_weights, classes) + 0.5) / (row_weights.sum() + classes / 2)
    contrasts, starts = helmert(classes), np.cumsum([0, *(column.size for column in columns)])
    holds = _one_hot(columns, starts)
    basis, parts, widths = _basis(columns)
    is_free = basis.power(2).T @ np.repeat([column.is_nuisance for column in columns], np.diff(starts)) > 0
    counts = holds.T @ row_weights
    curvature = FITTED_CURVATURE * (shares * (1 - shares)).sum() / (classes - 1)
    evidence = curvature * np.append(basis.power(2).T @ counts, row_weights.sum())
    fixed = np.ascontiguousarray((offsets + np.log(shares)).T)  # (classes, rows), along which sums are quick
    # The last row of the weights is the base.
    weights = np.zeros((len(evidence), classes - 1))

    def loss(point: np.ndarray, precision: np.ndarray, steps: np.ndarray) -> tuple[float, np.ndarray]:
        weights = point.reshape(len(steps), -1) * steps
        logits = contrasts.T @ (holds @ (basis @ weights[:-1]) + weights[-1]).T + fixed
        logits -= logits.max(0)
        errors = np.exp(logits)
        totals = errors.sum(0)
        misfit = ((np.log(totals) - logits[labels, rows]) * row_weights).sum()
        errors /= totals
        errors[labels, rows] -= 1
        errors = (contrasts @ errors * row_weights).T
        slopes = np.vstack([basis.T @ (holds.T @ errors), errors.sum(0)]) + precision * weights
        return misfit + (precision * weights**2).sum() / 2, (slopes * steps).ravel()

    for _ in range(WIDTH_ROUNDS):
        precision = np.append(np.where(is_free, WIDE, widths[parts]), WIDE) ** -2
        steps = (evidence + precision)[:, None] ** -0.5  # in which every direction is about as steep
        given = (precision[:, None], steps)
        found = minimize(loss, (weights / steps).ravel(), given, "L-BFGS-B", jac=True, options={"ftol": 1e-6})
        weights = found.x.reshape(weights.shape) * steps
        determined = np.bincount(parts, (evidence / (evidence + precision))[:-1]) * (classes - 1)
        widths = np.sqrt(
            (np.bincount(parts, (weights[:-1] ** 2).sum(1)) + INERTIA * widths**2) / (determined + INERTIA)
        )
    votes = np.split(basis @ weights[:-1] @ contrasts, starts[1:-1])
    base = np.log(shares) + weights[-1] @ contrasts
    for shape, column in zip(votes, columns, strict=True):
        mean = column.counts @ shape / len(labels)
        base += mean
        shape -= mean
        shape[-1] *= column.counts[-1] > 0  # a gap or a category that no row had says nothing
    return Shapes(base - base.mean(), votes)


def _one_hot(columns: Sequence[Binned], starts: np.ndarray) -> sparse.csr_array:
    """(rows, bins of all columns)."""
    bins = np.stack([column.bins for column in columns], 1, dtype=np.int32) + starts[:-1].astype(np.int32)
    firsts = np.arange(0, bins.size + 1, len(columns), dtype=np.int32)
    return sparse.csr_array((np.ones(bins.size), bins.ravel(), firsts), (len(bins), starts[-1]))


def _basis(columns: Sequence[Binned]) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """(bins of all columns, weights); the part that each weight is of; and each part's first width."""
    blocks, parts = [], []
    for column in columns:
        curves = {pieces: _curve(column, pieces) for pieces in CURVE_WIDTHS if column.is_ordered}
        blocks.append(sparse.hstack([*map(sparse.csr_array, curves.values()), _steps(column)]))
        parts += [(pieces + 1, CURVE_WIDTHS[pieces]) for pieces in curves]
        parts.append((column.size, STEP_WIDTH if curves else 1.0))
    sizes, widths = zip(*parts, strict=True)
    return sparse.block_diag(blocks, "csr"), np.repeat(np.arange(len(sizes)), sizes), WIDTH * np.array(widths)


def _curve(column: Binned, pieces: int) -> np.ndarray:
    """(bins, pieces + 1): hats over the ranks, centred. A missing value is under none."""
    hats = (1 - abs(column.ranks[:, None] * pieces - np.arange(pieces + 1))).clip(0)
    return np.vstack([hats - column.counts[:-1] @ hats / max(column.counts[:-1].sum(), 1), np.zeros(pieces + 1)])


def _steps(column: Binned) -> sparse.csr_array:
    """(bins, bins). Those of the common bins are centred, or they would stand in for the base."""
    shares = column.counts / column.counts.sum()
    means = sparse.csr_array(np.ones((column.size, 1))) @ sparse.csr_array((shares * (shares > COMMON_BIN))[None])
    return sparse.eye_array(column.size) - means
