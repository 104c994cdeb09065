"""Split a fall in accuracy among its causes.

The new rows are reweighted to undo one change after another: the mix of labels, then each link to the label that has
changed, then the share of rows that are of a new kind. What a step gives back of the accuracy is its part of the fall,
so the parts add up. Only the model's errors on the new rows count, since it may have been trained on the old ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import chi2_contingency, false_discovery_control, fisher_exact, norm

from ..cues.table import neg_log_p
from .comparison import WITHIN, Comparison

Finding = dict[str, Any]

LEVEL = 0.01  # of false alarms, for each of the three kinds of change
CANDIDATES = 200
MOST_LINKS = 8
LEAST_FALL = 0.01  # that a finding accounts for
MOST_WEIGHT = 10.0  # of a step, or a few rows would stand for a whole group
UNLIKE = 0.95  # a row is of a new kind if it is more unlike the old rows than this share of them are
EXAMPLES = 3
WORDINGS = 5  # that are named of a new kind of row


@dataclass
class Answered:
    """The compared rows' labels, and the model's answers to the new ones."""

    comparison: Comparison
    labels: np.ndarray  # (rows,)
    classes: list[str]
    answers: np.ndarray  # (rows,); -1 for the old rows, and for a label that no row has
    counted: np.ndarray  # (rows,); whether a new row may be looked at

    @property
    def old(self) -> np.ndarray:
        return ~self.comparison.is_new

    @property
    def new(self) -> np.ndarray:
        return self.comparison.is_new & self.counted

    def accuracy(self, weights: np.ndarray) -> float:
        return float(weights @ (self.answers == self.labels) / weights.sum())

    def table(self, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(groups, classes): the rows' total weights."""
        cells, count = groups * len(self.classes) + self.labels, len(self.classes)
        return np.bincount(cells, weights, (groups.max() + 1) * count).reshape(-1, count)

    def rates(self, among: np.ndarray) -> dict[str, Any]:
        """Return how many of the old rows and of the new are `among` these, and their mix of labels."""
        found = {}
        for name, side in (("then", self.old), ("now", self.new)):
            counts = np.bincount(self.labels[among & side], minlength=len(self.classes))
            found[name] = {"rows": int(counts.sum()), "share": float(counts.sum() / side.sum())}
            found[name]["labels"] = dict(zip(self.classes, (counts / max(counts.sum(), 1)).tolist(), strict=True))  # type: ignore[assignment]
        return found

    def mistakes(self, among: np.ndarray, cue: int | None = None) -> list[dict[str, Any]]:
        rows = np.flatnonzero(among & self.new & (self.answers != self.labels))[:EXAMPLES].tolist()
        names = [*self.classes, "another label"]
        return [
            self.comparison.example(row, cue) | {"label": names[self.labels[row]], "answer": names[self.answers[row]]}
            for row in rows
        ]


def find_causes(rows: Answered, before: float, fell: bool) -> tuple[list[Finding], dict[str, float]]:
    """Return the findings, worst first, and the fall's parts.

    `before` is the accuracy on old rows. `fell` says whether a model that has not seen those clearly does worse now.
    """
    given = rows.new.astype(float)
    weights = _as_before(rows, np.zeros_like(rows.labels), given)
    mix = rows.accuracy(weights) - rows.accuracy(given)
    findings = [_mix_finding(rows, mix)] if mix >= LEAST_FALL and _mix_changed(rows) else []
    for cue, undone in _changed_links(rows, weights):
        findings.append(_link_finding(rows, cue, rows.accuracy(undone) - rows.accuracy(weights)))
        weights = undone
    findings += _new_kinds(rows, weights, before, fell)
    findings = [finding | {"errors": round(finding["fall"] * given.sum())} for finding in findings]
    parts = {kind: sum(own["fall"] for own in findings if own["kind"] == kind) for kind in ("link", "new rows", "mix")}
    parts["unexplained"] = before - rows.accuracy(given) - sum(parts.values())
    return sorted(findings, key=lambda finding: -finding["fall"]), parts


def _as_before(rows: Answered, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Reweight the new rows so that each group has the old rows' mix of labels, and keeps its size. Group -1 stays."""
    groups = groups + 1
    then, now = rows.table(groups, rows.old), rows.table(groups, weights)
    sizes = now.sum(1, keepdims=True)
    then = then + 2 * now / sizes.clip(1e-9)  # a group that few old rows are in stays as it is
    factors = (then / then.sum(1, keepdims=True).clip(1e-9) * sizes / now.clip(1e-9)).clip(max=MOST_WEIGHT)
    factors *= sizes / (factors * now).sum(1, keepdims=True).clip(1e-9)
    factors[0] = 1
    return np.asarray(weights * factors[groups, rows.labels])


def _mix_changed(rows: Answered) -> bool:
    counts = np.vstack([rows.table(np.zeros_like(rows.labels), side) for side in (rows.old, rows.new)])
    return bool(chi2_contingency(counts[:, counts.any(0)]).pvalue < LEVEL)


def _link_changes(rows: Answered, cues: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the p-values that each cue's odds ratios with the labels are as they were."""
    holds, one_hot = rows.comparison.table.holds[:, cues], np.eye(len(rows.classes))[rows.labels]
    effective = weights * weights.sum() / (weights**2).sum()  # uneven weights are worth fewer rows
    sides = [one_hot * side[:, None] for side in (rows.old, effective)]
    counts, totals = np.stack([holds.T @ side for side in sides], 1), np.stack([side.sum(0) for side in sides])
    return np.exp(-neg_log_p(np.minimum(counts, totals), totals).clip(0)) if len(cues) else np.empty(0)


def _changed_links(rows: Answered, weights: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Give the cue that accounts for most of what is left, with the weights that undo its change; and so on."""
    comparison = rows.comparison
    p_values = _link_changes(rows, np.arange(len(comparison.table.cues)), rows.new.astype(float))
    cues = np.argsort(p_values, kind="stable")[:CANDIDATES]
    cues = cues[false_discovery_control(p_values)[cues] < LEVEL] if len(cues) else cues
    for _ in range(MOST_LINKS):
        p_values = _link_changes(rows, cues, weights)
        # A word that only comes with an earlier finding has no change left.
        left = cues[np.argsort(p_values, kind="stable")][np.sort(p_values) < LEVEL / max(len(cues), 1)]
        undone = [_as_before(rows, comparison.groups(cue), weights) for cue in left]
        gains = [rows.accuracy(each) - rows.accuracy(weights) for each in undone]
        if not gains or max(gains) < LEAST_FALL:
            return
        best = int(np.argmax(gains))
        yield int(left[best]), (weights := undone[best])
        cues = np.setdiff1d(cues, comparison.alike(left[best]))


def _mix_finding(rows: Answered, fall: float) -> Finding:
    rates = rows.rates(np.ones_like(rows.new))
    grown = max(rows.classes, key=lambda name: rates["now"]["labels"][name] - rates["then"]["labels"][name])
    examples = rows.mistakes(rows.labels == rows.classes.index(grown))
    return {"kind": "mix", "text": grown, "rows": "all rows", "fall": fall, "examples": examples, "repairs": {}} | rates


def _link_finding(rows: Answered, cue: int, fall: float) -> Finding:
    holders = rows.comparison.holders(cue)
    found = {"kind": "link", "fall": fall, "examples": rows.mistakes(holders, cue)}
    return found | rows.comparison.describe(cue) | rows.rates(holders)


def unlike_rows(comparison: Comparison, new: np.ndarray) -> np.ndarray:
    """(rows,): those of a new kind, the few old ones included; none, unless the `new` rows clearly have more."""
    old = ~comparison.is_new
    is_unlike = comparison.unlikeness > np.quantile(comparison.unlikeness[old], UNLIKE)
    counts = [[is_unlike[side].sum(), (~is_unlike[side]).sum()] for side in (new, old)]
    return is_unlike & bool(fisher_exact(counts, alternative="greater").pvalue < LEVEL / 10)


def _new_kinds(rows: Answered, weights: np.ndarray, before: float, fell: bool) -> list[Finding]:
    is_unlike = unlike_rows(rows.comparison, rows.new)
    unlike, usual = rows.new & is_unlike, rows.new & ~is_unlike
    if fell and unlike.sum() > usual.sum():  # too few of the old kind are left to compare with
        reference = before
    elif unlike.any() and usual.any() and errs_more(rows, is_unlike):
        reference = min(rows.accuracy(weights * usual), before)
    else:
        return []
    if (fall := (reference - rows.accuracy(weights * unlike)) * weights[unlike].sum() / weights.sum()) < LEAST_FALL:
        return []
    commoner, rarer = (
        [rows.comparison.describe(cue) for cue in changed_in_frequency(rows.comparison, *sides)[:WORDINGS]]
        for sides in ((unlike, rows.old), (rows.old, unlike))
    )
    found = {"kind": "new rows", "text": commoner[0]["text"] if commoner else "new rows", "fall": fall}
    found |= {"rows": "rows unlike the old ones", "examples": rows.mistakes(unlike)} | rows.rates(is_unlike)
    # What the model learned to rely on, and no longer finds, is worth trying to take out.
    repairs = [own["repairs"] for own in rarer]
    names = {"commoner": [own["rows"] for own in commoner], "rarer": [own["rows"] for own in rarer]}
    return [found | names | {"repairs": {}, "repairs_of_rarer": repairs}]


def errs_more(rows: Answered, among: np.ndarray) -> bool:
    """Say whether these new rows have clearly more errors than others of the same label (Mantel and Haenszel)."""
    groups, is_wrong = among.astype(int), rows.answers != rows.labels
    sizes, errors = rows.table(groups, rows.new), rows.table(groups, rows.new & is_wrong)
    total = sizes.sum(0).clip(2)
    rate = errors.sum(0) / total
    variance = (sizes.prod(0) * rate * (1 - rate) / (total - 1)).sum()
    return bool((errors[1] - sizes[1] * rate).sum() - 0.5 > norm.isf(LEVEL) * np.sqrt(variance))


def changed_in_frequency(comparison: Comparison, inside: np.ndarray, outside: np.ndarray) -> list[int]:
    """Return the cues that at least twice as many of the rows `inside` hold, by the share that they gain."""
    if not comparison.table.cues:
        return []
    counts = np.stack([comparison.table.holds.T @ side.astype(float) for side in (inside, outside)], 1)
    totals = np.array([inside.sum(), outside.sum()])
    shares, is_clear = counts / totals, neg_log_p(counts[:, None], totals[None]) > np.log(len(counts) / LEVEL)
    gains = (shares[:, 0] - shares[:, 1]) * (is_clear & (shares[:, 0] > 2 * shares[:, 1]) & ~comparison.is_overlooked)
    found, told = list[int](), set[int]()
    for cue in np.argsort(-gains, kind="stable")[: min((gains > 0).sum(), CANDIDATES)].tolist():
        own = comparison.holders(cue) & inside
        # One that hardly occurs without an earlier one, as a longer phrase of it, is nothing new.
        if (
            cue not in told
            and len(found) < 2 * WORDINGS
            and all(comparison.holders(other)[own].mean() < WITHIN for other in found)
        ):
            found.append(cue)
            told.update(comparison.alike(cue))
    return found
