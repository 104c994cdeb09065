"""Does the environment still help? A fresh probe of held-out rationales, independent of any aware head."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression

from ..cues.table import CueTable

FOLDS = 5
MIN_ROWS = 20  # that hold a cue, for it to be tested
MAX_CUES, MAX_CLASSES = 10, 20
LEVEL = 0.05
CONFIDENCE = "(the model's confidence)"


@dataclass
class Gap:
    """How much lower the loss is, in nats per row, for a probe that is told the environment."""

    mean: float
    error: float  # standard
    cues: list[str]  # whose link to the label differs between environments, clearest first


def environment_gap(
    rationales: Sequence[Iterable[str]], probabilities: np.ndarray, labels: np.ndarray, environments: Sequence[Hashable]
) -> Gap:
    """Compare two cross-validated corrections of a model's answers, of which one may differ by environment.

    Both know each environment's mix of labels, which no choice of rationale could hide. Only cues that pass a test
    on the other folds get a term per environment, so with nothing to find the gap is exactly zero.

    Args:
        rationales: The cues in each row's rationale, such as its words.
        probabilities: (rows, classes), from the model.
        labels: (rows,) class numbers.
    """
    probabilities, labels = _commonest_classes(probabilities, labels)
    logits = np.log(probabilities.clip(1e-6))
    logits -= logits.mean(1, keepdims=True)
    names, cues = _cue_matrix(rationales, logits)
    places = np.unique(np.array(environments, dtype=str), return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(places)), (np.arange(len(places)), places)))
    gains, folds = np.zeros(len(labels)), np.random.default_rng(0).permutation(len(labels)) % FOLDS
    known = sparse.hstack([sparse.csr_array(logits), members], format="csr")

    def unstable(rows: np.ndarray) -> np.ndarray:
        if len(rows) < MIN_ROWS or len(set(labels[rows])) < probabilities.shape[1]:
            return rows[:0]
        expected = _fit(known[rows], labels[rows]).predict_proba(known[rows])
        return _unstable_cues(cues[rows], expected, labels[rows], members[rows])

    for fold in range(FOLDS):
        fitted, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if len(chosen := unstable(fitted)):
            agnostic = sparse.hstack([known, cues[:, chosen]], format="csr")
            aware = sparse.hstack([agnostic, *(members * cues[:, [cue]].toarray() for cue in chosen)], format="csr")
            for sign, design in ((1, aware), (-1, agnostic)):
                answers = _fit(design[fitted], labels[fitted]).predict_proba(design[held])
                gains[held] += sign * np.log(answers[np.arange(len(held)), labels[held]].clip(1e-6))
    found = dict.fromkeys(names[cue] for cue in unstable(np.arange(len(labels))))
    return Gap(float(gains.mean()), float(gains.std() / len(gains) ** 0.5), list(found))


def _commonest_classes(probabilities: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Past `MAX_CLASSES` the rarer ones count as one: the probe's fits grow with the square of their number."""
    if probabilities.shape[1] <= MAX_CLASSES:
        return probabilities, labels
    order = np.argsort(-np.bincount(labels, minlength=probabilities.shape[1]), kind="stable")
    common, rest = probabilities[:, order[: MAX_CLASSES - 1]], probabilities[:, order[MAX_CLASSES - 1 :]]
    return np.c_[common, rest.sum(1)], order.argsort()[labels].clip(max=MAX_CLASSES - 1)


def _cue_matrix(rationales: Sequence[Iterable[str]], logits: np.ndarray) -> tuple[list[str], sparse.csr_array]:
    """The logits count as cues, since a generator may pass a shortcut on without selecting it."""
    table = CueTable.of(rationales, MIN_ROWS)
    matrix = sparse.hstack([table.holds, sparse.csr_array(logits[:, 1:])], format="csr")
    return [*table.cues, *[CONFIDENCE] * (logits.shape[1] - 1)], matrix


def _unstable_cues(
    cues: sparse.csr_array, expected: np.ndarray, labels: np.ndarray, members: sparse.csr_array
) -> np.ndarray:
    """A score test per cue and class for slopes that differ between environments, with Bonferroni's correction."""
    chances = np.ones(cues.shape[1])
    classes = expected.shape[1]
    tested = range(classes == 2, classes)  # of two classes, one says it all
    for label in tested:
        chance = expected[:, [label]]
        slopes = (cues.T @ (members * ((labels[:, None] == label) - chance))).toarray()  # (cues, environments)
        curvatures = (cues.power(2).T @ (members * (chance * (1 - chance)))).toarray() + 1
        statistic = (slopes**2 / curvatures).sum(1) - slopes.sum(1) ** 2 / curvatures.sum(1)
        chances = np.minimum(chances, stats.chi2.sf(statistic, max(members.shape[1] - 1, 1)))
    best = chances.argsort(kind="stable")[:MAX_CUES]
    return best[chances[best] < LEVEL / (len(chances) * len(tested))]


def _fit(design: sparse.csr_array, labels: np.ndarray) -> LogisticRegression:
    return LogisticRegression(max_iter=1000).fit(design, labels)
