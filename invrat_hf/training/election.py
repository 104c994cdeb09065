"""Join several linear voters in one.

Each is fitted on all rows and without each fold. How far each is trusted is fitted to their answers on the folds that
they did not see. They are all linear, so their sum is one table and one matrix.
"""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm.auto import tqdm

from .calibration import minimised
from .folds import FOLDS
from .voters import Examples, Voter

logger = logging.getLogger(__name__)

TRUST_DOUBT = 0.5  # before any row, the standard deviation of a trust that is expected to be 1
EVENING = 0.5  # the power to which the rows with a label and those without it are given the same weight


@dataclass
class Election:
    of_ngrams: list[Voter]
    of_vectors: list[Voter]
    grams: Examples
    folds: np.ndarray
    # Of the sample that has vectors.
    sampled_grams: Any
    vectors: Examples
    sample_folds: np.ndarray

    def held(self, has_bias: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The votes of the n-grams and of the vectors, each (folds + 1, features, classes). The last saw all rows."""
        fits = [_with_and_without_folds(voter, self.grams, self.folds) for voter in self.of_ngrams]
        vector_fits = [_with_and_without_folds(voter, self.vectors, self.sample_folds) for voter in self.of_vectors]
        answers = [_unseen_answers(fit, self.sampled_grams, self.sample_folds) for fit in fits]
        answers += [_unseen_answers(fit, self.vectors.features, self.sample_folds) for fit in vector_fits]
        expected = [0.1] * len(fits) + [1.0, 0.2] if vector_fits else [0.4] * len(fits)
        trust = _trust(np.stack(answers), self.vectors, expected, has_bias)
        logger.debug(f"The trust in each voter: {trust.round(2)}")
        votes = np.zeros_like(fits[0])
        weights = np.zeros((FOLDS + 1, self.vectors.features.shape[1], self.vectors.classes), np.float32)
        for total, weight, fit in zip(
            [votes] * len(fits) + [weights] * len(vector_fits), trust, fits + vector_fits, strict=True
        ):
            total += weight * fit
        return votes, weights

    def for_each_label(self) -> tuple[np.ndarray, np.ndarray]:
        """`held`, where the rows have (rows, labels) flags: each vote is then in log-odds of its label."""
        found = []
        for label in tqdm(range(self.grams.classes), desc="Fitting", unit=" labels", disable=None, leave=False):
            for_label = replace(self, grams=_about(self.grams, label), vectors=_about(self.vectors, label))
            found.append([fit[..., 1] - fit[..., 0] for fit in for_label.held(has_bias=True)])
        votes, weights = (np.stack(fits, -1) for fits in zip(*found, strict=True))
        return votes, weights


def _about(examples: Examples, label: int) -> Examples:
    """A constant offset serves as the intercept, which a rare label needs."""
    applies = examples.labels[:, label]
    weights, offsets = (
        examples.weights * np.bincount(applies)[applies] ** -EVENING,
        np.ones((len(applies), 1), np.float32),
    )
    if examples.offsets is not None:
        offsets = offsets + examples.offsets[:, label, None] * np.array([-0.5, 0.5], np.float32)
    return Examples(examples.features, applies, weights / weights.mean(), 2, offsets)


def _with_and_without_folds(voter: Voter, examples: Examples, folds: np.ndarray) -> np.ndarray:
    return np.stack([voter(examples.where(folds != fold)) for fold in range(FOLDS + 1)])


def _unseen_answers(fits: np.ndarray, features: np.ndarray, folds: np.ndarray) -> np.ndarray:
    answers = np.zeros((len(folds), fits.shape[2]))
    for fold in range(FOLDS):
        answers[folds == fold] = features[folds == fold] @ fits[fold]
    return answers


def _trust(answers: np.ndarray, examples: Examples, expected: list[float], has_bias: bool) -> np.ndarray:
    """Each voter's weight, from their (voters, texts, classes) answers. Few rows leave it near what is `expected`.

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
        return misfit + ((trust - prior).square() / prior).sum() / (2 * TRUST_DOUBT**2)

    found = minimised(loss, torch.cat([prior, torch.ones(2 * has_bias)]), lowest=0.01)
    return (found[: len(prior)].numpy() / spreads).astype(np.float32)
