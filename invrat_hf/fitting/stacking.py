"""Fit the units' votes: several linear voters, each weighted by its answers to rows that it has not seen.

They are all linear, so their weighted sum is one matrix for the vectors and one for the n-grams.
"""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import cross_entropy

from .constants import (
    BACKGROUND_SHARE,
    FOLDS,
    MAXIMUM_ROUNDS,
    NGRAM_WEIGHT_ALONE,
    NGRAM_WEIGHT_BESIDE_VECTORS,
    VOTER_WEIGHT_STD,
)
from .data import RowData, UnitData
from .optimize import minimize_lbfgs
from .pooling import Maximum
from .voters import Voter, letter_voter, nbsvm_voter, tfidf_voter, vector_voters

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    """The weights without each fold, and then with all rows: (folds + 1, features, classes) by kind of feature."""

    weights: dict[str, np.ndarray]  # under the names that `UnitData` has for the features

    def unseen_votes(self, data: UnitData) -> np.ndarray:
        """Cast each unit's (units, classes) vote by the fit that has not seen its row."""
        votes, folds = np.zeros((len(data.row), data.rows.classes), np.float32), data.rows.fold[data.row]
        for name, weights in self.weights.items():
            if (features := getattr(data, name)) is not None:
                for fold in range(FOLDS):
                    votes[folds == fold] += features[folds == fold] @ weights[fold]
        return votes


def fit_votes(
    data: UnitData,
    wider: UnitData | None = None,
    basis: np.ndarray | None = None,
    letters: Any = None,
    maximum: Maximum | None = None,
) -> Fit:
    """Fit the weights that give each unit its vote, with all rows and without each fold.

    Args:
        data: The rows on which the vectors are fitted, and all voters weighed. It may lack one kind of feature.
        wider: More rows for the n-grams, where encoding them all would take too long.
        basis: From `within_text_basis`.
        letters: From `letter_runs`, to add a voter of letters.
        maximum: How a row's votes are pooled, if they are not summed.
    """
    wider = data if wider is None else wider
    voters: dict[str, dict[Voter, float]] = {}
    if data.vectors is not None:
        voters["vectors"] = vector_voters(basis)
    if data.ngrams is not None:
        of_ngrams: list[Voter] = [tfidf_voter, nbsvm_voter]
        if letters is not None:
            of_ngrams.append(partial(letter_voter, letters))
        voters["ngrams"] = dict.fromkeys(of_ngrams, NGRAM_WEIGHT_BESIDE_VECTORS if voters else NGRAM_WEIGHT_ALONE)

    def stacked(pooling: Any, wider_pooling: Any, background: dict[str, Any]) -> Fit:
        weighed = {name: pooling @ getattr(data, name) for name in voters}
        fitted = {name: (features, data.rows) for name, features in weighed.items()}
        if wider is not data:
            fitted["ngrams"] = (wider_pooling @ wider.ngrams, wider.rows)
        for name, features in background.items():
            fitted[name] = _with_negatives(*fitted[name], features, maximum.detected if maximum else 0)
        return _stack(voters, fitted, weighed, data.rows)

    fit = stacked(data.summing, wider.summing, {})
    if maximum is not None:
        background = _plain_background(fit, data, maximum)
        rounds = MAXIMUM_ROUNDS if (data.units_per_row > 1).any() else 1  # which units decide depends on the votes
        for _ in range(rounds):
            fit = stacked(
                maximum.pooling(data, fit.unseen_votes(data)),
                maximum.pooling(wider, fit.unseen_votes(wider)),
                background,
            )
    return fit


def _plain_background(fit: Fit, data: UnitData, maximum: Maximum) -> dict[str, Any]:
    """Return the features of the background's units, without any that the rows clearly teach to be the flag."""
    has_label = data.rows.y == maximum.detected
    if maximum.background is None or has_label.all() or not has_label.any():
        return {}
    features = {name: getattr(maximum.background, name) for name in fit.weights}
    leads = maximum.leads(np.sum([features[name] @ weights[-1] for name, weights in fit.weights.items()], 0))
    votes = fit.unseen_votes(data)
    is_plain = leads < np.median(maximum.leads(maximum.pooling(data, votes) @ votes)[has_label])
    return {name: own[is_plain] for name, own in features.items()} if is_plain.any() else {}


def _with_negatives(features: Any, rows: RowData, added: Any, detected: int) -> tuple[Any, RowData]:
    """Add rows without the `detected` class. Each takes the class, environment and folds of a real one."""
    negatives = np.flatnonzero(rows.y != detected)
    borrowed = np.resize(np.random.default_rng(0).permutation(negatives), added.shape[0])
    each = BACKGROUND_SHARE * rows.count[negatives].sum() / len(borrowed)
    joined = rows.take(np.append(np.arange(len(rows)), borrowed))
    joined = replace(joined, count=np.append(rows.count, np.full(len(borrowed), each)))
    stack: Any = partial(sparse.vstack, format="csr") if sparse.issparse(features) else np.vstack
    return stack([features, added]), joined


def _stack(
    voters: dict[str, dict[Voter, float]],
    fitted: dict[str, tuple[Any, RowData]],
    weighed: dict[str, Any],
    rows: RowData,
) -> Fit:
    """Fit each voter on the `fitted` features of its kind, and weigh it by its answers to the `weighed` ones."""
    members, answers, left_out, expected = [], [], [], []
    for name, (features, own_rows) in fitted.items():
        for voter, weight in voters[name].items():
            fits = [*without_each(voter, features, own_rows, own_rows.fold), voter(features, own_rows)]
            members.append((name, np.stack(fits)))
            expected.append(weight)
            answers.append(answered_by(fits, weighed[name], rows.fold))
            if rows.source is not None:
                fits = without_each(voter, features, own_rows, own_rows.source)
                left_out.append(answered_by(fits, weighed[name], rows.source))
    # A voter is worth what it is worth on a new source. Their sum is still scaled to log-odds, which others rely on.
    weights = _voter_weights(np.stack(left_out or answers), rows, expected)
    if left_out:
        weights *= _voter_weights(np.tensordot(weights, np.stack(answers), 1)[None], rows, [1.0])
    logger.debug(f"The weight of each voter: {weights.round(2)}")
    totals: dict[str, Any] = dict.fromkeys(fitted, 0)
    for (name, fits_of_voter), weight in zip(members, weights, strict=True):
        totals[name] += weight * fits_of_voter
    return Fit(totals)


def without_each(voter: Voter, features: Any, rows: RowData, folds: Any) -> list[np.ndarray]:
    """Fit a voter without each of the folds. One that holds every row, or none, leaves a fit of no votes."""
    fits = []
    for fold in range(FOLDS):
        seen = folds != fold
        if seen.any() and not seen.all():
            fits.append(voter(features[seen], rows.take(seen)))
        else:
            fits.append(np.zeros((features.shape[1], rows.classes), np.float32))
    return fits


def answered_by(fits: list[np.ndarray], features: Any, folds: np.ndarray) -> np.ndarray:
    """Return each row's (rows, classes) logits by the fit of its fold."""
    logits = np.zeros((len(folds), fits[0].shape[1]))
    for fold in range(FOLDS):
        logits[folds == fold] = features[folds == fold] @ fits[fold]
    return logits


def _voter_weights(answers: np.ndarray, rows: RowData, expected: list[float]) -> np.ndarray:
    """Fit each voter's weight to their (voters, rows, classes) answers. Few rows leave it near what is `expected`."""
    if rows.needs_intercept:
        answers = answers - answers.mean(1, keepdims=True)
    spreads = answers.std((1, 2)) + 1e-6
    logits, prior = torch.from_numpy(answers / spreads[:, None, None]), torch.tensor(expected)
    labels, weights, offsets = (torch.from_numpy(array) for array in (rows.y, rows.weight, rows.offset))

    def loss(point: Tensor) -> Tensor:
        trust, intercepts = point.split([len(prior), rows.classes])  # only the intercepts' differences count
        pooled = torch.tensordot(trust, logits, 1) + offsets
        if rows.needs_intercept:
            pooled = pooled + intercepts
        misfit = cross_entropy(pooled, labels, reduction="none") @ weights
        return misfit + ((trust - prior).square() / prior).sum() / (2 * VOTER_WEIGHT_STD**2)

    found = minimize_lbfgs(loss, torch.cat([prior, torch.ones(rows.classes)]), lowest=0.01)
    return (found[: len(prior)].numpy() / spreads).astype(np.float32)
