"""Try a repair before it is offered: fit a linear model with it and without it, and score both on unseen rows.

Those rows have the shortcut too, so a good repair may well cost some accuracy on them. What the trial can show is
grave harm: a model that is left guessing, or that loses a label.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas
from datasets import Dataset
from scipy import sparse

from ..data.columns import ENV, LABEL, TEXT, find_column
from ..data.splits import numbered, row_keys
from ..data.spooling import sample_mask, values
from ..fitting.data import RowData, row_folds, source_folds
from ..fitting.voters import tfidf_voter
from ..model.inputs.bans import deleting
from ..options import EnvironmentOptions
from .columns import ColumnEvidence
from .evidence import without_terms
from .wordings import TOKEN

Keywords = Mapping[str, Any]  # of `train`

MAX_ROWS = 4000
MAX_CELLS = 150_000  # rows times classes, since each class takes a fit of its own
MAX_CHARACTERS = 1_000_000
FEW_ROWS = 20  # of a label, from which its recall is judged
CLEARLY = 2  # standard errors


@dataclass(frozen=True)
class Score:
    """How a fit did on rows that it had not seen. Each array is (classes,)."""

    recalls: np.ndarray
    sizes: np.ndarray

    @property
    def accuracy(self) -> float:
        """The balanced accuracy."""
        return float(self.recalls.mean())

    @property
    def chance(self) -> float:
        return 1 / len(self.sizes)

    @property
    def margin(self) -> float:
        """By how much the accuracy of a guess may be off, by luck."""
        return float(CLEARLY * np.sqrt((self.chance * (1 - self.chance) / self.sizes).sum()) / len(self.sizes))

    @property
    def beats_guessing(self) -> bool:
        return self.accuracy > self.chance + self.margin


@dataclass
class QuickFit:
    """A sample of the rows, on which the TF-IDF voter is fitted in a fraction of a second."""

    places: np.ndarray  # (sampled rows,); among all the rows
    rows: RowData
    classes: list[str]
    features: Callable[[Keywords], sparse.csr_array]  # of the rows, as a model with these keywords reads them

    def score(self, keywords: Keywords, suspect: Sequence[str] | None, folds: np.ndarray) -> Score:
        """Fit without each fold in turn, and pool the answers.

        Args:
            keywords: They may ban terms, or leave columns out.
            suspect: The value of every row, sampled or not, that is taken out as an offset.
            folds: (sampled rows,).
        """
        features, rows = self.features(keywords), self.rows
        if suspect is not None:
            rows = replace(rows, confound=numbered([suspect[place] for place in self.places]))
        answers = np.zeros_like(rows.y)
        for fold in np.unique(folds):
            held = folds == fold
            if not held.all():
                answers[held] = (features[held] @ tfidf_voter(features[~held], rows.take(~held))).argmax(1)
        sizes = np.bincount(rows.y)
        return Score(np.bincount(rows.y, answers == rows.y) / sizes, sizes)

    @cached_property
    def folds(self) -> dict[str, np.ndarray]:
        """The ways to deal the rows into folds, named by what a fit has not seen. The harder comes first."""
        if self.rows.env.max() == 0:
            return {"rows": self.rows.fold}
        dealt = source_folds(self.rows.env, self.rows.y)
        return {"environments": self.rows.env if dealt is None else dealt, "rows": self.rows.fold}

    def harm(self, before: Score, after: Score) -> str | None:
        """Say what grave harm a repair has done, if any."""
        if not after.beats_guessing and after.accuracy < before.accuracy - 2 * before.margin:
            return "does no better than guessing"
        is_lost = (after.recalls < after.chance / 2) & (after.recalls < before.recalls / 2) & (after.sizes >= FEW_ROWS)
        if (is_lost := is_lost & (before.recalls > before.chance)).any():
            return f"hardly ever finds {self.classes[is_lost.argmax()]!r}"
        return None


def quick_fit_of_texts(rows: Dataset, bans: Sequence[str], by_environment: bool) -> QuickFit:
    """Prepare the fits of texts, on their words.

    Args:
        rows: Standard ones.
        bans: Terms that no fit reads.
        by_environment: Whether their environments are sources that can be left out.
    """
    lengths = np.array([len(text) for text in values(rows, TEXT)])
    order = _labels_in_turn(list(values(rows, LABEL)))
    # A few long texts must not use up the sample, so each is cut at what a hundred could have.
    longest = MAX_CHARACTERS // 100
    places = np.sort(order[lengths[order].clip(max=longest).cumsum() <= MAX_CHARACTERS])
    sample = rows.select(places)
    texts = [text[:longest] for text in values(without_terms(sample, bans), TEXT)]
    numbers: defaultdict[str, int] = defaultdict(count().__next__)

    @cache  # a ban changes few of the texts
    def words_of(text: str) -> np.ndarray:
        return np.array(sorted({numbers[word] for word in TOKEN.findall(text.lower())}), dtype=np.int32)

    def features(keywords: Keywords) -> sparse.csr_array:
        terms = [term for term in keywords.get("ban", ()) if term not in bans]
        edited = map(deleting(terms).normalize_str, texts) if terms else texts
        return _holding(list(map(words_of, edited)))

    return QuickFit(places, *_row_data(sample, by_environment), features)


def quick_fit_of_table(evidence: ColumnEvidence) -> QuickFit:
    """Prepare the fits of a table, on its categories and on ranges of its numbers."""
    chosen = np.sort(_labels_in_turn(evidence.labels.tolist()))
    places = np.flatnonzero(sample_mask(evidence.total_rows, len(evidence.labels)))[chosen]
    groups = np.stack([evidence.groups(place)[chosen] for place in range(len(evidence.names))], axis=1)
    sizes = groups.max(0) + 1
    numbers = (groups + sizes.cumsum() - sizes).astype(np.int32)  # (rows, columns); no two columns share a number

    def features(keywords: Keywords) -> sparse.csr_array:
        suspected = EnvironmentOptions(suspect_column=keywords.get("suspect_column")).suspect_columns
        unread = {find_column(evidence.names, name) for name in (*keywords.get("ignore_columns", ()), *suspected)}
        is_read = [name not in unread for name in evidence.names]
        return _holding(list(numbers[:, is_read]))

    return QuickFit(places, *_row_data(evidence.rows.select(chosen), True), features)


def _labels_in_turn(labels: Sequence[Any]) -> np.ndarray:
    """Draw rows at random, with the labels taking turns, so that the first of them hold the rare labels too."""
    shuffled = pandas.Series(labels).sample(frac=1, random_state=0)
    order = shuffled.groupby(shuffled).cumcount().sort_values(kind="stable").index.to_numpy()
    return order[: min(MAX_ROWS, MAX_CELLS // shuffled.nunique())]


def _row_data(sample: Dataset, by_environment: bool) -> tuple[RowData, list[str]]:
    labels, classes = pandas.factorize(np.array(list(values(sample, LABEL)), dtype=object))
    environments = np.zeros_like(labels)
    if by_environment and ENV in sample.column_names:
        environments = numbered(values(sample, ENV))
    halves = row_folds(row_keys(sample), labels, np.arange(len(labels))) % 2
    return RowData(labels, len(classes), np.ones(len(labels)), environments, halves), classes.tolist()


def _holding(numbers: Sequence[np.ndarray]) -> sparse.csr_array:
    """Return the (rows, features) matrix that has ones at each row's numbers."""
    indices = np.concatenate(numbers)
    starts = np.cumsum([0, *map(len, numbers)], dtype=np.int32)
    return sparse.csr_array((np.ones(len(indices)), indices, starts), (len(numbers), indices.max(initial=0) + 1))
