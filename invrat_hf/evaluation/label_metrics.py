"""Scores where a row may have several labels. `truth` and `given` are (rows, labels) flags."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, precision_recall_fscore_support

from .classification import CALIBRATION_BINS


def best_f1(applies: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """Of one label, and the least score that is then taken for yes."""
    if not applies.any():
        return 0.0, np.inf
    precision, recall, thresholds = precision_recall_curve(applies, scores)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    return float(f1.max()), float(thresholds[f1.argmax()])


def macro_f1(truth: np.ndarray, given: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Over the labels that occur. With (draws, rows) `weights`, one for each draw."""
    weights, occurs = np.ones(len(truth)) if weights is None else weights, truth.any(0)
    truth, given = truth[:, occurs], given[:, occurs]
    hits, sizes = weights @ (truth & given), weights @ truth + weights @ given
    return (2 * hits / np.maximum(sizes, 1)).sum(-1) / max(occurs.sum(), 1)


def label_metrics(truth: np.ndarray, given: np.ndarray, environments: Sequence[str | None] | None) -> dict[str, float]:
    """A row counts for `accuracy` only if all its labels are right."""
    names, right = np.array(environments or [None] * len(truth), dtype=object), (truth == given).all(1)
    groups = {name: names == name for name in sorted(set(names) - {None})}
    metrics = {"micro_f1": float(2 * (truth & given).sum() / max(truth.sum() + given.sum(), 1))}
    for title, measure in (
        ("macro_f1", lambda rows: macro_f1(truth[rows], given[rows])),
        ("accuracy", lambda rows: right[rows].mean()),
    ):
        each = {f"env_{name}_{title}": float(measure(rows)) for name, rows in groups.items()}
        metrics[title] = float(measure(slice(None)))
        metrics |= {f"worst_env_{title}": min(each.values(), default=metrics[title])} | each
    return metrics


def label_probability_metrics(
    truth: np.ndarray, given: np.ndarray, probabilities: np.ndarray, names: Sequence[str]
) -> dict[str, float]:
    """The calibration error weighs each pair of row and label by its probability, or the many near 0 would hide it."""
    occurring = np.flatnonzero(truth.any(0)).tolist()
    bins = np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int).ravel()
    errors = np.bincount(bins, (probabilities * (probabilities - truth)).ravel())
    metrics = {"calibration_error": float(abs(errors).sum() / max(probabilities.sum(), 1e-12))}
    if occurring:
        areas = [average_precision_score(truth[:, at], probabilities[:, at]) for at in occurring]
        metrics["mean_average_precision"] = float(np.mean(areas))
    each = precision_recall_fscore_support(truth, given, zero_division=0)
    for at in occurring:
        titled = zip(("precision", "recall", "f1"), each, strict=False)
        metrics |= {f"class_{names[at]}_{title}": float(scores[at]) for title, scores in titled}
    return metrics
