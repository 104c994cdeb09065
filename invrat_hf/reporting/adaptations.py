"""What adapting has changed, in figures and in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.console import RenderableType

from ..evaluation.balanced import balanced_mean
from ..model.configuration import InvRatConfig
from ..targets import target_for
from .findings import Findings
from .terminal import printable


class Adaptation(Findings):
    def facts(self) -> Iterator[RenderableType]:
        yield printable(self["conclusion"])


def adaptation_scores(config: InvRatConfig, truth: np.ndarray, before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
    """Score the old model on the new rows, and the adapted one by fits that have not seen each. Labels are encoded."""
    hits = {"before": before == truth, "after": after == truth}
    gain = balanced_mean(hits["after"].astype(float) - hits["before"], truth)
    scores: dict[str, Any] = {"rows": len(truth)}
    for name, right in hits.items():
        balanced = balanced_mean(right, truth)
        accuracy = float(right.reshape(len(truth), -1).all(1).mean())
        scores[name] = {"balanced_accuracy": balanced.value, "margin": balanced.margin, "accuracy": accuracy}
    scores |= {"gain": gain.value, "gain_margin": gain.margin}
    words = [_in_words(scores)] if len(np.unique(truth, axis=0)) > 1 else []
    for label in config.false_positive_rate or ():
        scores["threshold"] = found = _at_threshold(config, truth, after, label)
        recall = "" if found["recall"] is None else f", and to {found['recall']:.1%} of those with it"
        words.append(
            f"It gives {label!r} to {found['false_positive_rate']:.1%} of the rows without that label{recall}."
        )
    return scores | {"conclusion": " ".join(words)}


def _in_words(scores: dict[str, Any]) -> str:
    gain, margin = scores["gain"], scores["gain_margin"]
    sureness = "So few rows cannot tell whether that is chance."
    if abs(gain) > margin:
        sureness = "The gain is clear." if gain > 0 else "The loss is clear."
    return (
        f"On {scores['rows']:,} rows of the new source, balanced accuracy goes from "
        f"{scores['before']['balanced_accuracy']:.1%} to {scores['after']['balanced_accuracy']:.1%} "
        f"({100 * gain:+.1f} ± {100 * margin:.1f} points), each row answered by a fit that has not seen it. {sureness}"
    )


def _at_threshold(config: InvRatConfig, truth: np.ndarray, given: np.ndarray, label: str) -> dict[str, Any]:
    question, own_class = target_for(config.problem_type).asked(config.label2id[label])
    has, gets = (own.reshape(len(own), -1)[:, question] == own_class for own in (truth, given))
    return {
        "label": label,
        "false_positive_rate": float(gets[~has].sum() / max((~has).sum(), 1)),
        "recall": float(gets[has].mean()) if has.any() else None,
    }
