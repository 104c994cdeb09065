"""Join several linear voters in one, by stacking.

Each is fitted on all rows and without each fold. Its weight is fitted to their answers on the folds that they did not
see. They are all linear, so their sum is one matrix for each kind of feature.
"""

import logging
from collections.abc import Sequence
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

WEIGHT_STD = 0.5  # of the prior on a voter's weight that is expected to be 1
EVENING = 0.5  # the power to which the rows with a label and those without it are given the same weight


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

    found = minimised(loss, torch.cat([prior, torch.ones(2 * has_bias)]), lowest=0.01)
    return (found[: len(prior)].numpy() / spreads).astype(np.float32)
