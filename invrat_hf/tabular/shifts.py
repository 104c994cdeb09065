"""Find the columns whose votes deserve more trust in some environments than in others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import chi2, false_discovery_control
from sklearn.linear_model import LogisticRegression

MIN_ROWS, MAX_ROWS = 50, 20_000  # of one environment
STRONG = 3.0  # standard errors, from which a column helps to say how noisy an environment is
PRECISION = 0.25  # of the prior on a standardised vote's weight


@dataclass
class Shift:
    column: int
    gains: dict[int, float]  # by environment; 1 where the vote is as it should be
    q_value: float
    trust: float  # from 0 to 1: the gain that is left if the next environment falls as far again below the lowest


def shifting_columns(
    votes: Sequence[np.ndarray], rest: np.ndarray, labels: np.ndarray, environments: np.ndarray, rate: float
) -> list[Shift]:
    """Of each column's (rows, classes) votes and the `rest` of the logits. `rate` is that of false discoveries."""
    # Each row is a contest between the two classes that the fit finds likeliest.
    rivals = np.sort(np.argsort(-(rest + sum(votes)), axis=1)[:, :2])
    leads = np.stack([np.diff(np.take_along_axis(cast, rivals, 1))[:, 0] for cast in (*votes, rest)], 1)
    is_contest, wins = (rivals == labels[:, None]).any(1), rivals[:, 1] == labels
    found = {}
    for environment in np.unique(environments).tolist():
        rows = np.flatnonzero(is_contest & (environments == environment))[:MAX_ROWS]
        if len(rows) >= MIN_ROWS and len(set(wins[rows])) > 1:
            found[environment] = _gains(leads[rows], wins[rows], leads.std(0) + 1e-9)
    if len(found) < 2:
        return []
    gains, errors = np.array(list(found.values())).swapaxes(0, 1)[..., :-1]  # (environments, columns)
    # Where labels are noisier every gain is lower, and no column is to blame.
    is_strong = (gains / errors**2).sum(0) > STRONG * np.sqrt((errors**-2).sum(0))
    typical = np.median(np.c_[gains[:, is_strong], np.ones(len(gains))], axis=1, keepdims=True).clip(0.1)
    q_values = false_discovery_control(np.maximum(_alike(gains, errors), _alike(gains / typical, errors / typical)))
    lowest, highest = ((gains + errors) / typical).min(0), ((gains - errors) / typical).max(0)
    trust = (lowest - (highest - lowest).clip(0)).clip(0, 1)
    return [
        Shift(column, dict(zip(found, gains[:, column].tolist(), strict=True)), *map(float, (q_value, trust[column])))
        for column, q_value in sorted(enumerate(q_values), key=lambda pair: pair[1])
        if q_value < rate
    ]


def _gains(leads: np.ndarray, wins: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And their standard errors. That of a column which does not vary here is vast."""
    features = (leads - leads.mean(0)) / spreads
    fit = LogisticRegression(C=1 / PRECISION, solver="newton-cholesky").fit(features, wins)
    sureness, features = expit(fit.decision_function(features)), np.c_[features, np.ones(len(wins))]
    curvature = (features.T * (sureness * (1 - sureness))) @ features + 1e-6 * np.eye(features.shape[1])
    return fit.coef_[0] / spreads, np.sqrt(np.linalg.inv(curvature).diagonal()[:-1]) / spreads


def _alike(gains: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The p-values of Cochran's Q."""
    mean = np.average(gains, axis=0, weights=errors**-2)
    return chi2.sf((((gains - mean) / errors) ** 2).sum(0), len(gains) - 1)
