"""What the training rows have to say of a score: whether it was learned by heart, and what TF-IDF makes of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from datasets import Dataset

from ...auditing.evidence import without_terms
from ...data.columns import LABEL, TEXT
from ...data.splits import equal_by_chance, row_keys
from ...data.spooling import subset, values
from ..answers import Answers
from .base import Check, unchecked

LEAKED, REPEATED = 0.02, 0.2  # the shares of the rows from which it matters
WORD_CHARACTERS = 30_000_000  # the most training text that the baseline is fitted on


def leakage(rows: Dataset, train: Dataset | None) -> Check:
    if equal_by_chance(train or rows):
        return unchecked("The columns have so few values that copied rows cannot be told from equal ones.")
    keys, training_keys = row_keys(rows), row_keys(train) if train else None
    repeats = len(keys) - len(np.unique(keys))
    summary, failed = f"Of the {len(keys):,} rows, {repeats:,} repeat another", repeats > REPEATED * len(keys)
    figures = {"repeats": repeats}
    if training_keys is not None:
        figures["in_training"] = leaked = int(np.isin(keys, training_keys).sum())
        summary += f" and {leaked:,} are also in the training rows"
        failed |= leaked > LEAKED * len(keys)
    summary += ", so the scores may flatter the model." if failed else "."
    summary += " The training rows are not at hand to compare." * (training_keys is None)
    return {"passed": False if failed else None if training_keys is None else True, "summary": summary} | figures


def overlap_scores(answers: Answers, train: Dataset) -> dict[str, float]:
    """Count the rows that are training rows too, and give the accuracy on the others. It is empty if none is."""
    is_seen = np.isin(row_keys(answers.rows), row_keys(train))
    if not is_seen.any() or equal_by_chance(train):
        return {}
    right = answers.right[~is_seen]
    scores = {"rows_in_training": int(is_seen.sum()), "new_rows": len(right)}
    return scores | ({"new_rows_accuracy": float(right.mean())} if len(right) else {})


def overlap_notice(results: Mapping[str, Any]) -> str:
    """Put the test rows' `overlap_scores` in words."""
    if not (seen := results.get("test_rows_in_training")):
        return ""
    new, accuracy = results["test_new_rows"], results.get("test_new_rows_accuracy")
    rest = f"On the other {new:,} its accuracy is {accuracy:.1%}." if new else "They say nothing of new rows."
    return f"{seen:,} of the {seen + new:,} test rows are also in the training data, and flatter the scores. {rest}"


def training_texts(answers: Answers, train: Dataset, most: int) -> tuple[list[str], list[str], list[str]]:
    """Training texts of up to `most` characters, their labels, and the answered texts. Banned terms are deleted."""
    share, bans = most / max(sum(map(len, values(train, TEXT))), 1), answers.extract.model.config.banned_terms
    train = subset(train, np.random.default_rng(0).random(len(train)) < share)
    seen, held = (list(values(without_terms(rows, bans), TEXT)) for rows in (train, answers.rows))
    return seen, answers.spelled(list(values(train, LABEL))), held
