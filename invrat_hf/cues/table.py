"""Which rows hold which cues, and tests of how those go with the labels.

Counts are (cues, environments, classes), and `totals` (environments, classes).
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, gammaln, xlogy
from sklearn.feature_extraction.text import CountVectorizer

TOGETHER = 0.75  # of the rows of either cue
CELLS_AT_ONCE = 2_000_000
FITTING_ROUNDS = 60
LEVEL = 0.05
FAMILY_LEVEL = 1e-5
CROWD = 30
STANDING_OUT = 10
MOST_RAISED = 3


@dataclass(frozen=True)
class CueTable:
    cues: Sequence[Any]  # words, phrases, token ids or cells
    holds: sparse.csc_array  # (rows, cues); bool

    @classmethod
    def of(cls, cues_per_row: Iterable[Iterable[Hashable]], min_rows: int = 1) -> Self:
        """The cues that at least `min_rows` rows hold, in their sorted order."""
        rows = iter(cues_per_row)
        leading: list[list[Hashable]] = []
        while not any(leading[-1:]):  # scikit-learn refuses rows that are all empty
            if (row := next(rows, None)) is None:
                return cls([], sparse.csc_array((len(leading), 0), dtype=bool))
            leading.append(list(row))
        counter = CountVectorizer(analyzer=iter, binary=True, dtype=np.int32)
        holds = sparse.csc_array(counter.fit_transform(chain(leading, rows)), dtype=bool)
        table = cls(sorted(counter.vocabulary_), holds)
        return table.take(np.flatnonzero(table.sizes >= min_rows))

    @cached_property
    def sizes(self) -> np.ndarray:
        """(cues,): how many rows hold each."""
        return np.diff(self.holds.indptr)

    def rows_with(self, place: int) -> np.ndarray:
        return self.holds.indices[self.holds.indptr[place] : self.holds.indptr[place + 1]]

    def companions(self, place: int) -> np.ndarray:
        """Return the cues that are in nearly the same rows, as a template's are; this one among them."""
        shared = self.holds.T @ np.bincount(self.rows_with(place), minlength=self.holds.shape[0])
        # Any two very common cues share most of their rows, so they must also be missing from the same ones.
        missing = self.holds.shape[0] - self.sizes
        neither = missing[place] - (self.sizes - shared)
        is_with = shared >= TOGETHER * np.maximum(self.sizes, self.sizes[place])
        return np.flatnonzero(is_with & (neither >= TOGETHER * np.maximum(missing, missing[place])))

    def take(self, places: np.ndarray) -> Self:
        return type(self)([self.cues[place] for place in places], self.holds[:, places])

    def commonest(self, count: int) -> Self:
        return self.take(np.argsort(-self.sizes, kind="stable")[:count])

    def counts(self, labels: np.ndarray, environments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count the rows with each cue, (cues, environments, classes), and all rows, (environments, classes)."""
        shape = (environments.max() + 1, labels.max() + 1)
        cells = np.ravel_multi_index((environments, labels), shape)
        members = sparse.csr_array(
            (np.ones(len(cells), np.int32), (np.arange(len(cells)), cells)), (len(cells), np.prod(shape))
        )
        return (self.holds.T @ members).toarray().reshape(-1, *shape), members.sum(0).reshape(shape)


def neg_log_p(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return each cue's -log p that its odds ratios with the labels are the same in every environment.

    With one environment, that it has no link to the labels. Environments may differ in their mix of labels and in
    how common a cue is, and neither counts.
    """
    parts = np.array_split(counts, counts.size // CELLS_AT_ONCE + 1)
    return np.concatenate([_neg_log_p(np.stack([part, totals - part], axis=1).astype(float)) for part in parts])


def outliers(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The few cues that predict the labels, and do so differently in different environments, clearest first.

    Where environments differ throughout, as domains do, many cues would pass the test, the right ones among them.
    A cue must then stand far out from the crowd.
    """
    if len(counts) == 0:
        return np.empty(0, int)
    scores, bar = neg_log_p(counts, totals), np.log(len(counts) / LEVEL)
    predictive = neg_log_p(counts.sum(1, keepdims=True), totals.sum(0, keepdims=True)) > bar
    bar *= min(len(totals) - 1, MOST_RAISED)  # over many environments, even "not" gathers small differences
    order = np.argsort(-scores, kind="stable")
    if len(order) > CROWD and (crowd := scores[order[CROWD]]) > np.log(10 * len(order) / CROWD):
        bar = max(bar, STANDING_OUT * crowd)  # ten times as many cues reach `crowd` as chance would have it
    return order[(predictive & (scores > bar))[order]]


def families(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The cues that lean to one class, if their link to it differs between environments when they are counted as one.

    Each may be too rare for a test of its own. It is for cues of which a row seldom holds two, such as whole phrases.
    """
    if len(counts) == 0:
        return np.empty(0, int)
    pooled = counts.sum(1, keepdims=True)
    predictive = neg_log_p(pooled, totals.sum(0, keepdims=True)) > np.log(len(counts) / LEVEL)
    leaning = np.where(predictive, (pooled[:, 0] / totals.sum(0).clip(1)).argmax(1), -1)
    together = np.stack([counts[leaning == label].sum(0) for label in range(totals.shape[1])])
    is_unstable = neg_log_p(np.minimum(together, totals), totals) > -np.log(FAMILY_LEVEL) * (len(totals) - 1)
    return np.flatnonzero(predictive & is_unstable[leaning])


def _neg_log_p(seen: np.ndarray) -> np.ndarray:
    """Test a chunk of cues. `seen` is (cues, with or without the cue, environments, classes)."""
    several = seen.shape[2] > 1
    expected = np.ones_like(seen)
    # Iterative proportional fitting, to the margins that the hypothesis leaves free.
    margins = {axis: seen.sum(axis, keepdims=True) for axis in ((1, 2, 3) if several else (1, 3))}
    moving = np.arange(len(seen))
    for _ in range(FITTING_ROUNDS):
        fitted = expected[moving]
        for axis, margin in margins.items():
            fitted *= margin[moving] / fitted.sum(axis, keepdims=True).clip(1e-300)
        changed = np.abs(fitted - expected[moving]).max((1, 2, 3), initial=0) > 1e-3
        expected[moving], moving = fitted, moving[changed]

    # On small counts each statistic overstates the evidence, and in different tables: trust the lower.
    expected = expected.clip(1e-300)
    likelihood_ratio = 2 * xlogy(seen, seen / expected).sum((1, 2, 3))
    pearson = ((seen - expected) ** 2 / expected).sum((1, 2, 3))
    statistic = np.minimum(likelihood_ratio, pearson).clip(0)
    environments = (seen.sum(3) > 0).all(1).sum(1) - 1 if several else 1
    freedom = np.maximum(environments * (seen.shape[3] - 1), 1)
    p_values = chdtrc(freedom, statistic)
    # Where p underflows, the first term of the tail's expansion keeps the order.
    far_tail = statistic / 2 - xlogy(freedom / 2 - 1, statistic.clip(1) / 2) + gammaln(freedom / 2)
    return np.where(p_values > 1e-300, -np.log(p_values.clip(1e-300)), far_tail)


def told_alone(groups: np.ndarray, labels: np.ndarray) -> float:
    """The balanced accuracy of answering each half of the rows by the class that its group favours in the other."""
    halves = np.zeros((2, groups.max() + 1, labels.max() + 1), int)
    np.add.at(halves, (np.random.default_rng(0).permutation(len(labels)) % 2, groups, labels), 1)
    totals = halves.sum((0, 1)).clip(1)
    answers = (halves[::-1] / totals).argmax(2)[..., None] == np.arange(len(totals))
    return float(((halves * answers).sum((0, 1)) / totals).mean())
