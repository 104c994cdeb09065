"""Find a suspect that is spread over every sentence, such as a topic, from the way in which the environments differ.

The game cannot remove one, since the generator only drops units. But what changes between environments in the
classes' mean difference points along the confound, and a split along that can be tested. It then becomes an offset.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from scipy.stats import chi2
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..cues.table import CueTable, neg_log_p
from .constants import DIFFICULTY_LEVEL, LEFT_OVER, MIN_SEARCHED_ROWS, NGRAM_TOPICS, SPLIT_LEVEL, SPLIT_ROUNDS
from .data import Evening, RowData, UnitData
from .optimize import minimize_lbfgs
from .voters import tfidf_voter


def numbered(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from 0, with no gaps."""
    return np.unique(values, return_inverse=True)[1]


def searched_features(data: UnitData) -> np.ndarray:
    """Return each row's vector. The main axes of its n-grams stand in where there is no encoder."""
    if data.vectors is not None:
        return data.summing @ data.vectors
    weighted = TfidfTransformer().fit_transform(data.summing @ data.ngrams)
    axes, strengths, _ = randomized_svd(weighted, NGRAM_TOPICS, random_state=0)
    return axes * strengths


def guessed_kinds(kinds: np.ndarray, data: UnitData, wider: UnitData) -> np.ndarray:
    """Give each of the `wider` rows the kind that its n-grams suggest, from the `kinds` of the rows of `data`."""
    of_kinds = replace(data.rows, y=kinds, classes=2, evening=Evening(classes=False), needs_intercept=False)
    votes = tfidf_voter(data.summing @ data.ngrams, of_kinds)
    return np.asarray((wider.summing @ (wider.ngrams @ votes)).argmax(1))


def find_confound(features: np.ndarray, rows: RowData) -> np.ndarray | None:
    """Split the rows into two kinds whose link to the label differs between environments, if there are such.

    Args:
        features: (rows, hidden).
        rows: Their labels, environments and folds.

    Returns:
        Each row's kind, 0 or 1; or None.
    """
    labels, environments, folds = numbered(rows.y), numbered(rows.env), rows.fold
    if environments.max() == 0 or labels.max() == 0 or np.ptp(folds) == 0 or len(labels) < MIN_SEARCHED_ROWS:
        return None
    features = features - features.mean(0)
    splits = _splits(features, labels, environments, folds)
    surprise = neg_log_p(*CueTable(range(SPLIT_ROUNDS), sparse.csc_array(splits)).counts(labels, environments))
    best = numbered(splits[:, surprise.argmax()])
    # Over many environments every split gathers small differences.
    if (
        surprise.max() < -np.log(SPLIT_LEVEL) * environments.max()
        or _left_over(features, labels, best, folds) < LEFT_OVER
    ):
        return None
    return best if _more_than_difficulty(features, labels, environments, best, folds) < DIFFICULTY_LEVEL else None


def _splits(features: np.ndarray, labels: np.ndarray, environments: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(rows, rounds). Each row's side is found from the other folds, or the test would find its own fit."""
    within_classes = features - _means(features, labels)[labels]
    covariance = within_classes.T @ within_classes / len(labels)
    whitening = np.linalg.inv(covariance + (covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance)))

    def sharpened(rows: np.ndarray) -> np.ndarray:
        """(rounds, hidden): split the rows along a direction, and take the sides' difference within the classes."""
        directions = [whitening @ _changing_direction(features[rows], labels[rows], environments[rows])]
        for _ in range(SPLIT_ROUNDS):
            directions.append(whitening @ (within_classes[rows].T @ _two_means(features[rows] @ directions[-1])))
        return normalize(np.stack(directions[1:]))

    overall = sharpened(np.ones(len(labels), bool))
    scores = np.zeros((len(labels), SPLIT_ROUNDS))
    for fold in np.unique(folds):
        directions = sharpened(folds != fold)
        scores[folds == fold] = features[folds == fold] @ directions.T * np.sign((directions * overall).sum(1))
    return np.apply_along_axis(_two_means, 0, scores)


def _changing_direction(features: np.ndarray, labels: np.ndarray, environments: np.ndarray) -> np.ndarray:
    """The main axis of the means of the groups, once what the class and the environment each explain is gone."""
    groups = numbered(environments * (labels.max() + 1) + labels)
    weights = np.sqrt(np.bincount(groups))[:, None]
    design = weights * _means(sparse.hstack([_members(labels), _members(environments)]), groups).toarray()
    means = weights * _means(features, groups)
    return np.linalg.svd(means - design @ np.linalg.lstsq(design, means)[0], full_matrices=False)[2][0]


def _two_means(scores: np.ndarray) -> np.ndarray:
    """True above the cut that leaves the least variance on its two sides."""
    ordered, below = np.sort(scores - scores.mean()), np.arange(1, len(scores))
    return scores - scores.mean() > ordered[np.argmax(ordered.cumsum()[:-1] ** 2 / (below * below[::-1]))]


def _left_over(features: np.ndarray, labels: np.ndarray, side: np.ndarray, folds: np.ndarray) -> float:
    """How far apart the classes are within the sides, beside how far overall. A split by the cause leaves little."""
    halves = numbered(folds) % 2 == 0

    def separation(groups: np.ndarray) -> float:
        centred = features - _means(features, groups)[groups]
        marks = _members(labels).toarray()
        marks = marks - _means(marks, groups)[groups]
        first, second = (marks[half].T @ centred[half] / np.square(marks[half]).sum() for half in (halves, ~halves))
        return max(float((first * second).sum()), 1e-12) ** 0.5  # of two halves, so that noise adds nothing

    return separation(numbered(side)) / separation(np.zeros_like(labels))


def _more_than_difficulty(
    features: np.ndarray, labels: np.ndarray, environments: np.ndarray, side: np.ndarray, folds: np.ndarray
) -> float:
    """A p-value. In a noisier environment every link is weaker; a confound's changes where the others' do not."""
    marks = _members(labels).toarray()
    sides, centred = (marks - _means(marks, side)[side], features - _means(features, side)[side])
    rest = np.zeros_like(marks)
    for fold in np.unique(folds):
        seen = folds != fold
        rest[~seen] = (
            Ridge(centred[seen].var(0).mean() * seen.sum()).fit(centred[seen], sides[seen]).predict(centred[~seen])
        )
    rates = _means(marks, side)[side] + 1 / len(labels)
    # The two parts of a row's logits, (2, rows, classes).
    parts = torch.from_numpy(np.stack([np.log(rates / rates.mean(0)), rest / (rest.std() + 1e-12)]))
    count, classes = environments.max() + 1, marks.shape[1]

    def deviance(slopes_of: Callable[[Tensor], Tensor], size: int) -> float:
        """Return the least deviance. `slopes_of` makes (environments, 2) slopes of `size` numbers."""

        def loss(point: Tensor) -> Tensor:
            logits = (slopes_of(point[:size])[environments].T[..., None] * parts).sum(0)
            priors = point[size:].view(count, classes)[environments]
            return 2 * cross_entropy(logits + priors, torch.from_numpy(labels), reduction="sum")

        return loss(minimize_lbfgs(loss, torch.ones(size + count * classes))).item()

    in_step = deviance(lambda point: point[:-2, None] * point[-2:], count + 2)
    apart = deviance(lambda point: point.view(count, 2), 2 * count)
    return float(chi2.sf(in_step - apart, count - 1))


def _members(groups: np.ndarray) -> sparse.csr_array:
    """(rows, groups)."""
    return sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))


def _means(values: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(1 / np.maximum(np.bincount(groups), 1)) @ (_members(groups).T @ values)
