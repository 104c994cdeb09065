"""Make the probabilities mean what they say, and choose each label's threshold, on rows that the fit has not seen."""

from collections.abc import Callable

import numpy as np
import torch
from datasets import Dataset
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..data.spooling import sample_of, values
from ..evaluation.classification import best_f1
from ..model.modeling import InvRatModel
from .batching import given_weights, model_batches, offsets_of
from .feeding import Feed

MAX_ROWS = 5000
SCALE_STD, BIAS_STD = 1.0, 0.3  # standard deviations of the log of the scale, and of the bias, before any row
ENOUGH = 30  # validation rows with a label, from which they alone choose its threshold
LABEL_BIAS_STD, LOWEST = 3.0, 0.05


def minimize_lbfgs(
    loss: Callable[[Tensor], Tensor], start: Tensor, lowest: float | None = None, steps: int = 15_000
) -> Tensor:
    def with_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            value = loss(given := torch.tensor(point, requires_grad=True))
            return value.item(), torch.autograd.grad(value, given)[0].numpy()

    bounds = [(lowest, None)] * len(start)
    found = minimize(with_gradient, start.double().numpy(), jac=True, bounds=bounds, options={"maxiter": steps})
    return torch.from_numpy(found.x)


def unweighting_bias(encoded: Dataset, classes: int) -> Tensor:
    """What undoes the rows' weights, by which the loss took rare classes for commoner than they are."""
    labels, weights = (np.array(list(values(encoded, name))) for name in ("labels", "weights"))
    counts, weighted = (np.bincount(labels, by, classes) + 1e-6 for by in (given_weights(encoded), weights))
    bias = torch.from_numpy(np.log(counts / weighted))
    return bias - bias.mean()


def calibrate(model: InvRatModel, feed: Feed, validation: Dataset | None) -> None:
    """Fit the logits' scale and bias, and note the score on the validation rows.

    Over a frozen encoder of texts every training row has a fit that has not seen it, so those rows serve.
    """
    config, expected_bias = model.config, unweighting_bias(feed.trained_on, model.config.num_labels)
    validation = validation if validation is not None and "labels" in validation.column_names else None
    scored = None
    if not config.frozen_predictor:  # a user's classifier must give its own answers
        config.update({"logit_scale": 1.0, "logit_bias": expected_bias.tolist()})
        unseen = feed.trained_on if config.freeze_encoder else validation
        # Where reading stops depends on the calibration, unless the size is fixed.
        for _ in range(0 if unseen is None else 1 if model.sampler.has_fixed_size else 2):
            (logits, labels), rows = answers_to(model, unseen, feed), sample_of(unseen, MAX_ROWS)
            if logits.isfinite().all():
                raw = (logits - logits.new_tensor(config.logit_bias)) / config.logit_scale
                config.logit_scale, config.logit_bias = scale_and_bias(
                    raw, labels, expected_bias, offsets_of(rows), given_weights(rows)
                )
                scored = (
                    (model.calibrated(raw), labels) if unseen is validation and model.sampler.has_fixed_size else None
                )
    if validation is not None:
        logits, labels = scored or answers_to(model, validation, feed)
        config.validation_score = [int((logits.argmax(1) == labels).sum()), len(labels)]


def scale_and_bias(
    logits: Tensor,
    labels: Tensor,
    expected_bias: Tensor,
    offsets: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> tuple[float, list[float]]:
    """Fit the calibration. With a confound's `offsets`, it is that of rows in which the confound says nothing."""
    known = expected_bias if offsets is None else expected_bias + torch.from_numpy(offsets)
    counts = 1 if weights is None else torch.from_numpy(weights)

    def loss(point: Tensor) -> Tensor:
        misfit = (cross_entropy(logits * point[0].exp() + known + point[1:], labels, reduction="none") * counts).sum()
        return misfit + (point[0] / SCALE_STD).square() / 2 + (point[1:] / BIAS_STD).square().sum() / 2

    point = minimize_lbfgs(loss, torch.zeros(1 + logits.shape[1]))
    return point[0].exp().item(), (expected_bias + point[1:]).tolist()


@torch.no_grad()
def answers_to(model: InvRatModel, encoded: Dataset, feed: Feed, shorten: bool = True) -> tuple[Tensor, Tensor]:
    """Return the logits and the labels of up to `MAX_ROWS` rows. A row with a fold is answered without that fold."""
    rows = sample_of(encoded, MAX_ROWS)
    batches = model_batches(model.eval(), rows, feed.plan.args.eval_batch_size, feed.precomputed)
    logits = torch.cat([model(**inputs, shorten=shorten).logits.cpu() for inputs in batches])
    return logits.double(), torch.tensor(list(values(rows, "labels")))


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
        return misfit + (point[0] / SCALE_STD).square() / 2 + (point[1:] / LABEL_BIAS_STD).square().sum() / 2

    point = minimize_lbfgs(loss, torch.zeros(1 + len(rates)))
    return point[0].exp().item(), (rates.logit() + point[1:] - centre * point[0].exp()).tolist()


def _thresholds(logits: Tensor, flags: Tensor) -> np.ndarray:
    """Set each label's threshold to half its best F1, as suits true probabilities (Lipton et al. 2014).

    That is steadier than the threshold at which a few rows happen to give it.
    """
    best = np.array([best_f1(*pair)[0] for pair in zip(flags.T.numpy(), logits.T.numpy(), strict=True)])
    return np.where(best > 0, np.maximum(best / 2, LOWEST), 0.5).round(4)
