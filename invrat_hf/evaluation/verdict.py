"""Whether to use a model: one line, and then each check in plain words with the numbers behind it."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
from datasets import Dataset

from ..cues.tfidf import tfidf_hits
from ..data.columns import TABLE, TEXT
from ..data.spooling import sample_mask
from ..model.inputs.sentences import sentence_counts
from .answer_checks import (
    MIN_ROWS,
    Check,
    beside_baselines,
    beside_validation,
    better_than_guessing,
    every_class_answered,
    worst_group,
)
from .answers import Answers, Fold
from .rationale_checks import MANY_SENTENCES, invariance, mask_carries_label, selection_depends_on_input
from .training_checks import WORD_CHARACTERS, boosting_hits, checks_of_labels, leakage, shortcuts_in_use, training_texts

logger = logging.getLogger(__name__)

MAX_ROWS = 4000
OVERALL = "overall"
# For each check, the gravest first: what its failure means, and what to try.
TROUBLES = {
    "leakage": ("its scores come from repeated rows", "score it on rows that are new and differ from each other"),
    "accuracy": (
        "it is not clearly better than guessing",
        "give it more rows, or see whether the label needs what it cannot read, such as the order of sentences",
    ),
    "shift": (
        "it does much worse here than in validation",
        "give `diagnose()` the training rows and these, to learn why and try the repairs",
    ),
    "baseline": ("a simple baseline does as well or better", "give it more rows, or try another encoder"),
    "classes": ("it never answers some classes", "add rows of those classes, or merge them with others"),
    "shortcuts": (
        "it seems to use a shortcut",
        "audit the rows, judge what that finds, and take it out as the audit says",
    ),
    "invariance": ("its rationales may hold a shortcut", "audit the rows, and name what that finds as a suspect"),
    "worst_environment": ("it does much worse on one group", "read that group's mistakes in a report, for a shortcut"),
    "mask": ("the shape of a rationale gives the label away", "have a judge score the rationales"),
    "selection": ("its rationales say little", "keep less of each input, or use a smaller unit"),
}


def verdict(answers: Answers, train: Dataset | None = None, folds: Sequence[Fold] = ()) -> dict[str, Check]:
    """Run every check, and sum them up. `train` is the standard rows that the model learned from, if at hand.

    With `folds` of those, the checks go by their answers too. Beyond `MAX_ROWS` rows, the three checks of the
    rationales read a random sample.
    """
    config = answers.extract.model.config
    comparable = train if train is not None and answers.kind.name in train.column_names else None
    leaked, parts = leakage(answers.rows, comparable), [Fold(answers, comparable), *folds]
    answers = Answers.joined([part.answers for part in parts]) if folds else answers
    of_answers = (
        _of_classes(answers, parts) if answers.target.has_one_rationale else checks_of_labels(answers, comparable)
    )
    checks = {name: of_answers[name] for name in ("accuracy", "baseline")} | {"leakage": leaked} | of_answers
    if folds:
        checks["accuracy"]["summary"] += " Those are all the rows, each answered by a fit that had not seen it."
    if train is None and config.validation_score:
        checks["shift"] = beside_validation(
            answers.right, config.validation_score, answers.labels, answers.groups, "here"
        )
    return {OVERALL: _overall(checks, len(answers.right), len(set(answers.groups or ()) - {None}) > 1)} | checks


def with_test(checks: dict[str, Check], test: Answers) -> dict[str, Check]:
    """Add to a verdict how the test rows compare with the validation rows."""
    if not (validation := test.extract.model.config.validation_score):
        return checks
    shift = beside_validation(test.right, validation, test.labels, test.groups, "on the test rows")
    checks = checks | {"shift": shift}
    return checks | {OVERALL: _overall(checks, 0, False)} if shift["passed"] is False else checks


def _of_classes(answers: Answers, parts: Sequence[Fold]) -> dict[str, Check]:
    rows = np.flatnonzero(sample_mask(len(answers.inputs), MAX_ROWS)).tolist()
    results, labels = [answers.results[row] for row in rows], [answers.labels[row] for row in rows]
    environments, config = answers.environments or [None] * len(answers.inputs), answers.extract.model.config
    cues = [answers.cues(row) if environments[row] else [] for row in rows]
    checks = {
        "accuracy": better_than_guessing(answers.right, answers.labels, answers.predictions),
        "baseline": _baseline(answers, parts),
        "classes": every_class_answered(answers.labels, answers.predictions),
        "shortcuts": shortcuts_in_use(answers, parts[0].train),
        "invariance": invariance(results, cues, labels, [environments[row] for row in rows]),
    }
    if answers.kind.has_encoder:  # whose votes are fitted with no mask, and whose loudest rightly tell the label
        masks = [answers.mask(row) for row in rows]
        checks["mask"] = mask_carries_label(masks, labels, answers.kind)
        texts = [answers.inputs[row] if answers.kind.has_tokens else "" for row in rows]
        long = [mask for mask, count in zip(masks, sentence_counts(texts), strict=True) if count >= MANY_SENTENCES]
        checks["selection"] = selection_depends_on_input(masks, answers.kind, config.freeze_encoder, long)
    return checks | {"worst_environment": worst_group(answers.right, answers.labels, answers.groups or environments)}


def _baseline(answers: Answers, parts: Sequence[Fold]) -> Check:
    halves, train, rivals = (
        [answers.kind.name, *[TABLE] * (answers.extract.model.table_head is not None)],
        parts[0].train,
        [],
    )
    for name, rival in (RIVALS[half] for half in halves if half in RIVALS and train):
        each, counts = zip(*(rival(*part) for part in parts), strict=True)
        rivals += [] if any(hits is None for hits in each) else [(name, np.concatenate(each), counts[0])]
    name, hits, seen = max(rivals, key=lambda rival: rival[1].sum(), default=("", None, 0))
    check = beside_baselines(answers.right, answers.labels, Counter(answers.labels).most_common(1)[0][0], hits, name)
    if hits is not None and seen < len(train or ()):
        check["summary"] += f" That baseline learned from a sample of {seen:,} rows."
    return check


def _tfidf_hits(answers: Answers, train: Dataset) -> tuple[np.ndarray | None, int]:
    seen, labels, held = training_texts(answers, train, WORD_CHARACTERS)
    if len(set(labels)) < 2:
        return None, 0
    return tfidf_hits(seen, labels, held, answers.labels), len(labels)


RIVALS = {TEXT: ("TF-IDF", _tfidf_hits), TABLE: ("boosting", boosting_hits)}


def _overall(checks: dict[str, Check], rows: int, has_groups: bool) -> Check:
    failed = [name for name in TROUBLES if name in checks and checks[name]["passed"] is False]
    if failed:
        is_useless = "accuracy" in failed or checks["accuracy"].get("accuracy", 1) <= checks["baseline"].get(
            "majority", 0
        )
        is_unknown = checks["leakage"].get("in_training", 0) > rows / 2
        advice, (reason, step) = (
            "Do not use it" if is_useless or is_unknown else "Use it with care",
            TROUBLES[failed[0]],
        )
        reason = checks[failed[0]].get("trouble", reason)
        if failed[:2] == ["accuracy", "shift"]:  # it did learn something, which no longer holds
            reason, step = checks["shift"]["trouble"], TROUBLES["shift"][1]
        elif failed[0] == "accuracy" and checks["baseline"].get("is_behind"):
            step = "try another encoder: a simple baseline does learn these labels"
        elif failed[0] == "baseline" and has_groups and not is_useless:
            step = "score both on rows from elsewhere, since the baseline may be using a shortcut"
    elif rows < MIN_ROWS:
        advice, reason = "Use it with care", f"{rows:,} rows are too few to check it"
        step = f"evaluate it on {MIN_ROWS} new rows or more"
    elif "invariance" not in checks:  # of several labels
        advice, reason = "Use it with care", "no check failed, but none could look for a shortcut"
        step = "read in a report which words carry each label, and ban any that should not count"
    elif not has_groups and checks["shortcuts"]["passed"] is None:
        advice, reason = "Use it with care", "no check failed, but none could look closely for a shortcut"
        step = "audit the rows with this model, or name a column that says where each came from"
    elif not has_groups:
        advice, reason = "Use it", "no check failed, though without environments a diffuse shortcut would pass"
        step = "read some of its rationales in a report, or name a column that says where each row came from"
    elif any(checks[name]["passed"] is None for name in ("invariance", "worst_environment")):
        advice, reason = "Use it with care", f"no check failed, but {rows:,} rows can hide a shortcut"
        step = "evaluate it on more rows, best from a new source"
    else:
        advice, reason, step = "Use it", "no check failed", "read some of its rationales in a report"
    passed = False if failed else advice == "Use it" or None
    return {"passed": passed, "summary": f"{advice}: {reason}. Next, {step}."}


def in_words(checks: dict[str, Check]) -> list[str]:
    marks = {True: "OK: ", False: "WARNING: ", None: "Inconclusive: "}
    return [marks[check["passed"]] * (name != OVERALL) + check["summary"] for name, check in checks.items()]


def log_verdict(checks: dict[str, Check], rows: str) -> None:
    """A failed check makes it a warning, which Python shows by default."""
    failed = any(check["passed"] is False for check in checks.values())
    logger.log(logging.WARNING if failed else logging.INFO, "\n  ".join([f"The verdict on {rows}:", *in_words(checks)]))
