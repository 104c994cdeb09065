"""Linear classifiers whose weights serve as votes: of vectors, of n-grams, and of the letters in those."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import row_norms

from .constants import (
    FOLDS,
    LABEL_EVENING,
    LETTER_RUNS,
    NBSVM_C,
    SHARP_C,
    SHARP_WEIGHT,
    SMOOTH_C,
    TFIDF_C,
    TOLERATED_ERROR,
)
from .data import RowData, UnitData

Voter = Callable[[Any, RowData], np.ndarray]  # from (rows, features) to (features, classes) weights


def logistic_voter(features: np.ndarray, rows: RowData, strength: float = SMOOTH_C) -> np.ndarray:
    """Fit a logistic regression. `strength` is scikit-learn's C."""
    learner = LogisticRegression(C=strength, fit_intercept=False, max_iter=200, tol=1e-3 / strength**0.5)
    return _weights_of(learner, features, rows)


def vector_voters(basis: np.ndarray | None = None) -> dict[Voter, float]:
    """Return a smooth and a sharp regression, with the weights that they are expected to have.

    Args:
        basis: (features, features). The smooth one is penalised in it, and so prefers the directions that it stretches.
    """

    def in_basis(features: np.ndarray, rows: RowData) -> np.ndarray:
        return basis @ logistic_voter(features @ basis, rows)

    return {logistic_voter if basis is None else in_basis: 1.0, partial(logistic_voter, strength=SHARP_C): SHARP_WEIGHT}


def within_text_basis(data: UnitData) -> np.ndarray | None:
    """Return the covariance of the units within their texts, or None if the label needs what whole texts share.

    A reason is in some of a text's units, while its topic or style is in all. So this basis makes a topic dear to use.
    """
    single = int((data.units_per_row < 2).sum())  # such a text shows nothing, and counts for all directions alike
    if single > len(data.rows) - FOLDS:
        return None
    pooled = data.summing @ data.vectors
    units, texts = data.vectors[:, :-1], pooled[:, :-1]
    scatter = units.T @ units - texts.T @ texts
    scatter += (1 + single) / len(scatter) * np.eye(len(scatter), dtype=np.float32)
    basis = block_diag(scatter * (texts.std() / ((texts @ scatter).std() + 1e-9)), np.ones((1, 1), np.float32))

    targets = data.rows.y if data.rows.y.ndim == 2 else np.eye(data.rows.classes)[data.rows.y]
    weights = data.rows.count / data.rows.count.mean() if data.rows.y.ndim == 2 else data.rows.weight
    within, plain = (
        -RidgeCV(np.logspace(0, 3, 4)).fit(features, targets, weights).best_score_
        for features in (pooled @ basis, pooled)
    )
    return basis if within < (1 + TOLERATED_ERROR) * plain else None


def tfidf_voter(counts: Any, rows: RowData) -> np.ndarray:
    """Fit a linear SVM on TF-IDF."""
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    return _scaled_svm(counts, rows, np.log((1 + len(rows)) / (1 + holders)) + 1, TFIDF_C)


def nbsvm_voter(counts: Any, rows: RowData) -> np.ndarray:
    """Fit NB-SVM, in which each n-gram counts by how far it leans to one class (Wang and Manning 2012)."""
    inside = counts.sign().T @ np.eye(rows.classes, dtype=np.float32)[rows.y]
    outside = inside.sum(1, keepdims=True) - inside
    inside, outside = (np.log((own + 1) / (own + 1).sum(0)) for own in (inside, outside))
    return _scaled_svm(counts, rows, abs(inside - outside).max(1), NBSVM_C)


def letter_runs(spellings: Sequence[str]) -> sparse.csr_array:
    """Count the (ngrams, runs) of letters in each n-gram's spelling. A pair of tokens is spelled as ''."""

    def runs(spelling: str) -> list[str]:
        return [spelling[at : at + size] for size in LETTER_RUNS for at in range(len(spelling) - size + 1)] or [""]

    letters = sparse.csr_array(CountVectorizer(analyzer=runs, dtype=np.float32).fit_transform(spellings))
    return sparse.diags_array(np.array([bool(spelling) for spelling in spellings], np.float32)) @ letters


def letter_voter(letters: sparse.csr_array, counts: Any, rows: RowData) -> np.ndarray:
    """Fit TF-IDF on the `letter_runs` of the n-grams, so that forms of a word help each other."""
    return letters @ tfidf_voter(counts @ letters, rows)


def _scaled_svm(counts: Any, rows: RowData, scales: np.ndarray, strength: float) -> np.ndarray:
    features = sparse.csr_matrix(counts, dtype=np.float64)
    features.data = features.data * scales[features.indices]
    typical = row_norms(features).mean() or 1
    learner = LinearSVC(C=strength, fit_intercept=False, dual=True, tol=0.1, random_state=0)
    return _weights_of(learner, normalize(features, copy=False), rows) * (scales / typical)[:, None].astype(np.float32)


def _weights_of(learner: Any, features: Any, rows: RowData) -> np.ndarray:
    """Fit a learner of scikit-learn's. A class with no row gets no vote for or against."""
    votes, present = np.zeros((features.shape[1], rows.classes), np.float32), np.unique(rows.y)
    if len(present) < 2 or len(votes) == 0:
        return votes
    weights, known = rows.weight, [] if rows.confound is None else [rows.offset]
    if rows.needs_intercept:
        weights = weights * np.bincount(rows.y)[rows.y] ** -LABEL_EVENING
        weights, known = weights / weights.mean(), [*known, np.ones((len(rows), 1), np.float32)]
    if known and sparse.issparse(features):
        features = sparse.hstack([features, *map(sparse.csr_matrix, known)], "csr")
    elif known:
        features = np.hstack([features, *known])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = learner.fit(features, rows.y, sample_weight=weights).coef_[:, : len(votes)]
    if len(found) == 1:
        found = np.vstack([-found, found]) / 2
    votes[:, present] = (found - found.mean(0)).T
    return votes
