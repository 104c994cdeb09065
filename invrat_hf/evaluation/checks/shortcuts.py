"""Whether a quick audit of the training rows finds a shortcut that the model's answers depend on."""

from typing import Any

import numpy as np
from datasets import Dataset

from ...auditing.edits import Wording, any_of, deleted
from ...auditing.evidence import Evidence, quick_sample, without_terms
from ...auditing.meanings import meanings_by
from ...auditing.wordings import Finding, Wordings
from ...data.columns import LABEL
from ...data.spooling import values
from ..answers import Answers, each_result
from .base import MIN_ROWS, Check, unchecked
from .tables import leaking_columns

LEADS, TRIED_ROWS, FEW_TRIED = 3, 100, 10
MOVES = 0.05  # the mean fall in a label's probability, from which deleting a cue counts as moving the model


def shortcuts_in_use(answers: Answers, train: Dataset | None) -> Check:
    if train is not None and (answers.kind.is_additive or answers.extract.model.beside is not None):
        columns = leaking_columns(answers, train)
        if answers.kind.is_additive or columns["passed"] is False:
            return columns
    if train is None or not answers.kind.has_tokens:
        return unchecked("To look for shortcuts takes training texts. An audit of a file with this model tests it.")
    model, rows = answers.extract.model, quick_sample(train)
    if len(rows) < MIN_ROWS or len(set(values(rows, LABEL))) < 2:
        return unchecked(f"To look for shortcuts takes {MIN_ROWS} different training texts.")
    wordings = Wordings(
        Evidence(without_terms(rows, model.config.banned_terms)), meanings_by(model, answers.extract.precomputed)
    )
    findings = wordings.suspects(LEADS)
    findings = [finding for finding in findings + wordings.the_same_everywhere(findings, LEADS) if finding.stands_out]
    leads = [_tried(answers, wordings, finding) for finding in findings[:LEADS]]
    used = [lead for lead in leads if lead["fall"] is not None and lead["fall"] >= MOVES]
    opening, passed = f"A quick audit of {len(rows):,} training texts", None
    if used:
        passed, first = False, used[0]
        summary = (
            f"{opening} finds a likely shortcut that the model uses: {_named(used)}. Deleting {first['text']!r} lowers "
            f"the probability of {first['label']!r} by {100 * first['fall']:.0f} points."
        )
    elif untried := [lead for lead in leads if lead["fall"] is None]:
        summary = f"{opening} finds {_named(untried)}, which too few of these rows hold to try on the model."
    elif leads:
        passed, summary = True, f"{opening} finds {_named(leads)}, and deleting that hardly moves the model."
    elif wordings.links.vectors:
        passed, summary = True, f"{opening} finds no wording that stands out as a shortcut."
    else:
        summary = f"{opening} finds no blatant shortcut. For others it needs meanings, which a full audit has."
    return {"passed": passed, "summary": summary, "leads": leads}


def _tried(answers: Answers, wordings: Wordings, finding: Finding) -> dict[str, Any]:
    """The first cue and those that lean its way are deleted from the rows that hold them."""
    evidence, leaning = wordings.evidence, wordings.links.leaning
    wording = any_of(
        [Wording.of(evidence.cues[cue]) for cue in finding.cues if leaning[cue] == leaning[finding.cues[0]]]
    )
    label = answers.spelled([evidence.classes[leaning[finding.cues[0]]]])[0]
    rows = [row for row, text in enumerate(answers.inputs) if wording.finder.search(text)][:TRIED_ROWS]
    edited = (answers.with_text(row, deleted(answers.inputs[row], wording)) for row in rows)
    after = each_result(answers.extract, edited, len(rows))
    # The rows' own results may be those of fits without their folds.
    before = each_result(answers.extract, (answers.with_text(row, answers.inputs[row]) for row in rows), len(rows))
    falls = [
        one["probabilities"][label] - other["probabilities"][label] for one, other in zip(before, after, strict=True)
    ]
    return {
        "text": finding.wordings[0][:60],
        "label": label,
        "fall": float(np.mean(falls)) if len(rows) >= FEW_TRIED else None,
    }


def _named(leads: list[dict[str, Any]]) -> str:
    return ", ".join(repr(lead["text"]) for lead in leads)
