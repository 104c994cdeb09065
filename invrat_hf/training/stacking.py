"""Linear classifiers whose weights are votes of n-grams or of vectors, and their stacking.

Each is fitted on all rows and without each fold. Its weight is fitted to their answers on the folds that they did not
see. They are all linear, so their sum is one matrix for each kind of feature.
"""

import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import randomized_svd, row_norms
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm.auto import tqdm

from ..data.spooling import values
from .batching import FOLDS, offsets_of
from .calibration import minimize_lbfgs

logger = logging.getLogger(__name__)


TOPICS = 100
LETTERS = range(2, 6)  # the lengths of the runs of letters that tokens are known by
WEIGHT_STD = 0.5  # of the prior on a voter's weight that is expected to be 1
EVENING = 0.5  # the power to which the rows with a label and those without it are given the same weight
TOLERATED_ERROR = 0.03  # the rise in leave-one-out error that is paid to avoid topics, since a shortcut lowers it too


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


def logistic_voters(basis: np.ndarray) -> dict[Voter, float]:
    """Return a smooth and a sharp regression on vectors, with their expected weights. Many close classes need both.

    The smooth one is penalised in the (features, features) `basis`, so it prefers the directions which that stretches.
    """
    smooth, sharp = (LogisticRegression(C=c, fit_intercept=False, max_iter=200, tol=1e-3 / c**0.5) for c in (1.0, 20.0))

    def fit_smooth(examples: Examples) -> np.ndarray:
        return basis @ _fit(smooth, replace(examples, features=examples.features @ basis))

    return {fit_smooth: 1.0, partial(_fit, sharp): 0.2}


def vote_basis(vectors: Examples, summing: Any, units: np.ndarray) -> np.ndarray:
    """Return the basis in which votes are penalised: the covariance within texts, unless the label needs their topic.

    A reason is in some of a text's units, while its topic or style is in all. So this basis makes a topic dear to use.
    """
    units, texts, plain = units[:, :-1], vectors.features[:, :-1], np.eye(units.shape[1], dtype=np.float32)
    single = int((summing.sign().sum(1) < 2).sum())  # such a text shows nothing, and counts for all directions alike
    if single > len(texts) - FOLDS:
        return plain
    scatter = units.T @ units - texts.T @ texts + (1 + single) / units.shape[1] * plain[1:, 1:]
    within = block_diag(scatter * (texts.std() / ((texts @ scatter).std() + 1e-9)), plain[:1, :1])
    targets = vectors.labels if vectors.labels.ndim == 2 else np.eye(vectors.classes)[vectors.labels]
    errors = [
        -RidgeCV(np.logspace(0, 3, 4)).fit(vectors.features @ basis, targets, vectors.weights).best_score_
        for basis in (within, plain)
    ]
    return within if errors[0] < (1 + TOLERATED_ERROR) * errors[1] else plain


def fit_tfidf_svm(examples: Examples) -> np.ndarray:
    """TF-IDF."""
    holders = np.bincount(examples.features.indices, minlength=examples.features.shape[1])
    return _fit_scaled(examples, np.log((1 + len(examples.labels)) / (1 + holders)) + 1, 0.5)


def fit_nbsvm(examples: Examples) -> np.ndarray:
    """Fit NB-SVM, in which each n-gram counts by how far it leans to one class (Wang and Manning 2012)."""
    inside = examples.features.sign().T @ np.eye(examples.classes, dtype=np.float32)[examples.labels]
    outside = inside.sum(1, keepdims=True) - inside
    inside, outside = (np.log((counts + 1) / (counts + 1).sum(0)) for counts in (inside, outside))
    return _fit_scaled(examples, abs(inside - outside).max(1), 0.3)


def character_svm(spellings: Sequence[str]) -> Voter:
    """TF-IDF of the runs of letters in each token, so that forms of a word help each other. Pairs are spelled ''."""

    def runs(spelling: str) -> list[str]:
        return [spelling[at : at + size] for size in LETTERS for at in range(len(spelling) - size + 1)] or [""]

    letters = sparse.csr_array(CountVectorizer(analyzer=runs, dtype=np.float32).fit_transform(spellings))
    letters = sparse.diags_array(np.array([bool(spelling) for spelling in spellings], np.float32)) @ letters

    def fit(examples: Examples) -> np.ndarray:
        return letters @ fit_tfidf_svm(replace(examples, features=examples.features @ letters))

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


@dataclass
class Ensemble:
    """The voters that read one kind of feature."""

    voters: dict[Voter, float]  # each with its expected weight
    examples: Examples
    sampled: Any  # the features of the rows on which all voters are weighed


def stack_out_of_fold(ensembles: Sequence[Ensemble], sample: Examples, has_bias: bool = False) -> list[np.ndarray]:
    """Return each ensemble's (folds + 1, features, classes) votes. The last fit saw all rows."""
    members = [(ensemble, voter) for ensemble in ensembles for voter in ensemble.voters]
    fits = [np.stack([voter(own.examples.without(fold)) for fold in range(FOLDS + 1)]) for own, voter in members]
    answers = np.zeros((len(members), len(sample.folds), sample.classes))
    for answer, fit, (ensemble, _) in zip(answers, fits, members, strict=True):
        for fold in range(FOLDS):
            answer[sample.folds == fold] = ensemble.sampled[sample.folds == fold] @ fit[fold]
    weights = _voter_weights(answers, sample, [ensemble.voters[voter] for ensemble, voter in members], has_bias)
    logger.debug(f"The weight of each voter: {weights.round(2)}")
    totals = {id(own): np.zeros((FOLDS + 1, own.sampled.shape[1], sample.classes), np.float32) for own in ensembles}
    for (ensemble, _), weight, fit in zip(members, weights, fits, strict=True):
        totals[id(ensemble)] += weight * fit
    return list(totals.values())


def stack_each_label(ensembles: Sequence[Ensemble], sample: Examples) -> list[np.ndarray]:
    """Stack once for each label, where the rows have (rows, labels) flags. Each vote is in log-odds of its label."""
    found = []
    for label in tqdm(range(sample.classes), desc="Fitting", unit=" labels", disable=None, leave=False):
        own = [replace(ensemble, examples=_about(ensemble.examples, label)) for ensemble in ensembles]
        found.append([fit[..., 1] - fit[..., 0] for fit in stack_out_of_fold(own, _about(sample, label), True)])
    return [np.stack(fits, -1) for fits in zip(*found, strict=True)]


def _about(examples: Examples, label: int) -> Examples:
    """Return the examples of one label. A constant offset serves as the intercept, which a rare label needs."""
    applies, offsets = examples.labels[:, label], np.ones((len(examples.labels), 1), np.float32)
    weights = examples.weights * np.bincount(applies)[applies] ** -EVENING
    if examples.offsets is not None:
        offsets = offsets + examples.offsets[:, label, None] * np.array([-0.5, 0.5], np.float32)
    return replace(examples, labels=applies, weights=weights / weights.mean(), classes=2, offsets=offsets)


def _voter_weights(answers: np.ndarray, examples: Examples, expected: list[float], has_bias: bool) -> np.ndarray:
    """Fit each voter's weight to their (voters, texts, classes) answers. Few rows leave it near what is `expected`.

    With `has_bias` there are two classes, and the rows count alike, so that all labels' votes come out on one scale.
    """
    answers = answers - answers.mean(1, keepdims=True) * has_bias
    spreads = answers.std((1, 2)) + 1e-6
    logits, prior = torch.from_numpy(answers / spreads[:, None, None]), torch.tensor(expected)
    labels, weights = torch.from_numpy(examples.labels), torch.from_numpy(examples.weights ** (not has_bias))
    offsets = 0 if examples.offsets is None else torch.from_numpy(examples.offsets)

    def loss(point: Tensor) -> Tensor:
        trust, biases = point[: len(prior)], point[len(prior) :] if has_bias else 0  # only their difference counts
        misfit = cross_entropy(torch.tensordot(trust, logits, 1) + offsets + biases, labels, reduction="none") @ weights
        return misfit + ((trust - prior).square() / prior).sum() / (2 * WEIGHT_STD**2)

    found = minimize_lbfgs(loss, torch.cat([prior, torch.ones(2 * has_bias)]), lowest=0.01)
    return (found[: len(prior)].numpy() / spreads).astype(np.float32)
