"""What can be said of new rows that have no labels: what is new in them, what rests on that, and which to label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ..auditing.trials import Answer, Answerer
from .causes import EXAMPLES, LEAST_FALL, Finding, changed_in_frequency
from .comparison import Comparison

TRIED_ROWS, TO_LABEL = 200, 50
RESTS = 0.1  # of the answers to the rows that hold it


def novelties(comparison: Comparison, answers: Sequence[Answer], answerer: Answerer) -> list[Finding]:
    """Return what is far commoner in the new rows, each with the answers that change without it."""
    is_new, found = comparison.is_new, []
    first = int(is_new.argmax())
    for cue in changed_in_frequency(comparison, is_new, ~is_new):
        holders = comparison.holders(cue)
        rows = np.flatnonzero(holders & is_new)[:TRIED_ROWS]
        after = answerer(comparison.without(rows, cue))
        turned = [(row, label) for row, (label, _) in zip(rows, after, strict=True) if label != answers[row - first][0]]
        sides = {"then": ~is_new, "now": is_new}
        rates = {
            name: {"rows": int(holders[at].sum()), "share": float(holders[at].mean())} for name, at in sides.items()
        }
        examples = [
            comparison.example(row, cue) | {"answer": answers[row - first][0], "without": label}
            for row, label in turned[:EXAMPLES]
        ]
        changed = len(turned) / len(rows)
        found.append({"kind": "novelty", "changed": changed, "examples": examples} | comparison.describe(cue) | rates)
    return sorted(found, key=lambda finding: -finding["changed"] * finding["now"]["share"])


def rests_on(novelty: Finding) -> bool:
    return bool(novelty["changed"] >= RESTS and novelty["changed"] * novelty["now"]["share"] >= LEAST_FALL)


def worth_labelling(comparison: Comparison, answers: Sequence[Answer], lines: Sequence[int]) -> list[dict[str, Any]]:
    """Return the new rows that are both unlike the old ones and answered least surely."""
    first = int(comparison.is_new.argmax())
    worth = rankdata(comparison.unlikeness[first:]) - rankdata([score for _, score in answers])
    return [
        {"row": lines[row], "answer": answers[row][0], "score": answers[row][1]} | comparison.example(first + row, None)
        for row in np.argsort(-worth, kind="stable")[:TO_LABEL].tolist()
    ]
