"""Whether to use a model: one line, and then each check in plain words with the numbers behind it."""

import logging
from collections import Counter

import numpy as np
from datasets import Dataset

from ..data.columns import TABLE, TEXT
from .answers import Answers
from .checks.answers import beside_baselines, beside_validation, better_than_guessing, every_class_answered, worst_group
from .checks.base import MIN_ROWS, Check
from .checks.rationales import invariance, mask_carries_label, selection_depends_on_input
from .checks.rows import WORD_CHARACTERS, leakage, tfidf_hits, training_texts
from .checks.several_labels import checks_of_labels
from .checks.shortcuts import shortcuts_in_use
from .checks.tables import boosting_hits

logger = logging.getLogger(__name__)

MAX_ROWS = 4000
OVERALL = "overall"
# For each check, the gravest first: what its failure means, and what to try.
TROUBLES = {
    "leakage": ("its scores come from repeated rows", "score it on rows that are new and differ from each other"),
    "accuracy": ("it is not clearly better than guessing", "check the labels, or give it more rows"),
    "baseline": ("a simple baseline does as well or better", "give it more rows, or try another encoder"),
    "classes": ("it never answers some classes", "add rows of those classes, or merge them with others"),
    "shift": ("it does much worse here than in validation", "add rows like these to the training rows"),
    "shortcuts": (
        "it seems to use a shortcut",
        "audit the rows, judge what that finds, and take it out as the audit says",
    ),
    "invariance": ("its rationales may hold a shortcut", "audit the rows, and name what that finds as a suspect"),
    "worst_environment": ("it does much worse on one group", "read that group's mistakes in a report, for a shortcut"),
    "mask": ("the shape of a rationale gives the label away", "have a judge score the rationales"),
    "selection": ("its rationales say little", "keep less of each input, or use a smaller unit"),
}


def verdict(answers: Answers, train: Dataset | None = None) -> dict[str, Check]:
    """`train` is the standard rows that the model learned from, if they are at hand.

    Beyond `MAX_ROWS` rows, the three checks of the rationales read a random sample.
    """
    config = answers.extract.model.config
    right = np.array(answers.labels, dtype=object) == np.array(answers.predictions, dtype=object)
    comparable = train if train is not None and answers.kind.name in train.column_names else None
    of_answers = (
        checks_of_labels(answers, comparable) if answers.has_several else _of_classes(answers, right, comparable)
    )
    checks = {name: of_answers[name] for name in ("accuracy", "baseline")}
    checks |= {"leakage": leakage(answers.rows, comparable)} | of_answers
    if train is None and config.validation_score:
        checks["shift"] = beside_validation(right, config.validation_score)
    return {OVERALL: _overall(checks, len(right), len(set(answers.groups or ()) - {None}) > 1)} | checks


def _of_classes(answers: Answers, right: np.ndarray, train: Dataset | None) -> dict[str, Check]:
    rows = np.sort(np.random.default_rng(0).permutation(len(answers.inputs))[:MAX_ROWS]).tolist()
    results, labels = ([column[row] for row in rows] for column in (answers.results, answers.labels))
    environments, config = answers.environments or [None] * len(answers.inputs), answers.extract.model.config
    cues = [answers.cues(row) if environments[row] else [] for row in rows]
    checks = {
        "accuracy": better_than_guessing(right, answers.labels, answers.predictions),
        "baseline": _baseline(answers, right, train),
        "classes": every_class_answered(answers.labels, answers.predictions),
        "shortcuts": shortcuts_in_use(answers, train),
        "invariance": invariance(results, cues, labels, [environments[row] for row in rows]),
    }
    if not answers.kind.is_additive:  # whose votes are fitted with no mask, and whose loudest rightly tell the label
        masks = [answers.mask(row) for row in rows]
        checks["mask"] = mask_carries_label(masks, labels, answers.kind)
        checks["selection"] = selection_depends_on_input(masks, answers.kind, config.freeze_encoder)
    return checks | {"worst_environment": worst_group(right, answers.labels, answers.groups or environments)}


def _baseline(answers: Answers, right: np.ndarray, train: Dataset | None) -> Check:
    halves = [answers.kind.name, *[TABLE] * (answers.extract.model.beside is not None)]
    rivals = [(RIVALS[half][0], *RIVALS[half][1](answers, train)) for half in halves if half in RIVALS and train]
    fitted = [(name, hits, seen) for name, hits, seen in rivals if hits is not None]
    name, hits, seen = max(fitted, key=lambda rival: rival[1].sum(), default=("", None, 0))
    check = beside_baselines(right, answers.labels, Counter(answers.labels).most_common(1)[0][0], hits, name)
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
        if failed[0] == "baseline" and has_groups and not is_useless:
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
    marks = {True: "OK: ", False: "WARNING: ", None: "Not checked: "}
    return [marks[check["passed"]] * (name != OVERALL) + check["summary"] for name, check in checks.items()]


def log_verdict(checks: dict[str, Check], rows: str) -> None:
    """A failed check makes it a warning, which Python shows by default."""
    failed = any(check["passed"] is False for check in checks.values())
    logger.log(logging.WARNING if failed else logging.INFO, "\n  ".join([f"The verdict on {rows}:", *in_words(checks)]))
