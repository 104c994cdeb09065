"""The verdict's checks of rationales: whether they hold a shortcut, give the label away by shape, or say nothing."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from ..cues.table import CueTable
from ..fitting.constants import STEADIER_ERRORS, UNDECIDED_ERRORS
from ..model.inputs.kinds import InputKind
from .answer_checks import MIN_ROWS, Check, Z, outcome, unchecked
from .parts import BINS, PARTS

FOLDS = 5
CUE_ROWS = 20  # that hold a cue, for it to be tested
MAX_CUES = 10
MAX_CLASSES = 20
LEVEL = 0.05
CONFIDENCE = "(the model's confidence)"
FEW_ROWS = 1500  # to find a gap
MASK_FOLDS = 3
MASK_CLASSES = 10
TELLING = 0.05  # the gain in balanced accuracy from which a mask counts as carrying the label
TELLING_SHARE = 0.5  # or this share of the model's own gain
MANY_SENTENCES = 4
NEARLY_WHOLE = 0.75
FIXED = 0.9  # the share of selected words that position alone must explain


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
        if len(rows) < CUE_ROWS or len(set(labels[rows])) < probabilities.shape[1]:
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
    table = CueTable.of(rationales, CUE_ROWS)
    matrix = sparse.hstack([table.holds, sparse.csr_array(logits[:, 1:])], format="csr")
    return [*table.cues, *repeat(CONFIDENCE, logits.shape[1] - 1)], matrix


def _unstable_cues(
    cues: sparse.csr_array, expected: np.ndarray, labels: np.ndarray, members: sparse.csr_array
) -> np.ndarray:
    """A score test per cue and class for slopes that differ between environments, with Bonferroni's correction."""
    chances = np.ones(cues.shape[1])
    classes = expected.shape[1]
    tested = [1] if classes == 2 else range(classes)  # of two classes, one says it all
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


def invariance(
    results: Sequence[dict[str, Any]],
    cues: Sequence[list[str]],
    labels: Sequence[str],
    environments: Sequence[str | None],
) -> Check:
    rows = [row for row, name in enumerate(environments) if name is not None]
    if len(rows) < MIN_ROWS or len({environments[row] for row in rows}) < 2:
        return unchecked(f"To see whether the environment still helps takes {MIN_ROWS} rows from two or more.")
    classes = list(results[0]["probabilities"])
    gap = environment_gap(
        [cues[row] for row in rows],
        np.array([list(results[row]["probabilities"].values()) for row in rows]),
        np.array([classes.index(labels[row]) for row in rows]),
        [environments[row] for row in rows],
    )
    low, high = gap.mean - Z * gap.error, gap.mean + Z * gap.error
    figures = f"{gap.mean:.3f} nats per row, 95% interval {low:.3f} to {high:.3f}, on {len(rows):,} rows"
    if low > 0:
        summary = f"Knowing the environment still helps ({figures}), so the rationales may hold a shortcut."
        if gap.cues:
            summary += f" Look at: {', '.join(gap.cues[:5])}."
    elif gap.error:
        summary = f"Knowing the environment does not clearly help ({figures})."
    else:
        summary = f"In {len(rows):,} rationales, no cue's link to the label clearly differs between environments."
    if low <= 0 and len(rows) < FEW_ROWS:
        summary += " So few rows can hide a shortcut."
    passed = outcome(low > 0, len(rows), FEW_ROWS)
    return {"passed": passed, "summary": summary, "gap": gap.mean, "interval": [low, high], "rows": len(rows)}


def with_game(check: Check, game: dict[str, Any] | None) -> Check:
    """Add to the check of invariance what the game's own test found, on training rows that its players had not seen.

    Args:
        game: The config's record of it. None where a model's rationales are not chosen by that game.
    """
    if game is None:
        return check
    doubt = None
    if (lead := game.get("steadier_by")) is None:
        said = "The game was not played, so nothing has tested whether one subject's link to the label is steadier."
        doubt = "the environments were not used to choose the rationales", "train with invariance, as by default"
    elif lead > STEADIER_ERRORS:
        said = f"The game found a subject whose link to the label is the steadiest, by {lead:.1f} standard errors."
    elif lead > UNDECIDED_ERRORS:
        said = f"The game is undecided: one subject is steadier by {lead:.1f} standard errors, which is too few."
        doubt = "the game could not decide on a subject", "give it more rows, or describe the subject with `about`"
    else:
        said = "The game found no subject whose link to the label is steadier than the rest's."
    check = check | game | {"summary": f"{said} {check['summary']}"}
    if doubt is None or check["passed"] is False:
        return check
    return check | {"passed": None, "doubt": doubt[0], "step": doubt[1]}


def mask_carries_label(masks: Sequence[np.ndarray], labels: Sequence[str], right: np.ndarray, kind: InputKind) -> Check:
    """Fit a probe to the masks alone, and compare its gain over the inputs' length with the model's own.

    Args:
        right: Whether the model answered each row rightly.
    """
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MASK_CLASSES]  # the probe grows a tree for each
    rows = np.flatnonzero((counts[classes] >= MIN_ROWS // 10) & np.isin(classes, commonest)).tolist()
    if len(rows) < MIN_ROWS or len(set(classes[rows])) < 2:
        return unchecked(f"To see whether the mask alone carries the label takes {MIN_ROWS} rows of two classes.")
    parts = PARTS[kind.name]
    shapes, classes = np.array([parts.outline(masks[row]) for row in rows]), classes[rows]
    weights = len(rows) / counts[classes] / len(set(classes))

    def hits(features: np.ndarray) -> np.ndarray:
        probe = HistGradientBoostingClassifier(max_iter=30, max_depth=3, class_weight="balanced", random_state=0)
        return (cross_val_predict(probe, features, classes, cv=MASK_FOLDS) == classes) * weights

    by_mask, by_length = hits(shapes), hits(shapes[:, :1])
    gains = by_mask - by_length
    margin = Z * gains.std() / len(gains) ** 0.5
    floor = max(by_length.mean(), 1 / len(set(classes)))
    gain, of_model = by_mask.mean() - floor, (right[rows] * weights).mean() - floor
    passed = not (gain - margin >= TELLING or gain >= max(TELLING_SHARE * of_model, TELLING, margin / 2))
    figures = (
        f"a probe that sees no {kind.part} is right {by_mask.mean():.0%} of the time, and {by_length.mean():.0%} "
        f"by {parts.beside_the_mask}"
    )
    opening = "The size and place of the rationale alone"
    summary = f"{opening} {'say little of' if passed else 'give away'} the label: {figures}."
    if not passed:
        summary += f" The highlighted {kind.part}s may not be the reason: `invrat evaluate --judge` tells."
    return {
        "passed": passed,
        "summary": summary,
        "accuracy": float(by_mask.mean()),
        "baseline": float(by_length.mean()),
    }


def selection_depends_on_input(
    masks: Sequence[np.ndarray], kind: InputKind, has_shares: bool, long: Sequence[np.ndarray] = ()
) -> Check:
    """How much of each selection lies in the places that are selected most often in the other half of the rows.

    `long` are the masks of the texts that have many sentences.
    """
    if len(long) >= MIN_ROWS // 5 and (shown := sum(map(np.sum, long)) / sum(map(len, long))) >= NEARLY_WHOLE:
        summary = f"The rationales of {len(long):,} texts with many sentences are {shown:.0%} of them, and say little."
        return {"passed": False, "summary": summary, "shown": float(shown)}
    if len(masks) < MIN_ROWS:
        return unchecked(f"To see whether the selection depends on the {kind.whole} takes {MIN_ROWS} rows.")
    partial = [mask.flatten().astype(int) for mask in masks if 0 < mask.sum() < mask.size]
    if len(partial) < (1 - FIXED) * len(masks):
        if has_shares:
            return {"passed": True, "summary": "Nearly every text is kept whole, so go by the shares of its words."}
        return {"passed": False, "summary": f"Nearly every {kind.whole} is kept whole, so the rationales say nothing."}
    ways = (np.arange, lambda size: np.arange(size)[::-1], lambda size: np.arange(size) * 2 * BINS // size)
    share = max(_explained(partial, [way(len(mask)) for mask in partial]) for way in ways)
    chance = sum(mask.sum() ** 2 / len(mask) for mask in partial) / sum(mask.sum() for mask in partial)
    passed = bool(share - chance < FIXED * (1 - chance))
    opening = f"The selection {'' if passed else 'hardly '}depends on the {kind.whole}"
    summary = f"{opening}: position alone finds {share:.0%} of the selected {kind.part}s, and chance {chance:.0%}."
    return {"passed": passed, "summary": summary, "by_position": share, "by_chance": float(chance)}


def _explained(masks: Sequence[np.ndarray], places: Sequence[np.ndarray]) -> float:
    seen, width = np.concatenate(places[::2]), max(map(max, places)) + 1
    rates = np.bincount(seen, np.concatenate(masks[::2]), width) / (np.bincount(seen, minlength=width) + 1)
    held = list(zip(masks[1::2], places[1::2], strict=True))
    found = sum(mask[np.argsort(-rates[place], kind="stable")[: mask.sum()]].sum() for mask, place in held)
    return float(found / sum(mask.sum() for mask, _ in held))
