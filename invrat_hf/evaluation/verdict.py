"""Checks of a model on held-out rows, each in plain words with the numbers behind it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest, fisher_exact
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

from ..data.columns import IMAGE, TABLE, TEXT, input_column
from .answers import Answers
from .probe import environment_gap
from .rationales import runs_of

MIN_ROWS, FEW_ROWS, MAX_ROWS = 100, 1500, 4000
Z = 1.96  # for intervals of 95%
FOLDS = 3
BINS = 10  # of a mask's positions
TELLING = 0.05  # the gain in balanced accuracy from which a mask counts as carrying the label
FIXED = 0.9  # the share of selected words that position alone must explain

Check = dict[str, Any]  # `passed` (None if it could not be made), `summary`, and numbers


def _text_outline(mask: np.ndarray) -> list[float]:
    shares = (own.sum() / max(len(own), 1) for own in np.array_split(mask, BINS))
    return [len(mask), mask.sum() / max(len(mask), 1), len(runs_of(mask.tolist())), *shares]


def _image_outline(mask: np.ndarray) -> list[float]:
    bands = np.array_split(mask, min(BINS // 2, len(mask)))
    return [0, *(own.mean() for band in bands for own in np.array_split(band, min(BINS // 2, mask.shape[1]), axis=1))]


class Words(NamedTuple):
    """How the checks speak of a kind of input, and what they show of its mask."""

    whole: str
    part: str
    baseline: str  # what the outline's first number gives, which is no part of the mask
    outline: Callable[[np.ndarray], list[float]]


WORDS = {
    TEXT: Words("text", "word", "length", _text_outline),
    TABLE: Words("row", "value", "chance", lambda mask: [0, *mask]),
    IMAGE: Words("image", "pixel", "chance", _image_outline),
}


def verdict(answers: Answers) -> dict[str, Check]:
    """Beyond `MAX_ROWS` rows, the three checks of the rationales read a random sample."""
    rows = np.sort(np.random.default_rng(0).permutation(len(answers.inputs))[:MAX_ROWS]).tolist()
    results, labels = ([column[row] for row in rows] for column in (answers.results, answers.labels))
    environments = answers.environments or [None] * len(answers.inputs)
    masks, words = [answers.mask(row) for row in rows], WORDS[input_column(answers.rows.column_names)]
    right = [label == prediction for label, prediction in zip(answers.labels, answers.predictions, strict=True)]
    return {
        "accuracy": _better_than_guessing(right, answers.labels, answers.predictions),
        "invariance": _invariance(
            results, [answers.cues(row) for row in rows], labels, [environments[row] for row in rows]
        ),
        "mask": _mask_carries_label(masks, labels, words),
        "selection": _selection_depends_on_input(masks, words),
        "worst_environment": _worst_environment(right, environments),
    }


def in_words(checks: dict[str, Check]) -> list[str]:
    marks = {True: "OK", False: "WARNING", None: "Not checked"}
    return [f"{marks[check['passed']]}: {check['summary']}" for check in checks.values()]


def _unchecked(reason: str) -> Check:
    return {"passed": None, "summary": reason}


def _better_than_guessing(right: Sequence[bool], labels: Sequence[str], predictions: Sequence[str]) -> Check:
    said = Counter(predictions)
    chance = fmean(said[label] for label in labels) / len(labels)  # of the same answers in another order
    passed = bool(binomtest(sum(right), len(right), chance, alternative="greater").pvalue < 0.05)
    summary = (
        f"The accuracy of {fmean(right):.1%} on {len(right):,} rows is {'not ' * (not passed)}clearly better than "
        f"guessing ({chance:.0%})."
    )
    summary += "" if passed else " Train for longer or on more rows, or keep more of each."
    return {"passed": passed, "summary": summary, "accuracy": fmean(right), "chance": chance}


def _invariance(
    results: Sequence[dict[str, Any]],
    cues: Sequence[list[str]],
    labels: Sequence[str],
    environments: Sequence[str | None],
) -> Check:
    rows = [row for row, name in enumerate(environments) if name is not None]
    if len(rows) < MIN_ROWS or len({environments[row] for row in rows}) < 2:
        return _unchecked(f"To see whether the environment still helps takes {MIN_ROWS} rows from two or more.")
    classes = list(results[0]["probabilities"])
    gap = environment_gap(
        [cues[row] for row in rows],
        np.array([list(results[row]["probabilities"].values()) for row in rows]),
        np.array([classes.index(labels[row]) for row in rows]),
        [environments[row] for row in rows],
    )
    low, high = gap.mean - Z * gap.error, gap.mean + Z * gap.error
    figures = f"{gap.mean:.3f} nats per row, 95% interval {low:.3f} to {high:.3f}, on {len(rows):,} rows"
    if low > 0:
        summary = f"Knowing the environment still helps ({figures}), so the rationales may hold a shortcut."
        summary += f" Look at: {', '.join(gap.cues[:5])}." if gap.cues else ""
    elif gap.error:
        summary = f"Knowing the environment does not clearly help ({figures})."
    else:
        summary = f"In {len(rows):,} rationales, no cue's link to the label clearly differs between environments."
    if low <= 0 and len(rows) < FEW_ROWS:
        summary += " So few rows can hide a shortcut."
    return {"passed": low <= 0, "summary": summary, "gap": gap.mean, "interval": [low, high], "rows": len(rows)}


def _mask_carries_label(masks: Sequence[np.ndarray], labels: Sequence[str], words: Words) -> Check:
    """A text's length may tell its label with no help from the model, so the mask must beat that."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(counts[classes] >= MIN_ROWS // 10).tolist()
    if len(rows) < MIN_ROWS or len(set(classes[rows])) < 2:
        return _unchecked(f"To see whether the mask alone carries the label takes {MIN_ROWS} rows of two classes.")
    shapes, classes = np.array([words.outline(masks[row]) for row in rows]), classes[rows]
    weights = len(rows) / counts[classes] / len(set(classes))

    def hits(features: np.ndarray) -> np.ndarray:
        probe = HistGradientBoostingClassifier(max_iter=30, max_depth=3, class_weight="balanced", random_state=0)
        return (cross_val_predict(probe, features, classes, cv=FOLDS) == classes) * weights

    by_mask, by_length = hits(shapes), hits(shapes[:, :1])
    gains = by_mask - by_length
    passed = bool(gains.mean() - Z * gains.std() / len(gains) ** 0.5 < TELLING)
    figures = (
        f"a probe that sees no {words.part} is right {by_mask.mean():.0%} of the time, and {by_length.mean():.0%} "
        f"by {words.baseline}"
    )
    opening = "The size and place of the rationale alone"
    summary = f"{opening} {'say little of' if passed else 'give away'} the label: {figures}."
    summary += (
        "" if passed else f" The highlighted {words.part}s may not be the reason: `invrat evaluate --judge` tells."
    )
    return {
        "passed": passed,
        "summary": summary,
        "accuracy": float(by_mask.mean()),
        "baseline": float(by_length.mean()),
    }


def _selection_depends_on_input(masks: Sequence[np.ndarray], words: Words) -> Check:
    """How much of each selection lies in the places that are selected most often in the other half of the rows."""
    if len(masks) < MIN_ROWS:
        return _unchecked(f"To see whether the selection depends on the {words.whole} takes {MIN_ROWS} rows.")
    partial = [mask.flatten().astype(int) for mask in masks if 0 < mask.sum() < mask.size]
    if len(partial) < (1 - FIXED) * len(masks):
        return {"passed": False, "summary": f"Nearly every {words.whole} is kept whole, so the rationales say nothing."}
    ways = (np.arange, lambda size: np.arange(size)[::-1], lambda size: np.arange(size) * 2 * BINS // size)
    share = max(_explained(partial, [way(len(mask)) for mask in partial]) for way in ways)
    chance = sum(mask.sum() ** 2 / len(mask) for mask in partial) / sum(mask.sum() for mask in partial)
    passed = bool(share - chance < FIXED * (1 - chance))
    opening = f"The selection {'' if passed else 'hardly '}depends on the {words.whole}"
    summary = f"{opening}: position alone finds {share:.0%} of the selected {words.part}s, and chance {chance:.0%}."
    return {"passed": passed, "summary": summary, "by_position": share, "by_chance": float(chance)}


def _explained(masks: Sequence[np.ndarray], places: Sequence[np.ndarray]) -> float:
    seen, width = np.concatenate(places[::2]), max(map(max, places)) + 1
    rates = np.bincount(seen, np.concatenate(masks[::2]), width) / (np.bincount(seen, minlength=width) + 1)
    held = list(zip(masks[1::2], places[1::2], strict=True))
    found = sum(mask[np.argsort(-rates[own], kind="stable")[: mask.sum()]].sum() for mask, own in held)
    return float(found / sum(mask.sum() for mask, _ in held))


def _worst_environment(right: Sequence[bool], environments: Sequence[str | None]) -> Check:
    groups = defaultdict(list)
    for hit, name in zip(right, environments, strict=True):
        if name is not None:
            groups[name].append(hit)
    if len(groups) < 2:
        return _unchecked("To find the worst environment takes two or more.")
    name = min(sorted(groups), key=lambda own: fmean(groups[own]))
    own, others = groups[name], [hit for other in groups if other != name for hit in groups[other]]
    interval = binomtest(sum(own), len(own)).proportion_ci(method="wilson")
    table = [[sum(side), len(side) - sum(side)] for side in (own, others)]
    passed = bool(fisher_exact(table, alternative="less").pvalue * len(groups) > 0.05)  # some group has to be worst
    summary = (
        f"The worst environment is {name!r}, with an accuracy of {fmean(own):.1%} (95% interval {interval.low:.0%} to "
        f"{interval.high:.0%}, {len(own):,} rows): {'not ' * passed}clearly below the others' {fmean(others):.1%}."
    )
    figures = {"name": name, "accuracy": fmean(own), "interval": [float(interval.low), float(interval.high)]}
    return {"passed": passed, "summary": summary, "others": fmean(others)} | figures
