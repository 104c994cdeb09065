"""Whether to use a model: one line, and then each check in plain words with the numbers behind it."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from datasets import Dataset

from ..data.spooling import sample_mask
from ..model.inputs.sentences import sentence_counts
from ..targets.metrics import balanced_hits
from .answer_checks import (
    MIN_ROWS,
    Check,
    beside_baselines,
    beside_validation,
    better_than_guessing,
    every_class_answered,
    is_far_behind,
    worst_group,
)
from .answers import Answers
from .baselines import Baselines, Fold, Rival
from .decision_checks import at_the_threshold, under_padding
from .label_checks import checks_of_labels
from .rationale_checks import MANY_SENTENCES, invariance, mask_carries_label, selection_depends_on_input, with_game
from .source_checks import beside_new_environments, for_rows_like_these, on_new_environments
from .training_checks import leakage, shortcuts_in_use

logger = logging.getLogger(__name__)

MAX_ROWS = 4000
OVERALL = "overall"
NEW_ENVIRONMENT = "new_environment"
# For each check, the gravest first: what its failure means, and what to try. A check may say both more exactly.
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
    NEW_ENVIRONMENT: (
        "it does not hold on a new source",
        "label 50 rows of any new source, and give them to `adapt()`",
    ),
    "baseline": ("a simple baseline does as well or better", "give it more rows, or try another encoder"),
    "threshold": ("its threshold does not hold", "set the threshold on the new source's own rows, with `adapt()`"),
    "classes": ("it never answers some classes", "add rows of those classes, or merge them with others"),
    "shortcuts": (
        "it seems to use a shortcut",
        "audit the rows, judge what that finds, and take it out as the audit says",
    ),
    "invariance": ("its rationales may hold a shortcut", "audit the rows, and name what that finds as a suspect"),
    "worst_environment": ("it does much worse on one group", "read that group's mistakes in a report, for a shortcut"),
    "padding": ("padding a text changes its answer", "train with `detect`"),
    "mask": ("the shape of a rationale gives the label away", "have a judge score the rationales"),
    "selection": ("its rationales say little", "keep less of each input, or use a smaller unit"),
}


@dataclass(frozen=True)
class Trials:
    """What a trainer can tell the verdict, beyond its rows."""

    folds: Sequence[Fold] = ()  # the training rows, each answered by a fit that has not seen it
    sources: Sequence[Fold] = ()  # and by one that has not seen its environment
    environments: int = 0
    source_column: str | None = None  # of the user's, that could serve as the environment


def verdict(answers: Answers, train: Dataset | None = None, trials: Trials | None = None) -> dict[str, Check]:
    """Run every check, and sum them up. Beyond `MAX_ROWS` rows, the checks of the rationales read a random sample.

    Args:
        answers: To rows that the model has not seen.
        train: The standard rows that it learned from, if they are at hand.
        trials: From the trainer, if it has just been trained.
    """
    config = answers.extract.model.config
    comparable = train if train is not None and answers.kind.name in train.column_names else None
    baselines = None if comparable is None else Baselines(answers, comparable)
    leaked, folds = leakage(answers.rows, comparable), [Fold(answers, np.ones(len(train or ()), bool))]
    if trials is not None and trials.folds:
        folds += trials.folds
        answers = Answers.joined([fold.answers for fold in folds])
    checks, left_out = {}, None
    if trials is not None and trials.sources and baselines is not None:
        left_out = Answers.joined([fold.answers for fold in trials.sources])
        rivals = baselines.rivals(trials.sources, balanced=True)
        checks[NEW_ENVIRONMENT] = on_new_environments(left_out, trials.sources, rivals, answers)
    elif trials is not None:
        checks[NEW_ENVIRONMENT] = for_rows_like_these(trials.environments, trials.source_column, answers.kind.is_solved)

    rivals = [] if baselines is None else baselines.rivals(folds)
    if answers.target.has_one_rationale:
        of_answers = _of_classes(answers, rivals, comparable, len(folds) > 1)
    else:
        of_answers = checks_of_labels(answers, rivals, len(train or ()))
    checks |= {name: of_answers[name] for name in ("accuracy", "baseline")} | {"leakage": leaked} | of_answers
    checks["baseline"] = beside_new_environments(checks["baseline"], checks.get(NEW_ENVIRONMENT, {}))
    if len(folds) > 1:
        checks["accuracy"]["summary"] += " Those are all the rows, each answered by a fit that had not seen it."
    if config.false_positive_rate:
        checks["threshold"] = at_the_threshold(answers, left_out)
        if checks["baseline"].get("is_behind") and not checks["baseline"].get("is_grave"):
            checks["baseline"]["passed"] = None
            checks["baseline"]["summary"] += (
                " The threshold gives up accuracy for its rate, which the baseline does not."
            )
    if train is None and config.validation_score:
        checks["shift"] = beside_validation(
            answers.right, config.validation_score, answers.labels, answers.groups, "here"
        )
    return {OVERALL: _overall(checks, len(answers.right), _has_groups(answers))} | checks


def with_test(checks: dict[str, Check], test: Answers) -> dict[str, Check]:
    """Add to a verdict how the test rows compare with the validation rows."""
    if not (validation := test.extract.model.config.validation_score):
        return checks
    shift = beside_validation(test.right, validation, test.labels, test.groups, "on the test rows")
    checks = checks | {"shift": shift}
    return checks | {OVERALL: _overall(checks, 0, False)} if shift["passed"] is False else checks


def _has_groups(answers: Answers) -> bool:
    return len(set(answers.groups or ()) - {None}) > 1


def _of_classes(
    answers: Answers, rivals: list[Rival], train: Dataset | None, is_cross_validated: bool
) -> dict[str, Check]:
    rows = np.flatnonzero(sample_mask(len(answers.inputs), MAX_ROWS)).tolist()
    results, labels = [answers.results[row] for row in rows], [answers.labels[row] for row in rows]
    environments, config = answers.environments or [None] * len(answers.inputs), answers.extract.model.config
    cues = [answers.cues(row) if environments[row] else [] for row in rows]
    checks = {
        "accuracy": better_than_guessing(answers.right, answers.labels, answers.predictions, is_cross_validated),
        "baseline": _baseline(answers, rivals, len(train or ())),
        "classes": every_class_answered(answers.labels, answers.predictions),
        "shortcuts": shortcuts_in_use(answers, train),
        "invariance": with_game(invariance(results, cues, labels, [environments[row] for row in rows]), config.game),
    }
    # Columns' votes are fitted with no mask, and their loudest rightly tell the label.
    if answers.kind.has_encoder:
        masks = [answers.mask(row) for row in rows]
        if not config.detected:  # or a text with the label rightly shows less than one without
            checks["mask"] = mask_carries_label(masks, labels, answers.right[rows], answers.kind)
        texts = [answers.inputs[row] if isinstance(answers.inputs[row], str) else "" for row in rows]
        long = [mask for mask, count in zip(masks, sentence_counts(texts), strict=True) if count >= MANY_SENTENCES]
        checks["selection"] = selection_depends_on_input(masks, answers.kind, config.freeze_encoder, long)
    if train is not None and answers.kind.can_detect and (padding := under_padding(answers)):
        checks["padding"] = padding
    return checks | {"worst_environment": worst_group(answers.right, answers.labels, answers.groups or environments)}


def _baseline(answers: Answers, rivals: list[Rival], training_rows: int) -> Check:
    truth, majority = answers.encoded(answers.labels), Counter(answers.labels).most_common(1)[0][0]
    if not rivals:
        return beside_baselines(answers.right, answers.labels, majority, None)
    rival = max(rivals, key=lambda own: (own.given == truth).sum())
    check = beside_baselines(answers.right, answers.labels, majority, rival.given == truth, rival.name)
    if rival.rows < training_rows:
        check["summary"] += f" That baseline learned from a sample of {rival.rows:,} rows."
    if check.get("is_behind"):
        ours, theirs = (balanced_hits(truth, own).mean() for own in (answers.encoded(answers.predictions), rival.given))
        if is_far_behind(ours, theirs, 1 / len(set(truth)), _has_groups(answers)):
            check |= {
                "is_grave": True,
                "trouble": f"its balanced accuracy is {ours:.0%}, and {rival.name} has {theirs:.0%}",
            }
    return check


def _overall(checks: dict[str, Check], rows: int, has_groups: bool) -> Check:
    failed = [name for name in TROUBLES if name in checks and checks[name]["passed"] is False]
    passed: bool | None = False
    if failed:
        advice, reason, step = _of_failures(checks, failed, rows, has_groups)
    else:
        advice, reason, step = _of_passes(checks, rows, has_groups)
        passed = True if advice == "Use it" else None
    return {"passed": passed, "summary": f"{advice}: {reason}. Next, {step}."}


def _of_failures(checks: dict[str, Check], failed: list[str], rows: int, has_groups: bool) -> tuple[str, str, str]:
    """Return the advice, its reason, and the next step."""
    # A threshold is meant to give up accuracy for few false alarms, or for few misses.
    is_behind_majority = checks["accuracy"].get("accuracy", 1) <= checks["baseline"].get("majority", 0)
    is_useless = "accuracy" in failed or (is_behind_majority and "threshold" not in checks)
    is_unknown = checks["leakage"].get("in_training", 0) > rows / 2
    grave = [name for name in failed if checks[name].get("is_grave")]
    first = grave[0] if grave and not (is_useless or is_unknown) else failed[0]
    reason, step = checks[first].get("trouble", TROUBLES[first][0]), checks[first].get("step", TROUBLES[first][1])
    if failed[:2] == ["accuracy", "shift"]:  # it did learn something, which no longer holds
        reason, step = checks["shift"]["trouble"], TROUBLES["shift"][1]
    elif first == "accuracy" and checks["baseline"].get("is_behind"):
        step = "try another encoder: a simple baseline does learn these labels"
    elif first == "baseline" and has_groups and not (is_useless or grave):
        step = "score both on rows from elsewhere, since the baseline may be using a shortcut"
    return "Do not use it" if is_useless or is_unknown or grave else "Use it with care", reason, step


def _of_passes(checks: dict[str, Check], rows: int, has_groups: bool) -> tuple[str, str, str]:
    """Return the advice, its reason, and the next step, where no check has failed."""
    with_care, column = "Use it with care", checks.get(NEW_ENVIRONMENT, {}).get("column")
    name_sources = (
        "name a column that says where each row came from" if column is None else f"train with `env_column={column!r}`"
    )
    if rows < MIN_ROWS:
        return with_care, f"{rows:,} rows are too few to check it", f"evaluate it on {MIN_ROWS} new rows or more"
    if checks["classes"]["passed"] is None:
        return (
            with_care,
            "some classes are never its answer, and have too few rows to judge",
            "add rows of those classes",
        )
    if "invariance" not in checks:  # of several labels
        step = "read in a report which words carry each label, and ban any that should not count"
        return with_care, "no check failed, but none could look for a shortcut", step
    if not has_groups and checks["shortcuts"]["passed"] is None:
        reason = "no check failed, but none could look closely for a shortcut"
        return with_care, reason, f"audit the rows with this model, or {name_sources}"
    if not has_groups:
        reason = "no check failed on rows like these, though a new source may be much harder"
        return "Use it", reason, f"read some of its rationales in a report, or {name_sources}"
    if checks["invariance"]["passed"] is None and "doubt" in checks["invariance"]:
        return with_care, f"no check failed, but {checks['invariance']['doubt']}", checks["invariance"]["step"]
    if any(checks[name]["passed"] is None for name in ("invariance", "worst_environment")):
        reason = f"no check failed, but {rows:,} rows can hide a shortcut"
        return with_care, reason, "evaluate it on more rows, best from a new source"
    return "Use it", "no check failed", "read some of its rationales in a report"


def in_words(checks: dict[str, Check]) -> list[str]:
    """Return a line for each check."""
    marks = {True: "OK: ", False: "WARNING: ", None: "Inconclusive: "}
    return [("" if name == OVERALL else marks[check["passed"]]) + check["summary"] for name, check in checks.items()]


def log_verdict(checks: dict[str, Check], rows: str) -> None:
    """Log a verdict. A failed check makes it a warning, which Python shows by default."""
    failed = any(check["passed"] is False for check in checks.values())
    logger.log(logging.WARNING if failed else logging.INFO, "\n  ".join([f"The verdict on {rows}:", *in_words(checks)]))
