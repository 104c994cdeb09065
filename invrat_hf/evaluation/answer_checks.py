"""The verdict's checks of answers: beside guessing and a baseline, for every class and group, and beside validation."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas
from scipy.stats import binomtest, fisher_exact, hypergeom

from ..errors import some_of

MIN_ROWS = 100  # fewer can show that something is wrong, but not that nothing is
LEVEL = 0.05
Z = 1.96

# `passed` (None if it could not be made), `summary` and numbers. A failure may add its `trouble`, the next `step`, and
# `is_grave` if the model should not be used.
Check = dict[str, Any]
SMALL_GROUP = 30
MISSED_CLASS = 5  # rows, from which a class that is never the answer is no accident
LARGE_FALL = 0.05
FALL_LEVEL = 0.025
FAR_BEHIND = 0.1  # in balanced accuracy
AT_ZERO = 0.05  # a group's accuracy,
AT_ZERO_ROWS = 10  # on at least so many rows


def unchecked(reason: str) -> Check:
    return {"passed": None, "summary": reason}


def outcome(failed: bool, rows: int, enough: int = MIN_ROWS) -> bool | None:
    """Decide a check that looks for a fault: None if it found none, and had too few rows to find one."""
    if failed:
        return False
    return True if rows >= enough else None


def better_than_guessing(
    right: np.ndarray, labels: Sequence[str], predictions: Sequence[str], is_cross_validated: bool = False
) -> Check:
    """Test the answers against the same answers in another order.

    Cross-validated rows count as half as many. Each row helps to answer the other, so two that agree by chance are
    right or wrong together, which doubles the variance.
    """
    said, majority = Counter(predictions), max(Counter(labels).values()) / len(labels)
    chance = fmean(said[label] for label in labels) / len(labels)
    count = len(right) // 2 if is_cross_validated else len(right)
    passed = bool(binomtest(round(right.mean() * count), count, chance, alternative="greater").pvalue < LEVEL)
    summary = (
        f"The accuracy of {right.mean():.1%} on {len(right):,} rows is {'' if passed else 'not '}clearly better than "
        f"guessing ({chance:.0%})."
    )
    if majority >= right.mean():
        summary += f" Always answering the commonest class gives {majority:.0%}."
    return {"passed": passed, "summary": summary, "accuracy": float(right.mean()), "chance": chance}


def beside_baselines(
    right: np.ndarray, labels: Sequence[str], majority: str, rival: np.ndarray | None, name: str = "TF-IDF"
) -> Check:
    """Compare with the baselines by McNemar's exact test. `rival` says which rows that baseline gets right."""
    by_majority = np.array(labels, dtype=object) == majority
    figures = {"majority": float(by_majority.mean())}
    summary = f"Accuracy is {right.mean():.1%}; always answering {majority!r} gives {by_majority.mean():.1%}"
    if rival is not None:
        figures[name.lower().replace("-", "")] = float(rival.mean())
        summary += f", and {name} on the same training rows {rival.mean():.1%}"
    passed: bool | None = True
    if rival is not None and clearly_ahead(rival, right):
        passed, finding, figures["is_behind"] = False, f" The model is clearly behind {name}.", True
    elif not clearly_ahead(right, by_majority):
        passed = False if len(right) >= MIN_ROWS or clearly_ahead(by_majority, right) else None
        finding = " The model is not clearly ahead of that one answer."
    elif rival is None or clearly_ahead(right, rival):
        finding = " The model is clearly ahead."
    else:
        passed, finding = outcome(False, len(right)), f" These rows cannot tell the model and {name} apart."
    return {"passed": passed, "summary": f"{summary}.{finding}"} | figures


def is_far_behind(score: float, rival: float, chance: float, is_repaired: bool) -> bool:
    """Say whether a balanced accuracy is so far below a baseline's that the model should not be used.

    Args:
        is_repaired: The model may have given up a shortcut that still helps the baseline on these rows. It is then
            far behind only if it has lost half of that one's lead over chance.
    """
    return bool(rival - score >= max(FAR_BEHIND, (rival - chance) / 2 if is_repaired else 0))


def clearly_ahead(first: np.ndarray, second: np.ndarray) -> bool:
    wins, differing = int((first & ~second).sum()), int((first != second).sum())
    return bool(wins and binomtest(wins, differing, alternative="greater").pvalue < LEVEL)


def every_class_answered(labels: Sequence[str], predictions: Sequence[str]) -> Check:
    said = set(predictions)
    missed = {name: count for name, count in Counter(labels).most_common() if name not in said}
    if not missed:
        return {"passed": True, "summary": "Every class of these rows is the answer to some.", "never_predicted": []}
    named = [f"{name!r} ({count:,} {'row' if count == 1 else 'rows'})" for name, count in missed.items()]
    summary = f"The model never answers {some_of(named, 10)}"
    passed = False if max(missed.values()) >= MISSED_CLASS else None
    return {"passed": passed, "summary": f"{summary}.", "never_predicted": list(missed)}


def worst_group(right: np.ndarray, labels: Sequence[str], environments: Sequence[str | None]) -> Check:
    """A shortcut's errors cancel within an environment, so a group is one label in one environment.

    It is compared with the same label elsewhere, since one class may just be harder. Whole environments are too.
    """
    rows = pandas.DataFrame({"right": right, "label": labels, "name": environments}).dropna()
    if rows["name"].nunique() < 2:
        return unchecked("To find the worst environment takes two or more.")
    groups = pandas.concat([_beside_the_rest(rows.assign(label="")), _beside_the_rest(rows)])
    # Fisher's exact test, allowing for their number: some group has to be worst.
    chances = hypergeom.cdf(groups["hits"], groups["alike"], groups["alike_hits"], groups["size"])
    groups = groups.assign(is_level=chances * len(groups) >= LEVEL, accuracy=groups["hits"] / groups["size"])
    worst = groups[groups["alike"] > groups["size"]].sort_values(["is_level", "accuracy", "name", "label"]).iloc[0]
    is_level, accuracy, name, label, size = worst[["is_level", "accuracy", "name", "label", "size"]]
    others = (worst["alike_hits"] - worst["hits"]) / (worst["alike"] - size)
    interval = binomtest(int(worst["hits"]), int(size)).proportion_ci(method="wilson")
    group = f"group is the label {label!r} in {name!r}" if label else f"environment is {name!r}"
    summary = (
        f"The worst {group}, with an accuracy of {accuracy:.1%} (95% interval {interval.low:.0%} to "
        f"{interval.high:.0%}, {size:,} rows): {'not ' if is_level else ''}clearly below "
        f"the {others:.1%} elsewhere."
    )
    figures = {"name": name, "label": label or None, "accuracy": float(accuracy), "others": float(others)}
    figures["interval"] = [float(interval.low), float(interval.high)]
    if not is_level:
        figures["trouble"] = f"its worst {group}, with {accuracy:.0%} against {others:.0%} elsewhere"
        figures["is_grave"] = bool(accuracy <= AT_ZERO and size >= AT_ZERO_ROWS)
    return {"passed": outcome(not is_level, size, SMALL_GROUP), "summary": summary} | figures


def _beside_the_rest(rows: pandas.DataFrame) -> pandas.DataFrame:
    """The right answers and the rows of each label in each environment, and of that label in all of them."""
    groups = rows.groupby(["label", "name"])["right"].agg(hits="sum", size="size").reset_index()
    alike = groups.groupby("label")[["hits", "size"]].transform("sum")
    return groups.assign(alike_hits=alike["hits"], alike=alike["size"])


def has_fallen(right: np.ndarray, before: Sequence[int]) -> bool:
    """Say whether the accuracy is clearly and much lower than it was. `before` is the right answers and the rows."""
    table = [[right.sum(), len(right) - right.sum()], [before[0], before[1] - before[0]]]
    is_large = before[0] / before[1] - right.mean() >= LARGE_FALL
    return bool(is_large and fisher_exact(table, alternative="less").pvalue < FALL_LEVEL)


def beside_validation(
    right: np.ndarray, validation: Sequence[int], labels: Sequence[str], groups: Sequence[str | None] | None, name: str
) -> Check:
    """Compare the `name` rows with validation, which is given as its right answers and its rows."""
    before, fell = validation[0] / validation[1], has_fallen(right, validation)
    summary = f"Accuracy is {right.mean():.1%} {name}, and was {before:.1%} on the {validation[1]:,} validation rows."
    found: Check = {"passed": outcome(fell, min(len(right), validation[1])), "validation": before}
    if fell:
        rows = pandas.DataFrame({"right": right, "label": labels, "group": groups or None}).fillna("")
        each = rows.groupby(["label", "group"])["right"].agg(["mean", "size"])
        each = each[each["size"] >= min(SMALL_GROUP, each["size"].max())]
        (label, group), fall = each["mean"].idxmin(), f"{100 * (before - right.mean()):.0f} points {name}"
        worst = f"{each['mean'].min():.0%} for the label {label!r}" + (f" in {group!r}" if group else "")
        summary += f" That is a large fall, to as little as {worst}: these rows differ from those that it learned from."
        found["trouble"] = f"its accuracy falls by {fall}, to as little as {worst}"
    return found | {"summary": summary}
