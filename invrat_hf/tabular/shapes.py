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

from ..model.inputs.table import bin_counts
from ..model.inputs.table_columns import Column

GROUPS = 16  # into which a column's bins fall, where it votes with another; a year's months stay apart
ROUNDS = 5  # of fitting, and then setting the widths
WIDE = 10.0  # the prior of the base, and of a nuisance
INERTIA = 0.3  # a width counts as much as this many weights that confirm it
WIDTH = 0.3  # of a category's prior at first,
CURVE_WIDTHS, STEP_WIDTH = {1: 4.0, 4: 1.0, 16: 0.5}, 0.3  # and times that, of curves with so many pieces and of steps
COMMON = 0.02  # of the rows
UNSURE = 0.7  # a fitted model's curvature, over that of the base rates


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


def binned_columns(bins: np.ndarray, columns: Sequence[Column]) -> list[Binned]:
    """Split (rows, columns) bins into columns."""
    kinds = zip(np.ascontiguousarray(bins.T), bin_counts(columns), columns, strict=True)
    return [Binned(codes, size, "edges" in column) for codes, size, column in kinds]


@dataclass
class Shapes:
    base: np.ndarray  # (classes,)
    votes: list[np.ndarray]  # for each column (bins, classes), with a mean of zero over the rows

    def logits(self, columns: Sequence[Binned]) -> np.ndarray:
        return self.base + sum(votes[column.bins] for votes, column in zip(self.votes, columns, strict=True))


def fit_shapes(columns: Sequence[Binned], labels: np.ndarray, offsets: np.ndarray, row_weights: Any = 1.0) -> Shapes:
    """Fit each column's votes. `offsets`, (rows, classes), are added to the logits in the fit only."""
    classes, rows = offsets.shape[1], np.arange(len(labels))
    shares = (np.bincount(labels, minlength=classes) + 0.5) / (len(labels) + classes / 2)
    contrasts, starts = helmert(classes), np.cumsum([0, *(column.size for column in columns)])
    holds = _one_hot(columns, starts)
    basis, parts, widths = _basis(columns)
    is_free = basis.power(2).T @ np.repeat([column.is_nuisance for column in columns], np.diff(starts)) > 0
    counts = np.concatenate([column.counts for column in columns])
    curvature = UNSURE * (shares * (1 - shares)).sum() / (classes - 1)
    evidence = curvature * np.append(basis.power(2).T @ counts, len(labels))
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

    for _ in range(ROUNDS):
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
    means = sparse.csr_array(np.ones((column.size, 1))) @ sparse.csr_array((shares * (shares > COMMON))[None])
    return sparse.eye_array(column.size) - means
