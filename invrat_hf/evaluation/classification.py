"""Scores of answers and of their probabilities."""

import math
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support, roc_auc_score

METRICS = {"accuracy": accuracy_score, "macro_f1": partial(f1_score, average="macro")}
CALIBRATION_BINS = 10
SHARES_ANSWERED = (0.9, 0.8, 0.5)


def classification_metrics(
    labels: Sequence[Hashable], predictions: Sequence[Hashable], environments: Sequence[str | None] | None = None
) -> dict[str, float]:
    """Rows without an environment count only overall. If no row has one, the worst is the overall figure."""
    pairs = np.array([labels, predictions])
    groups = pandas.Series(labels).groupby(pandas.Series(environments or [None] * len(labels))).indices
    metrics = {}
    for name, metric in METRICS.items():
        per_environment = {f"env_{group}_{name}": float(metric(*pairs[:, groups[group]])) for group in sorted(groups)}
        metrics[name] = float(metric(*pairs))
        metrics[f"worst_env_{name}"] = min(per_environment.values(), default=metrics[name])
        metrics |= per_environment
    return metrics


def worst_group_accuracy(labels: Sequence[str], predictions: Sequence[str], groups: Sequence[str | None]) -> float:
    """Over each label within each environment."""
    rows = pandas.DataFrame({"label": labels, "group": groups, "right": np.equal(labels, predictions)})
    return float(rows.groupby(["label", "group"])["right"].mean().min())


def probability_metrics(labels: Sequence[str], probabilities: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """`probabilities` is (rows, classes). AUC is the mean over the classes that occur, each against the rest."""
    truth = np.array(labels, dtype=object)[:, None] == np.array(classes, dtype=object)
    probabilities = np.nan_to_num(probabilities)
    answers, sureness = probabilities.argmax(1), probabilities.max(1)
    right, metrics = truth[np.arange(len(truth)), answers], {}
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
    precision, recall, *_ = precision_recall_fscore_support(truth.argmax(1), answers, labels=numbers, zero_division=0)
    for at in truth.any(0).nonzero()[0]:
        metrics |= {
            f"class_{classes[at]}_precision": float(precision[at]),
            f"class_{classes[at]}_recall": float(recall[at]),
        }
    return metrics
