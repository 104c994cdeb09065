"""Adapt a model to a new source with a few labelled rows, by InvRat's aware head.

That is the old logits with a gain, a bias and a linear term of the source's own, each under a Gaussian prior around
the old model. How wide the priors should be depends on the source, so several are tried, and their fits are averaged
by how well each predicts rows that it has not seen.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from .constants import ADAPTED_BIAS_STD, ADAPTED_GAIN_STD, LEAST_GAIN, OWN_TERM_STDS
from .data import RowData


class Correction(NamedTuple):
    """The new logits are `gain * old + bias + features @ own`."""

    gain: float
    bias: np.ndarray  # (classes,)
    own: np.ndarray  # (features, classes)

    def logits(self, old: np.ndarray, features: Any) -> np.ndarray:
        return self.gain * old + self.bias + features @ self.own


@dataclass(frozen=True)
class Adaptation:
    correction: Correction
    unseen: np.ndarray  # (rows, classes); each row's new logits, by fits that have not seen it


def fit_adaptation(old: np.ndarray, features: Any, rows: RowData) -> Adaptation:
    """Fit the correction of a model's logits.

    Args:
        old: (rows, classes); calibrated.
        features: (rows, width), dense or sparse; scaled to a mean square length of about 1. There may be none.
        rows: Their labels, weights and folds.
    """
    unchanged = Correction(1.0, np.zeros(rows.classes), np.zeros((features.shape[1], rows.classes)))
    corrections, unseen = [unchanged], [old]
    stds = (0.0, *OWN_TERM_STDS) if features.shape[1] else (0.0,)
    for std in stds:
        corrections.append(_corrected(old, features, rows, std))
        unseen.append(old.copy())
        for fold in np.unique(rows.fold):
            if (seen := rows.fold != fold).any():
                fit = _corrected(old[seen], features[seen], rows.take(seen), std)
                unseen[-1][~seen] = fit.logits(old[~seen], features[~seen])
    places = np.arange(len(rows))
    shares = softmax([log_softmax(own + rows.offset, 1)[places, rows.y] @ rows.weight for own in unseen])
    mean = (np.tensordot(shares, np.array(each), 1) for each in zip(*corrections, strict=True))
    return Adaptation(Correction(float(next(mean)), *mean), np.tensordot(shares, np.array(unseen), 1))


def _corrected(old: np.ndarray, features: Any, rows: RowData, std: float) -> Correction:
    """Find the likeliest correction, where each weight of the source's own term has this standard deviation."""
    width, flags = features.shape[1], np.eye(rows.classes)[rows.y]
    if std == 0:
        features = features[:, :0]
    # The gain and the own term are centred, so that only the bias moves all rows at once.
    usual, centre = old.mean(0), np.asarray(features.mean(0)).ravel()

    def correction_at(point: np.ndarray) -> Correction:
        gain, own = 1 + ADAPTED_GAIN_STD * point[0], std * point[1 + rows.classes :].reshape(-1, rows.classes)
        return Correction(gain, ADAPTED_BIAS_STD * point[1 : 1 + rows.classes] + (1 - gain) * usual - centre @ own, own)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(correction_at(point).logits(old, features) + rows.offset, 1)
        errors = (np.exp(logs) - flags) * rows.weight[:, None]
        of_gain, of_bias = ADAPTED_GAIN_STD * (errors * (old - usual)).sum(), ADAPTED_BIAS_STD * errors.sum(0)
        of_own = std * (features.T @ errors - np.outer(centre, errors.sum(0)))
        return point @ point / 2 - (logs * flags).sum(1) @ rows.weight, point + np.r_[of_gain, of_bias, of_own.ravel()]

    start = np.zeros(1 + rows.classes * (1 + features.shape[1]))
    found = correction_at(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-6}).x)
    if found.gain < LEAST_GAIN:  # reversed votes would be loud for the wrong answer
        found = found._replace(gain=LEAST_GAIN, bias=found.bias + (found.gain - LEAST_GAIN) * usual)
    return found if std else found._replace(own=np.zeros((width, rows.classes)))
