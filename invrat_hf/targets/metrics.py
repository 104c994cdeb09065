"""Metrics of answers and probabilities, for one class a row and for several labels."""

import math
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas
from sklearn.metrics import (
    accuracy_score,
    average_precision_score,
    f1_score,
    precision_recall_curve,
    precision_recall_fscore_support,
    roc_auc_score,
)

from ..fitting.data import Evening

METRICS = {"accuracy": accuracy_score, "macro_f1": partial(f1_score, average="macro")}
CALIBRATION_BINS = 10
SHARES_ANSWERED = (0.9, 0.8, 0.5)


def classification_metrics(
    labels: Sequence[Hashable], predictions: Sequence[Hashable], environments: Sequence[str | None] | None = None
) -> dict[str, float]:
    """Score overall and in the worst environment, which is the overall figure if no row has one."""
    pairs = np.array([labels, predictions])
    groups = pandas.Series(labels).groupby(pandas.Series(environments or [None] * len(labels))).indices
    metrics = {}
    for name, metric in METRICS.items():
        per_environment = {f"env_{group}_{name}": float(metric(*pairs[:, groups[group]])) for group in sorted(groups)}
        metrics[name] = float(metric(*pairs))
        metrics[f"worst_env_{name}"] = min(per_environment.values(), default=metrics[name])
        metrics |= per_environment
    return metrics


def balanced_hits(truth: np.ndarray, given: np.ndarray, env: np.ndarray | None = None) -> np.ndarray:
    """Return each row's part in the balanced accuracy, which is their mean.

    Args:
        truth: (rows,) classes, or (rows, labels) flags. Each label then counts as a question of no and yes.
        env: (rows,) numbers. The classes are then evened within each environment that has several, before all are
            pooled. Or a fit would pay for the mix of labels of the environment that it did not see.
    """
    hits = []
    for own, answers in zip(truth.reshape(len(truth), -1).T, given.reshape(len(given), -1).T, strict=True):
        classes = np.unique(own, return_inverse=True)[1]
        weights = np.ones(len(own))
        if env is not None:
            weights = Evening(classes=False, mixes=True).weights(classes, env, weights)
        totals = np.bincount(classes, weights)
        hits.append((own == answers) * weights * len(own) / (len(totals) * totals[classes]))
    return np.mean(hits, 0)


def worst_group_accuracy(labels: Sequence[str], predictions: Sequence[str], groups: Sequence[str | None]) -> float:
    """Return the lowest accuracy of any label within any environment."""
    rows = pandas.DataFrame({"label": labels, "group": groups, "right": np.equal(labels, predictions)})
    return float(rows.groupby(["label", "group"])["right"].mean().min())


def probability_metrics(
    labels: np.ndarray, answers: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]
) -> dict[str, float]:
    """Score (rows, classes) probabilities. AUC is the mean over the classes that occur, each against the rest."""
    truth, probabilities = labels[:, None] == np.arange(len(classes)), np.nan_to_num(probabilities)
    right, sureness = labels == answers, probabilities[np.arange(len(answers)), answers]
    metrics = {"balanced_accuracy": float(balanced_hits(labels, answers).mean())}
    if (occurs := truth.any(0) & ~truth.all(0)).any():
        metrics["auc"] = float(
            np.mean([roc_auc_score(truth[:, at], probabilities[:, at]) for at in occurs.nonzero()[0]])
        )
    bins = np.minimum(sureness * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    metrics["calibration_error"] = float(abs(np.bincount(bins, sureness - right)).sum() / len(right))
    surest_first = right[np.argsort(-sureness, kind="stable")]
    for share in SHARES_ANSWERED:
        metrics[f"accuracy_answering_{share:.0%}"] = float(surest_first[: math.ceil(share * len(right))].mean())
    numbers = range(len(classes))
    precision, recall, *_ = precision_recall_fscore_support(labels, answers, labels=numbers, zero_division=0)
    for at in truth.any(0).nonzero()[0]:
        metrics |= {
            f"class_{classes[at]}_precision": float(precision[at]),
            f"class_{classes[at]}_recall": float(recall[at]),
        }
    return metrics


def best_f1(applies: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """Return one label's best F1, and the least score that is then taken for yes."""
    if not applies.any():
        return 0.0, np.inf
    precision, recall, thresholds = precision_recall_curve(applies, scores)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    return float(f1.max()), float(thresholds[f1.argmax()])


def macro_f1(truth: np.ndarray, given: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Average F1 over the labels that occur. With (draws, rows) `weights`, return one for each draw."""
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
