"""Which rows hold which cues. Whatever counts cues, counts them here."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

TOGETHER = 0.75  # of the rows of either cue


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
        return np.flatnonzero(shared >= TOGETHER * np.maximum(self.sizes, self.sizes[place]))

    def take(self, places: np.ndarray) -> Self:
        return type(self)([self.cues[place] for place in places], self.holds[:, places])

    def commonest(self, count: int) -> Self:
        return self.take(np.argsort(-self.sizes, kind="stable")[:count])

    def counts(self, labels: np.ndarray, environments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows with each cue, (cues, environments, classes), and all rows, (environments, classes)."""
        shape = (environments.max() + 1, labels.max() + 1)
        cells = np.ravel_multi_index((environments, labels), shape)
        members = sparse.csr_array(
            (np.ones(len(cells), np.int32), (np.arange(len(cells)), cells)), (len(cells), np.prod(shape))
        )
        return (self.holds.T @ members).toarray().reshape(-1, *shape), members.sum(0).reshape(shape)
