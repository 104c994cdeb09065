"""Whether the answers are good where a row may have several labels. The measure is macro F1."""

import numpy as np
from datasets import Dataset

from ...cues.tfidf import linear_fit, tfidf_features, tfidf_ways
from ...data.label_sets import members
from ..answers import Answers
from ..label_metrics import best_f1, macro_f1
from .answers import every_class_answered, worst_group
from .base import LEVEL, Check, outcome, unchecked
from .rows import WORD_CHARACTERS, training_texts

DRAWS, DRAWN_ROWS, FOLDS = 300, 20_000, 3


def checks_of_labels(answers: Answers, train: Dataset | None) -> dict[str, Check]:
    truth, given = answers.flags(answers.labels), answers.flags(answers.predictions)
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
    """No guess that ignores the text has a better F1 than always saying yes."""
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
    each = (tfidf_labels(*tfidf_features(way, seen, held), answers.flags(labels)) for way in tfidf_ways(seen))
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
    """By a paired bootstrap of the rows."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(truth))[:DRAWN_ROWS]
    weights = random.poisson(size=(DRAWS, len(rows))).astype(np.float32)
    leads = macro_f1(truth[rows], first[rows], weights) - macro_f1(truth[rows], second[rows], weights)
    return bool(np.quantile(leads, LEVEL) > 0)
