"""The verdict's checks of a model that gives a row several labels."""

import numpy as np

from ..targets.metrics import macro_f1
from .answer_checks import LEVEL, Check, every_class_answered, outcome, unchecked, worst_group
from .answers import Answers
from .baselines import Rival

DRAWS = 300  # of a bootstrap
DRAWN_ROWS = 20_000


def checks_of_labels(answers: Answers, rivals: list[Rival], training_rows: int) -> dict[str, Check]:
    """Check the answers beside guessing and the `rivals`, and for every label and environment."""
    truth, given = answers.encoded(answers.labels) > 0, answers.encoded(answers.predictions) > 0
    rows, places = truth.nonzero()
    names = np.array(list(answers.results[0]["probabilities"]), dtype=object)
    environments = np.array(answers.environments or [None] * len(truth), dtype=object)
    return {
        "accuracy": _better_than_guessing(truth, given),
        "baseline": _beside_tfidf(truth, given, rivals, training_rows),
        "classes": every_class_answered(list(names[places]), list(names[given.nonzero()[1]])),
        "shortcuts": unchecked("Where a row has several labels, nothing looks for shortcuts."),
        # How often each label is found where it applies.
        "worst_environment": worst_group(given[rows, places], list(names[places]), list(environments[rows])),
    }


def _better_than_guessing(truth: np.ndarray, given: np.ndarray) -> Check:
    """Compare macro F1 with always saying yes, which no guess that ignores the text can beat."""
    always = np.ones_like(given)
    passed, reached, chance = _clearly_ahead(truth, given, always), macro_f1(truth, given), macro_f1(truth, always)
    summary = (
        f"The macro F1 of {reached:.1%} on {len(truth):,} rows is {'' if passed else 'not '}clearly better than that "
        f"of giving every label to every row ({chance:.0%})."
    )
    return {"passed": passed, "summary": summary, "macro_f1": float(reached), "chance": float(chance)}


def _beside_tfidf(truth: np.ndarray, given: np.ndarray, rivals: list[Rival], training_rows: int) -> Check:
    if not rivals:
        return unchecked("To compare it with TF-IDF takes the training rows.")
    rival = max(rivals, key=lambda own: float(macro_f1(truth, own.given)))
    reached, of_rival = macro_f1(truth, given), float(macro_f1(truth, rival.given))
    seen = "the same" if rival.rows == training_rows else f"{rival.rows:,} of the"
    summary = (
        f"Macro F1 is {reached:.1%}, and that of TF-IDF with tuned thresholds on {seen} training rows {of_rival:.1%}."
    )
    passed: bool | None
    if _clearly_ahead(truth, rival.given, given):
        passed, finding = False, "The model is clearly behind TF-IDF."
    elif _clearly_ahead(truth, given, rival.given):
        passed, finding = True, "The model is clearly ahead."
    else:
        passed, finding = outcome(False, len(truth)), "These rows cannot tell the model and TF-IDF apart."
    return {"passed": passed, "summary": f"{summary} {finding}", "tfidf": of_rival}


def _clearly_ahead(truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Say whether the first has the better macro F1, by a paired bootstrap of the rows."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(truth))[:DRAWN_ROWS]
    weights = random.poisson(size=(DRAWS, len(rows))).astype(np.float32)
    leads = macro_f1(truth[rows], first[rows], weights) - macro_f1(truth[rows], second[rows], weights)
    return bool(np.quantile(leads, LEVEL) > 0)
