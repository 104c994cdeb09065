"""The verdict's checks that need the training rows: repeated rows, and shortcuts in use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from datasets import Dataset

from ..auditing.columns import ColumnEvidence, leaks
from ..auditing.edits import Wording, any_of, deleted
from ..auditing.evidence import Evidence, quick_sample, without_terms
from ..auditing.wordings import Finding, Wordings, meanings_by
from ..data.columns import LABEL, TEXT
from ..data.splits import equal_by_chance, row_keys
from ..data.spooling import sample_of, values
from ..errors import some_of
from .answer_checks import MIN_ROWS, Check, unchecked
from .answers import Answers, each_result
from .baselines import as_table

LEAKED = 0.02  # the share of the rows from which it matters
REPEATED = 0.2
AUDITED_ROWS = 5000
LEADS = 3
TRIED_ROWS = 100
FEW_TRIED = 10
MOVES = 0.05  # the mean fall in a label's probability, from which deleting a cue counts as moving the model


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
    passed = False if failed else None
    if training_keys is None:
        summary += " The training rows are not at hand to compare."
    else:
        passed = not failed
    return {"passed": passed, "summary": summary} | figures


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


def leaking_columns(answers: Answers, train: Dataset) -> Check:
    model, train = answers.extract.model.additive_part, as_table(train)
    if len(train) < MIN_ROWS:
        return unchecked(f"To look for columns that give the label away takes {MIN_ROWS} training rows.")
    evidence, damped = (
        ColumnEvidence(sample_of(train, AUDITED_ROWS), model.processor),
        model.config.encoder_config.damped or {},
    )
    found = [lead for lead in leaks(evidence) if lead["stands_out"] and damped.get(lead["text"], 1)]
    opening = f"A quick audit of {len(evidence.labels):,} training rows finds"
    if not found:
        return {"passed": True, "summary": f"{opening} no column that gives the label away.", "leads": []}
    named = some_of([repr(lead["text"]) for lead in found], 8)
    summary = (
        f"{opening} columns that each nearly give the label away: {named}. "
        "Leave out any that is not known when the answer is needed."
    )
    return {"passed": False, "summary": summary, "leads": [{"text": lead["text"]} for lead in found]}


def shortcuts_in_use(answers: Answers, train: Dataset | None) -> Check:
    if train is not None and answers.extract.model.additive_part is not None:
        columns = leaking_columns(answers, train)
        if answers.kind.has_features or columns["passed"] is False:
            return columns
    if train is None or TEXT not in train.column_names:
        return unchecked("To look for shortcuts takes training texts. An audit of a file with this model tests it.")
    model, rows = answers.extract.model, quick_sample(train)
    if len(rows) < MIN_ROWS or len(set(values(rows, LABEL))) < 2:
        return unchecked(f"To look for shortcuts takes {MIN_ROWS} different training texts.")
    wordings = Wordings(Evidence(without_terms(rows, model.config.banned_terms)), meanings_by(model))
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
