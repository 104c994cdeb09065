"""The verdict's checks that need the training rows: repeated rows, the baselines, and shortcuts in use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from datasets import Dataset
from sklearn.ensemble import HistGradientBoostingClassifier

from ..auditing.columns import ColumnEvidence, leaks
from ..auditing.edits import Wording, any_of, deleted
from ..auditing.evidence import Evidence, quick_sample, without_terms
from ..auditing.wordings import Finding, Wordings, meanings_by
from ..cues.tfidf import linear_fit, tfidf_features, tfidf_ways
from ..data.columns import LABEL, RECORD, TABLE, TEXT
from ..data.labels import members
from ..data.splits import equal_by_chance, row_keys
from ..data.spooling import sample_of, subset, values
from ..targets.metrics import best_f1, macro_f1
from .answer_checks import LEVEL, MIN_ROWS, Check, every_class_answered, outcome, unchecked, worst_group
from .answers import Answers, each_result

LEAKED, REPEATED = 0.02, 0.2  # the shares of the rows from which it matters
WORD_CHARACTERS = 30_000_000  # the most training text that the baseline is fitted on
BOOSTED_VALUES, MAX_WIDTH, MAX_CLASSES = 1_000_000, 500, 10  # values are rows times inputs times trees per round
AUDITED_ROWS = 5000
LAST_CODE = 254  # of a category, that boosting takes
LEADS, TRIED_ROWS, FEW_TRIED = 3, 100, 10
MOVES = 0.05  # the mean fall in a label's probability, from which deleting a cue counts as moving the model
DRAWS, DRAWN_ROWS, FOLDS = 300, 20_000, 3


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


def boosting_hits(answers: Answers, train: Dataset) -> tuple[np.ndarray | None, int]:
    """Which of the answered rows gradient boosting gets right, if it can be fitted quickly; and from how many rows."""
    processor, classes = (
        (_table_of(answers) or answers.extract.model).processor,
        answers.extract.model.config.num_labels,
    )
    train, held = _as_table(train), answers.records or answers.inputs
    if processor.shape[0] > MAX_WIDTH or classes > MAX_CLASSES:
        return None, 0
    rows = sample_of(train, BOOSTED_VALUES // processor.shape[0] // (classes - 1))
    labels, is_code = answers.spelled(list(values(rows, LABEL))), np.array(processor.holds_codes)

    def matrix(inputs: Sequence[object]) -> np.ndarray:
        found = processor.batch(processor.load(inputs))["input_values"].numpy()
        return np.where(is_code, found.clip(0, LAST_CODE), found)

    seen = matrix(list(values(rows, TABLE)))
    seen[:, np.isnan(seen).all(0)] = 0
    stops_early = len(rows) >= 10 * MIN_ROWS and np.unique(labels, return_counts=True)[1].min() > 1
    learner = HistGradientBoostingClassifier(categorical_features=is_code, early_stopping=stops_early, random_state=0)
    return learner.fit(seen, labels).predict(matrix(held)) == np.array(answers.labels), len(rows)


def leaking_columns(answers: Answers, train: Dataset) -> Check:
    model, train = _table_of(answers), _as_table(train)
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
    summary = (
        f"{opening} columns that each nearly give the label away: {', '.join(repr(lead['text']) for lead in found[:8])}"
        f"{', ...' * (len(found) > 8)}. Leave out any that is not known when the answer is needed."
    )
    return {"passed": False, "summary": summary, "leads": [{"text": lead["text"]} for lead in found]}


def _table_of(answers: Answers) -> Any:
    """The model, or its part for the columns beside a text."""
    return answers.extract.model.additive_part


def _as_table(rows: Dataset) -> Dataset:
    return rows.remove_columns(TEXT).rename_column(RECORD, TABLE) if RECORD in rows.column_names else rows


def shortcuts_in_use(answers: Answers, train: Dataset | None) -> Check:
    if train is not None and _table_of(answers) is not None:
        columns = leaking_columns(answers, train)
        if answers.kind.has_features or columns["passed"] is False:
            return columns
    if train is None or not answers.kind.has_tokens:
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


def checks_of_labels(answers: Answers, train: Dataset | None) -> dict[str, Check]:
    truth, given = answers.encoded(answers.labels) > 0, answers.encoded(answers.predictions) > 0
    rows, places = truth.nonzero()
    names = np.array(list(answers.results[0]["probabilities"]), dtype=object)
    environments = np.array(answers.environments or [None] * len(truth), dtype=object)
    return {
        "accuracy": _better_than_guessing(truth, given),
        "baseline": _beside_tfidf(answers, truth, given, train),
        "classes": every_class_answered(
            list(names[places]), [name for said in answers.predictions for name in members(said)]
        ),
        "shortcuts": unchecked("Where a row has several labels, nothing looks for shortcuts."),
        # How often each label is found where it applies.
        "worst_environment": worst_group(given[rows, places], list(names[places]), list(environments[rows])),
    }


def _better_than_guessing(truth: np.ndarray, given: np.ndarray) -> Check:
    """Compare macro F1 with always saying yes, which no guess that ignores the text can beat."""
    always = np.ones_like(given)
    passed, reached, chance = _clearly_ahead(truth, given, always), macro_f1(truth, given), macro_f1(truth, always)
    summary = (
        f"The macro F1 of {reached:.1%} on {len(truth):,} rows is {'not ' * (not passed)}clearly better than that of "
        f"giving every label to every row ({chance:.0%})."
    )
    return {"passed": passed, "summary": summary, "macro_f1": float(reached), "chance": float(chance)}


def _beside_tfidf(answers: Answers, truth: np.ndarray, given: np.ndarray, train: Dataset | None) -> Check:
    if train is None:
        return unchecked("To compare it with TF-IDF takes the training rows.")
    seen, labels, held = training_texts(answers, train, 5 * WORD_CHARACTERS // max(truth.shape[1], 5))
    each = (tfidf_labels(*tfidf_features(way, seen, held), answers.encoded(labels) > 0) for way in tfidf_ways(seen))
    rival = max(each, key=lambda said: float(macro_f1(truth, said)))
    summary = (
        f"Macro F1 is {macro_f1(truth, given):.1%}, and that of TF-IDF with tuned thresholds on "
        f"{'the same' if len(seen) == len(train) else f'{len(seen):,} of the'} training rows "
        f"{macro_f1(truth, rival):.1%}. "
    )
    passed: bool | None
    if _clearly_ahead(truth, rival, given):
        passed, finding = False, "The model is clearly behind TF-IDF."
    elif _clearly_ahead(truth, given, rival):
        passed, finding = True, "The model is clearly ahead."
    else:
        passed, finding = outcome(False, len(truth)), "These rows cannot tell the model and TF-IDF apart."
    return {"passed": passed, "summary": summary + finding, "tfidf": float(macro_f1(truth, rival))}


def tfidf_labels(seen: np.ndarray, held: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """(held rows, labels): each label against the rest, with the threshold that is best in cross-validation."""

    def margins(rows: np.ndarray, applies: np.ndarray, others: np.ndarray) -> np.ndarray:
        if len(set(applies[rows])) < 2 or not others.shape[0]:
            return np.zeros(others.shape[0])
        return linear_fit(seen[rows], applies[rows]).decision_function(others)

    folds, given = np.random.default_rng(0).permutation(len(flags)) % FOLDS, []
    for applies in flags.T:
        unseen = np.zeros(len(flags))
        for fold in range(FOLDS):
            unseen[folds == fold] = margins(folds != fold, applies, seen[folds == fold])
        given.append(margins(folds >= 0, applies, held) >= best_f1(applies, unseen)[1])
    return np.stack(given, 1)


def _clearly_ahead(truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Say whether the first has the better macro F1, by a paired bootstrap of the rows."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(truth))[:DRAWN_ROWS]
    weights = random.poisson(size=(DRAWS, len(rows))).astype(np.float32)
    leads = macro_f1(truth[rows], first[rows], weights) - macro_f1(truth[rows], second[rows], weights)
    return bool(np.quantile(leads, LEVEL) > 0)
