"""Find what is far commoner in the new rows, and whether the model's answers suffer from it."""

from collections.abc import Sequence

import numpy as np

from ..auditing.trials import Answer, Answerer
from .causes import EXAMPLES, LEAST_FALL, Answered, Finding, changed_in_frequency, errs_more
from .comparison import Comparison

TRIED_ROWS = 200  # from which a cue is taken out
RESTS = 0.1  # of the answers to the rows that hold it
FEWEST_WITHOUT = 30  # new rows that lack a cue, to compare its rows with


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


def harmless_cues(rows: Answered, answerer: Answerer) -> list[int]:
    """Return the cues that are far commoner in the new rows, and cost no answers there.

    Their rows have no more errors than the other new ones. Where few of those are left, deleting it mends few.
    """
    comparison, harmless = rows.comparison, []
    for cue in changed_in_frequency(comparison, rows.new, rows.old):
        holders = comparison.holders(cue)
        if (rows.new & ~holders).sum() >= FEWEST_WITHOUT:
            harms = errs_more(rows, holders)
        else:
            tried = np.flatnonzero(holders & rows.new)[:TRIED_ROWS]
            before, after = (answerer(inputs) for inputs in (comparison.inputs(tried), comparison.without(tried, cue)))
            was_wrong = rows.answers[tried] != rows.labels[tried]
            turned = np.array([one[0] != other[0] for one, other in zip(before, after, strict=True)])
            harms = (turned & was_wrong).mean() - (turned & ~was_wrong).mean() >= RESTS / 2
        if not harms:
            harmless.append(cue)
    return harmless
