"""Make logits mean what they say, and set thresholds, on rows that the fit has not seen."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.stats import beta
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..errors import InvRatError
from .constants import BIAS_STD, LABEL_BIAS_STD, RATE_CONFIDENCE, RATE_SLACK, SCALE_STD, TABLE_GAIN_MEAN, TABLE_GAIN_STD
from .data import RowData
from .optimize import minimize_lbfgs


def unweighting_bias(rows: RowData) -> np.ndarray:
    """Return the (classes,) bias that undoes the weights, by which the loss took rare classes for commoner ones."""
    counts, weighted = (np.bincount(rows.y, own / own.mean(), rows.classes) + 1e-6 for own in (rows.count, rows.weight))
    bias = np.log(counts / weighted)
    return bias - bias.mean()


def new_source_bias(rows: RowData) -> np.ndarray:
    """Return the (classes,) bias that evens out the classes' rates, as far as the sources disagree on them.

    Where each source has its own mix of labels, the pooled mix says how rows were collected, and little of the next.
    """
    if rows.source is None:
        return np.zeros(rows.classes)
    table = np.zeros((rows.env.max() + 1, rows.classes))
    np.add.at(table, (rows.env, rows.y), rows.count / rows.count.mean())
    table = table[table.any(1)]
    sizes, rates = table.sum(1, keepdims=True), (table.sum(0) + 1 / rows.classes) / (table.sum() + 1)
    by_chance = (len(table) - 1) * (rates * (1 - rates)).sum()
    spread = max((sizes * np.square(table / sizes - rates)).sum() - by_chance, 0) / sizes.sum()
    doubt = spread / (spread + np.square(rates - 1 / rows.classes).sum() + 1e-12)
    return -doubt * (np.log(rates) - np.log(rates).mean())


def fit_calibration(
    logits: np.ndarray, rows: RowData, expected_bias: np.ndarray, bias_std: float = BIAS_STD
) -> tuple[float, np.ndarray]:
    """Fit a scale and a (classes,) bias. With a confound, they are those of rows in which it says nothing.

    Args:
        logits: (rows, classes).
        expected_bias: What the bias is taken to be before any row.
        bias_std: How far from that it may well be.
    """
    given, labels = torch.from_numpy(logits).double(), torch.from_numpy(rows.y)
    known, counts = torch.from_numpy(expected_bias + rows.offset), torch.from_numpy(rows.count / rows.count.mean())

    def loss(point: Tensor) -> Tensor:
        misfit = cross_entropy(given * point[0].exp() + known + point[1:], labels, reduction="none") @ counts
        return misfit + (point[0] / SCALE_STD).square() / 2 + (point[1:] / bias_std).square().sum() / 2

    point = minimize_lbfgs(loss, torch.zeros(1 + rows.classes))
    return point[0].exp().item(), expected_bias + point[1:].numpy()


def calibrated_losses(logits: np.ndarray, rows: RowData) -> np.ndarray:
    """Return each row's cross-entropy under the best scale and bias, times the rows that it stands for."""
    scale, bias = fit_calibration(logits, rows, np.zeros(rows.classes), LABEL_BIAS_STD)
    calibrated = torch.from_numpy(logits * scale + bias + rows.offset)
    return cross_entropy(calibrated, torch.from_numpy(rows.y), reduction="none").numpy() * rows.count


def fit_label_calibration(log_odds: np.ndarray, questions: Sequence[RowData]) -> tuple[float, np.ndarray]:
    """Fit one scale for the (rows, labels) log-odds, and a bias for each label."""
    flags = torch.from_numpy(np.stack([rows.y for rows in questions], 1)).double()
    known = torch.from_numpy(np.hstack([np.diff(rows.offset) for rows in questions]))
    counts = torch.from_numpy(questions[0].count / questions[0].count.mean())[:, None]
    given = torch.from_numpy(log_odds).double()
    centre, rates = given.mean(0), ((flags * counts).sum(0) + 0.5) / (len(flags) + 1)

    def loss(point: Tensor) -> Tensor:
        logits = (given - centre) * point[0].exp() + rates.logit() + point[1:] + known
        misfit = binary_cross_entropy_with_logits(logits, flags, counts, reduction="sum")
        return misfit + (point[0] / SCALE_STD).square() / 2 + (point[1:] / LABEL_BIAS_STD).square().sum() / 2

    point = minimize_lbfgs(loss, torch.zeros(1 + len(rates)))
    return point[0].exp().item(), (rates.logit() + point[1:] - centre * point[0].exp()).numpy()


def rows_needed(false_positive_rate: float) -> int:
    """Return the fewest rows without the label from which a threshold for this rate can be set."""
    return math.ceil(math.log(1 - RATE_CONFIDENCE) / math.log1p(-min(RATE_SLACK * false_positive_rate, 0.5)))


def require_rows_for(false_positive_rate: float, negatives: int, rows: str = "rows") -> None:
    """Refuse a rate that so few rows without the label cannot show. The message calls them `rows`."""
    if negatives < (needed := rows_needed(false_positive_rate)):
        raise InvRatError(
            f"A `false_positive_rate` of {false_positive_rate:g} takes {needed:,} {rows} without the `detect` label "
            f"to set the threshold on, and there are {negatives:,}. Add such rows, or ask for a higher rate."
        )


def threshold_at(false_positive_rate: float, scores: np.ndarray, counts: np.ndarray) -> float:
    """Return the score that this share of new rows without the label will exceed, and hardly ever twice as many.

    Args:
        scores: Of rows without the label, from fits that have not seen them.
        counts: How many rows each stands for.
    """
    if len(scores) == 0:
        return 0.0
    order = np.argsort(-scores, kind="stable")
    ranks = (counts[order] / counts.mean()).cumsum()
    at_most = beta.ppf(RATE_CONFIDENCE, ranks, len(scores) + 1 - ranks)
    allowed = (ranks <= false_positive_rate * (len(scores) + 1)) & (at_most <= RATE_SLACK * false_positive_rate)
    return float(scores[order[max(allowed.sum() - 1, 0)]])


def fit_table_gains(
    text: np.ndarray, columns: np.ndarray, base: np.ndarray, rows: RowData
) -> tuple[float, np.ndarray, np.ndarray]:
    """Weigh a text against the columns beside it. Each was fitted alone, and would claim what both know.

    Args:
        text: (rows, classes) logits, from fits that have not seen the rows.
        columns: (rows, classes, columns and pairs) votes.
        base: (classes,); the table's.

    Returns:
        The logarithm of the text's gain, a bias, and each column's gain. None exceeds 1, so a damped vote stays so.
    """
    of_text, of_columns = torch.from_numpy(text).float(), torch.from_numpy(columns).float()
    labels, weights, known = (torch.from_numpy(array) for array in (rows.y, rows.weight, base + rows.offset))
    sizes = [1, rows.classes, columns.shape[2]]
    prior = torch.cat([torch.zeros(1 + rows.classes), torch.full(columns.shape[2:], TABLE_GAIN_MEAN)])

    def loss(point: Tensor) -> Tensor:
        log_gain, bias, gains = point.float().split(sizes)
        logits = of_text * log_gain.exp() + of_columns @ gains.sigmoid() + known + bias
        misfit = cross_entropy(logits, labels, reduction="none").double() @ weights
        return misfit + ((point - prior) / TABLE_GAIN_STD).square().sum() / 2

    log_gain, bias, gains = minimize_lbfgs(loss, prior, steps=200).float().split(sizes)
    return log_gain.item(), bias.numpy(), gains.sigmoid().numpy()
