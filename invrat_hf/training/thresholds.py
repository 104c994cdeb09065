"""Calibrate a model of several labels, and choose the probability above which each label is given."""

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ..data.spooling import sample_of
from ..evaluation.label_metrics import best_f1
from ..model.modeling import InvRatModel
from .batching import given_weights
from .calibration import MAX_ROWS, SCALE_DOUBT, answers_to, minimised
from .confounds import offsets_of
from .feeding import Feed

ENOUGH = 30  # validation rows with a label, from which they alone choose its threshold
BIAS_DOUBT, LOWEST = 3.0, 0.05


def calibrate_labels(model: InvRatModel, feed: Feed, validation: Dataset | None) -> None:
    """Fit the scale, and each label's bias and threshold. One that is rare in validation draws on training rows too.

    The answers are not shortened: where reading stops depends on the calibration, which would then swing.
    """
    config = model.config
    logits, flags = answers_to(model, feed.trained_on, feed, shorten=False)
    raw = (logits - logits.new_tensor(config.logit_bias or 0)) / config.logit_scale
    config.logit_scale, config.logit_bias = _scale_and_biases(raw, flags.double(), sample_of(feed.trained_on, MAX_ROWS))
    logits = raw * config.logit_scale + raw.new_tensor(config.logit_bias)
    config.thresholds = _thresholds(logits, flags).tolist()
    if validation is not None and "labels" in validation.column_names:
        held_logits, held = answers_to(model, validation, feed, shorten=False)
        pooled = _thresholds(torch.cat([held_logits, logits]), torch.cat([held, flags]))
        config.thresholds = np.where(held.sum(0) >= ENOUGH, _thresholds(held_logits, held), pooled).tolist()
        given = held_logits.sigmoid() > torch.tensor(config.thresholds)
        config.validation_score = [int((given == held).all(1).sum()), len(held)]


def _scale_and_biases(raw: Tensor, flags: Tensor, rows: Dataset) -> tuple[float, list[float]]:
    weights = torch.from_numpy(given_weights(rows))[:, None]
    known = 0 if (offsets := offsets_of(rows)) is None else torch.from_numpy(offsets)
    centre, rates = raw.mean(0), (flags.sum(0) + 0.5) / (len(flags) + 1)

    def loss(point: Tensor) -> Tensor:
        logits = (raw - centre) * point[0].exp() + rates.logit() + point[1:] + known
        misfit = binary_cross_entropy_with_logits(logits, flags, weights, reduction="sum")
        return misfit + (point[0] / SCALE_DOUBT).square() / 2 + (point[1:] / BIAS_DOUBT).square().sum() / 2

    point = minimised(loss, torch.zeros(1 + len(rates)))
    return point[0].exp().item(), (rates.logit() + point[1:] - centre * point[0].exp()).tolist()


def _thresholds(logits: Tensor, flags: Tensor) -> np.ndarray:
    """For true probabilities, F1 is best at half of that best F1 (Lipton, Elkan and Narayanaswamy 2014).

    That is steadier than the threshold at which a few rows happen to give it.
    """
    best = np.array([best_f1(*pair)[0] for pair in zip(flags.T.numpy(), logits.T.numpy(), strict=True)])
    return np.where(best > 0, np.maximum(best / 2, LOWEST), 0.5).round(4)
