"""Accuracy and macro-F1: overall, per environment, and for the worst one."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean

Pairs = Sequence[tuple[Hashable, Hashable]]  # (label, prediction)


def classification_metrics(
    labels: Sequence[Hashable], predictions: Sequence[Hashable], environments: Sequence[str | None] | None = None
) -> dict[str, float]:
    """Rows without an environment count only overall. If no row has one, the worst is the overall figure."""
    pairs = list(zip(labels, predictions, strict=True))
    groups = defaultdict(list)
    for pair, environment in zip(pairs, environments or [None] * len(pairs), strict=True):
        if environment is not None:
            groups[environment].append(pair)

    metrics = {}
    for name, metric in (("accuracy", _accuracy), ("macro_f1", _macro_f1)):
        per_environment = {f"env_{environment}_{name}": metric(groups[environment]) for environment in sorted(groups)}
        metrics[name] = metric(pairs)
        metrics[f"worst_env_{name}"] = min(per_environment.values(), default=metrics[name])
        metrics |= per_environment
    return metrics


def _accuracy(pairs: Pairs) -> float:
    return fmean(label == prediction for label, prediction in pairs)


def _macro_f1(pairs: Pairs) -> float:
    """The mean is over the classes that occur, as a label or as a prediction."""
    hits = Counter(label for label, prediction in pairs if label == prediction)
    mentions = Counter(name for pair in pairs for name in pair)
    return fmean(2 * hits[name] / count for name, count in mentions.items())
