"""Make the probabilities mean what they say: a scale and a bias on the logits, fitted on rows unseen by the fit."""

from collections.abc import Callable

import numpy as np
import torch
from datasets import Dataset
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..data.spooling import values
from ..model.modeling import InvRatModel
from .batching import Collator, given_weights
from .confounds import offsets_of

MAX_ROWS = 5000
SCALE_DOUBT, BIAS_DOUBT = 1.0, 0.3  # standard deviations of the log of the scale, and of the bias, before any row


def minimised(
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


def calibrate(model: InvRatModel, trained_on: Dataset, validation: Dataset | None, batch_size: int) -> None:
    """Of encoded rows. Over a frozen encoder every training row has a fit that has not seen it, so those serve."""
    expected_bias = unweighting_bias(trained_on, model.config.num_labels)
    if model.config.freeze_encoder:
        _calibrate(model, trained_on, expected_bias, batch_size)
    elif not model.config.frozen_predictor:  # a user's classifier must give its own answers
        _calibrate(model, validation, expected_bias, batch_size)
    if validation is not None and "labels" in validation.column_names:
        logits, labels = answers_to(model, validation, batch_size)
        model.config.validation_score = [int((logits.argmax(1) == labels).sum()), len(labels)]


def _calibrate(model: InvRatModel, unseen: Dataset | None, expected_bias: Tensor, batch_size: int) -> None:
    """With few rows or none, it stays near the bias that is expected."""
    config = model.config
    config.update({"logit_scale": 1.0, "logit_bias": expected_bias.tolist()})
    if unseen is None or "labels" not in unseen.column_names:
        return
    for _ in range(1 if model.sampler.has_fixed_size else 2):  # where to stop reading depends on the calibration
        logits, labels = answers_to(model, unseen, batch_size)
        rows = answered(unseen)
        if logits.isfinite().all():
            raw = (logits - logits.new_tensor(config.logit_bias)) / config.logit_scale
            config.logit_scale, config.logit_bias = scale_and_bias(
                raw, labels, expected_bias, offsets_of(rows), given_weights(rows)
            )


def scale_and_bias(
    logits: Tensor,
    labels: Tensor,
    expected_bias: Tensor,
    offsets: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> tuple[float, list[float]]:
    """With a confound's `offsets`, the probabilities are those of rows in which it says nothing."""
    known = expected_bias if offsets is None else expected_bias + torch.from_numpy(offsets)
    counts = 1 if weights is None else torch.from_numpy(weights)

    def loss(point: Tensor) -> Tensor:
        misfit = (cross_entropy(logits * point[0].exp() + known + point[1:], labels, reduction="none") * counts).sum()
        return misfit + (point[0] / SCALE_DOUBT).square() / 2 + (point[1:] / BIAS_DOUBT).square().sum() / 2

    point = minimised(loss, torch.zeros(1 + logits.shape[1]))
    return point[0].exp().item(), (expected_bias + point[1:]).tolist()


def answered(encoded: Dataset) -> Dataset:
    """Return the rows that `answers_to` answers."""
    return encoded.select(np.sort(np.random.default_rng(0).permutation(len(encoded))[:MAX_ROWS]))


@torch.no_grad()
def answers_to(model: InvRatModel, encoded: Dataset, batch_size: int) -> tuple[Tensor, Tensor]:
    """Return the logits and the labels of up to `MAX_ROWS` rows. A row with a fold is answered without that fold."""
    rows = answered(encoded).with_format("arrow")
    logits, was_training = [], model.training
    model.eval()
    for start in range(0, len(rows), batch_size):
        inputs = Collator(model.processor).inputs(rows[start : start + batch_size].to_pylist())
        logits.append(model(**{name: tensor.to(model.device) for name, tensor in inputs.items()}).logits.cpu())
    model.train(was_training)
    return torch.cat(logits).double(), torch.tensor(list(values(rows, "labels")))
