"""The verdict's checks of a model that raises a flag: whether padding hides it, and how its threshold holds."""

import numpy as np
import regex
from scipy.stats import binomtest

from ..fitting.constants import MAX_POOLING_CLASSES, RATE_SLACK
from .answer_checks import LEVEL, SMALL_GROUP, Check, unchecked
from .answers import Answers, each_result

PADDING = "This was written on a Tuesday. The rest is on the next page."
PADDED_ROWS = 50  # of each answer
LOST = 0.5  # the share of a label's answers, from which padding counts as hiding it
_ENDED = regex.compile(r"\p{Sentence_Terminal}[\p{P}\s]*\Z")


def under_padding(answers: Answers) -> Check:
    """Add two sentences that say nothing to texts that were answered rightly, and count the answers that change."""
    names, predictions = list(answers.results[0]["probabilities"]), np.array(answers.predictions, dtype=object)
    chosen = {name: np.flatnonzero(answers.right & (predictions == name))[:PADDED_ROWS].tolist() for name in names}
    chosen = {name: rows for name, rows in chosen.items() if len(rows) >= SMALL_GROUP // 2}
    if len(names) > MAX_POOLING_CLASSES or not chosen:
        return {}
    lost = {name: _share_changed(answers, rows) for name, rows in chosen.items()}
    worst = max(lost, key=lost.__getitem__)
    summary = f"Adding two sentences that say nothing changes {lost[worst]:.0%} of the answers {worst!r}"
    check = {"passed": lost[worst] < LOST, "label": worst, "changed": lost[worst]}
    if check["passed"]:
        return check | {"summary": f"{summary}, and no more of any other."}
    step = f"train with `detect={worst!r}`, if one sentence is enough for that label"
    if answers.extract.model.config.detected:
        step = "add training rows that hold such everyday sentences, or use a pretrained encoder"
    trouble = f"padding a text takes away {lost[worst]:.0%} of its answers {worst!r}"
    return check | {"summary": f"{summary}. To prevent that, {step}.", "trouble": trouble, "step": step}


def _share_changed(answers: Answers, rows: list[int]) -> float:
    """The rows' own results may be those of fits without their folds, so both answers are asked for."""
    main = answers.extract.model.config.text_columns
    texts = [answers.inputs[row] if answers.records is None else answers.records[row][main[0]] or "" for row in rows]
    padded = [f"{text}{'' if _ENDED.search(text) else '.'} {PADDING}" for text in texts]
    before, after = (
        [result["label"] for result in each_result(answers.extract, map(answers.with_text, rows, own), len(rows))]
        for own in (texts, padded)
    )
    return float(np.mean(np.array(before) != np.array(after)))


def at_the_threshold(answers: Answers, left_out: Answers | None) -> Check:
    """Give the recall at the false-positive rate that was asked for, and the rate that is reached.

    Args:
        left_out: Answers by fits that have not seen the rows' environments.
    """
    ((label, rate),) = answers.extract.model.config.false_positive_rate.items()
    has, given = _flags(answers, label)
    if has.all() or not has.any():
        return unchecked(f"To check the threshold takes rows with and without the label {label!r}.")
    check: Check = {
        "label": label,
        "recall": float(given[has].mean()),
        "false_positive_rate": float(given[~has].mean()),
    }
    summary = (
        f"At the threshold for a false-positive rate of {100 * rate:g}%, {given[has].mean():.1%} of the rows with "
        f"{label!r} are found, and {given[~has].mean():.1%} of the {(~has).sum():,} others are flagged."
    )
    trouble = (
        f"it flags {given[~has].mean():.1%} of the rows without {label!r}" if _exceeds(given[~has], rate) else None
    )
    if left_out is not None and not (flags := _flags(left_out, label))[0].all():
        alarms = flags[1][~flags[0]]
        check["new_environment_false_positive_rate"] = float(alarms.mean())
        summary += f" In environments that were left out, {alarms.mean():.1%} are."
        if trouble is None and _exceeds(alarms, rate):
            trouble = f"on a new source it may flag {alarms.mean():.1%} of the rows without {label!r}"
    return check | {"passed": trouble is None, "summary": summary} | ({"trouble": trouble} if trouble else {})


def _flags(answers: Answers, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Say which rows have the label, and which were given it."""
    has, given = (
        np.array([label in answers.target.members(own) for own in side])
        for side in (answers.labels, answers.predictions)
    )
    return has, given


def _exceeds(alarms: np.ndarray, rate: float) -> bool:
    return bool(
        binomtest(int(alarms.sum()), len(alarms), min(RATE_SLACK * rate, 1), alternative="greater").pvalue < LEVEL
    )
