"""What the fits are given: arrays with an entry for each row, or for each unit of the rows.

Both kinds are frozen, so `dataclasses.replace` gives the same rows with other folds, weights or features.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas
from scipy import sparse

from .constants import FOLDS, MAX_CLASS_BOOST, MAX_ENVIRONMENT_BOOST, MIN_SOURCES


@dataclass(frozen=True)
class Evening:
    """Which groups of rows get the same weight in the loss."""

    classes: bool = True
    environments: bool = False  # the gap grows with the smaller one's weight; this lets one lambda serve any split
    mixes: bool = False  # every environment gets the same mix of labels

    def weights(self, y: np.ndarray, env: np.ndarray, count: np.ndarray) -> np.ndarray:
        """Weigh rows that each stand for `count` rows. The weights have a mean of 1."""
        weights = count.astype(float)
        if self.mixes:
            table = np.zeros((env.max() + 1, y.max() + 1))
            np.add.at(table, (env, y), weights)
            expected = table.sum(1, keepdims=True) * table.sum(0) / table.sum()
            has_mix = (table > 0).sum(1) > 1
            weights = weights * np.where(has_mix[env], np.minimum(expected[env, y] / table[env, y], MAX_CLASS_BOOST), 1)
        if self.environments:
            weights = _evened(weights, env, MAX_ENVIRONMENT_BOOST)
        if self.classes:
            weights = _evened(weights, y, MAX_CLASS_BOOST)
        return weights / weights.mean()


def _evened(weights: np.ndarray, groups: np.ndarray, most: float) -> np.ndarray:
    totals = np.bincount(groups, weights)
    return weights * np.minimum(totals[totals > 0].mean() / totals[groups], most)


@dataclass(frozen=True)
class RowData:
    """All that is known of some rows, apart from their inputs. Each array is (rows,)."""

    y: np.ndarray  # class numbers; or (rows, labels) flags, until `Target.questions` has split them
    classes: int
    count: np.ndarray  # how many rows each stands for: the user's weight, over its chance of being sampled
    env: np.ndarray
    fold: Any  # None where a fit needs none. A group's rows share one, and so do a text's copies
    evening: Evening = Evening()
    confound: np.ndarray | None = None  # each row's value of a suspect, which the votes must not stand in for
    source: np.ndarray | None = None  # folds that each hold whole environments; see `source_folds`
    needs_intercept: bool = False  # the classes are not fully evened out, so the fit takes their rates as given

    def __len__(self) -> int:
        return len(self.y)

    def take(self, chosen: np.ndarray) -> Self:
        """Return the rows at which `chosen` is true, or those that it numbers."""
        arrays = {name: getattr(self, name) for name in ("y", "count", "env", "fold", "confound", "source")}
        return replace(self, **{name: array[chosen] for name, array in arrays.items() if array is not None})

    @cached_property
    def weight(self) -> np.ndarray:
        """Each row's weight in the loss."""
        return self.evening.weights(self.y, self.env, self.count)

    @cached_property
    def offset(self) -> np.ndarray:
        """The confound's (rows, classes) part in the logits: log P(its value | class, environment), centred."""
        if self.confound is None:
            return np.zeros((len(self), self.classes), np.float32)
        counts = np.zeros((self.env.max() + 1, self.confound.max() + 1, self.classes))
        np.add.at(counts, (self.env, self.confound, self.y), self.count / self.count.mean())
        # One more row of each value, shared among the classes as the environment's rows are.
        counts += (counts.sum(1, keepdims=True) + 1) / (counts.sum((1, 2), keepdims=True) + self.classes)
        logs = np.log(counts / counts.sum(1, keepdims=True))
        return (logs - logs.mean(2, keepdims=True))[self.env, self.confound].astype(np.float32)


@dataclass(frozen=True)
class UnitData:
    """The units of some rows, one after another, with their features."""

    rows: RowData
    row: np.ndarray  # (units,); each one's row, in ascending order
    size: np.ndarray  # (units,); in tokens
    ngrams: Any = None  # (units, ngrams); sparse
    vectors: Any = None  # (units, hidden + 1); centred, of mean square length 1, and a column of ones

    def take(self, chosen: np.ndarray) -> "UnitData":
        """Return the units of the rows at which `chosen` is true."""
        if chosen.all():
            return self
        kept = chosen[self.row]
        ngrams = None if self.ngrams is None else self.ngrams[kept]
        vectors = None if self.vectors is None else self.vectors[kept]
        return UnitData(self.rows.take(chosen), (chosen.cumsum() - 1)[self.row[kept]], self.size[kept], ngrams, vectors)

    @cached_property
    def units_per_row(self) -> np.ndarray:
        return np.bincount(self.row, minlength=len(self.rows))

    def by_row(self, weights: np.ndarray) -> sparse.csr_array:
        """Return the (rows, units) matrix that adds up each row's units with these weights."""
        places = (self.row.astype(np.int32), np.arange(len(self.row), dtype=np.int32))
        return sparse.csr_array((weights.astype(np.float32), places), shape=(len(self.rows), len(self.row)))

    @cached_property
    def summing(self) -> sparse.csr_array:
        """The matrix that sums each row's units, over the root of their number."""
        return self.by_row(self.units_per_row[self.row] ** -0.5)


def row_folds(keys: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Deal the rows into folds, each with its share of every label. The inputs decide, so that no seed changes them.

    A group's rows share a fold, and so do an input's copies. But rows of one input that differ in their labels are no
    copies: they are cases of an input that recurs, and only apart do they show how often it misleads.

    Args:
        keys: (rows,); a hash of each input.
        labels: (rows,); numbers.
        groups: (rows,); numbers. A row with no group has one of its own.
    """
    frame = pandas.DataFrame({"key": keys, "label": labels, "owner": groups})
    by_key = frame.groupby("key")
    are_copies = by_key["label"].transform("nunique") == 1
    frame["owner"] = by_key["owner"].transform("first").where(are_copies, frame["owner"])
    owners = frame.groupby("owner")[["label", "key"]].first().sort_values(["label", "key"], kind="stable")
    return np.asarray(owners.index.get_indexer(frame["owner"]) % FOLDS)


def source_folds(env: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Deal whole environments into a few folds, or return None if there are too few to leave one out.

    Those with the same commonest label go to different folds, so that no fit lacks a label that others could give.
    """
    table = pandas.crosstab(env, labels)
    if len(table) < MIN_SOURCES:
        return None
    order = np.lexsort((-table.sum(axis=1), table.to_numpy().argmax(1)))
    return np.asarray(table.index[order].get_indexer(env) % FOLDS)
