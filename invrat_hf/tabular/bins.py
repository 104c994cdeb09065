"""Rows of a table, each value as the number of its bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..model.inputs.binned_table import bin_counts
from ..model.inputs.table_columns import Column

GROUPS = 16  # into which a column's bins fall, where it votes with another; a year's months stay apart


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
        """Of the ordered bins, from 0 to 1: between their places among the rows and among the bins."""
        counts = self.counts[:-1]
        ranks = (counts.cumsum() - counts / 2) / max(counts.sum(), 1) + np.linspace(0, 1, len(counts))
        return (ranks - ranks[0]) / (ranks[-1] - ranks[0] or 1)

    @cached_property
    def groups(self) -> np.ndarray:
        """For each bin, a number below `GROUPS`. Categories come commonest first, and the rare ones share the last."""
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
    """Of (rows, columns) bins."""
    kinds = zip(np.ascontiguousarray(bins.T), bin_counts(columns), columns, strict=True)
    return [Binned(codes, size, "edges" in column) for codes, size, column in kinds]
