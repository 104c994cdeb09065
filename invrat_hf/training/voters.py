"""Linear classifiers of whole texts whose weights are votes of n-grams or of unit vectors. Each fit is convex."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from datasets import Dataset
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import randomized_svd, row_norms

from ..data.spooling import values
from .confounds import offsets_of

TOPICS = 100
LETTERS = range(2, 6)  # the lengths of the runs of letters that tokens are known by


@dataclass
class Examples:
    features: Any  # (rows, features)
    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    classes: int
    offsets: np.ndarray | None = None  # (rows, classes); fitted beside the features, and then left out

    @classmethod
    def of(cls, features: Any, encoded: Dataset, classes: int) -> "Examples":
        labels, weights, folds = (np.array(list(values(encoded, name))) for name in ("labels", "weights", "folds"))
        return cls(features, labels, weights / weights.mean(), folds, classes, offsets_of(encoded))

    def without(self, fold: int) -> "Examples":
        kept = self.folds != fold
        offsets = None if self.offsets is None else self.offsets[kept]
        return Examples(
            self.features[kept], self.labels[kept], self.weights[kept], self.folds[kept], self.classes, offsets
        )


Voter = Callable[[Examples], np.ndarray]  # gives (features, classes) weights


def logistic_voters() -> dict[Voter, float]:
    """Return a smooth and a sharp regression on vectors, with their expected weights. Many close classes need both."""
    learners = (LogisticRegression(C=c, fit_intercept=False, max_iter=200, tol=1e-3 / c**0.5) for c in (1.0, 20.0))
    return {partial(_fit, learner): weight for learner, weight in zip(learners, (1.0, 0.2), strict=True)}


def by_rarity(examples: Examples) -> np.ndarray:
    """TF-IDF."""
    holders = np.bincount(examples.features.indices, minlength=examples.features.shape[1])
    return _fit_scaled(examples, np.log((1 + len(examples.labels)) / (1 + holders)) + 1, 0.5)


def by_leaning(examples: Examples) -> np.ndarray:
    """Each n-gram counts by how far it leans to one class (Wang and Manning 2012)."""
    inside = examples.features.sign().T @ np.eye(examples.classes, dtype=np.float32)[examples.labels]
    outside = inside.sum(1, keepdims=True) - inside
    inside, outside = (np.log((counts + 1) / (counts + 1).sum(0)) for counts in (inside, outside))
    return _fit_scaled(examples, abs(inside - outside).max(1), 0.3)


def by_spelling(spellings: Sequence[str]) -> Voter:
    """TF-IDF of the runs of letters in each token, so that forms of a word help each other. Pairs are spelled ''."""

    def runs(spelling: str) -> list[str]:
        return [spelling[at : at + size] for size in LETTERS for at in range(len(spelling) - size + 1)] or [""]

    letters = sparse.csr_array(CountVectorizer(analyzer=runs, dtype=np.float32).fit_transform(spellings))
    letters = sparse.diags_array(np.array([bool(spelling) for spelling in spellings], np.float32)) @ letters

    def fit(examples: Examples) -> np.ndarray:
        return letters @ by_rarity(replace(examples, features=examples.features @ letters))

    return fit


def topics(features: Any) -> np.ndarray:
    """(texts, topics): the main axes of n-gram counts, which stand in for vectors where there is no encoder."""
    weighted = TfidfTransformer().fit_transform(features)
    axes, strengths, _ = randomized_svd(weighted, TOPICS, random_state=0)
    return axes * strengths


def _fit_scaled(examples: Examples, scales: np.ndarray, strength: float) -> np.ndarray:
    features = sparse.csr_matrix(examples.features, dtype=np.float64)
    features.data = features.data * scales[features.indices]
    typical = row_norms(features).mean() or 1
    learner = LinearSVC(C=strength, fit_intercept=False, dual=True, tol=0.1, random_state=0)
    scaled = replace(examples, features=normalize(features, copy=False))
    return _fit(learner, scaled) * (scales / typical)[:, None].astype(np.float32)


def _fit(learner: Any, examples: Examples) -> np.ndarray:
    """A class with no row gets no vote for or against."""
    votes, present = np.zeros((examples.features.shape[1], examples.classes), np.float32), np.unique(examples.labels)
    if len(present) > 1 and len(votes):
        features = examples.features
        if examples.offsets is not None and sparse.issparse(features):
            features = sparse.hstack([features, sparse.csr_matrix(examples.offsets)], "csr")
        elif examples.offsets is not None:
            features = np.hstack([features, examples.offsets])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = learner.fit(features, examples.labels, sample_weight=examples.weights).coef_[:, : len(votes)]
        found = np.vstack([-found, found]) / 2 if len(found) == 1 else found
        votes[:, present] = (found - found.mean(0)).T
    return votes
