"""Tests of how cues go with labels. Counts are (cues, environments, classes), and `totals` (environments, classes)."""

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

CELLS_AT_ONCE = 2_000_000
FITTING_ROUNDS = 60
LEVEL, FAMILY_LEVEL = 0.05, 1e-5
CROWD, STANDING_OUT = 30, 10
MOST_RAISED = 3


def neg_log_p(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Per cue, -log p: that its odds ratios with the labels are the same in every environment.

    With one environment, that it has no link to the labels. Environments may differ in their mix of labels and in
    how common a cue is, and neither counts.
    """
    parts = np.array_split(counts, counts.size // CELLS_AT_ONCE + 1)
    return np.concatenate([_neg_log_p(np.stack([part, totals - part], axis=1).astype(float)) for part in parts])


def outliers(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The few cues that predict the labels, and do so differently in different environments, clearest first.

    Where environments differ throughout, as domains do, many cues would pass the test, the right ones among them.
    A cue must then stand far out from the crowd.
    """
    if len(counts) == 0:
        return np.empty(0, int)
    scores, bar = neg_log_p(counts, totals), np.log(len(counts) / LEVEL)
    predictive = neg_log_p(counts.sum(1, keepdims=True), totals.sum(0, keepdims=True)) > bar
    bar *= min(len(totals) - 1, MOST_RAISED)  # over many environments, even "not" gathers small differences
    order = np.argsort(-scores, kind="stable")
    if len(order) > CROWD and (crowd := scores[order[CROWD]]) > np.log(10 * len(order) / CROWD):
        bar = max(bar, STANDING_OUT * crowd)  # ten times as many cues reach `crowd` as chance would have it
    return order[(predictive & (scores > bar))[order]]


def families(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The cues that lean to one class, if their link to it differs between environments when they are counted as one.

    Each may be too rare for a test of its own. It is for cues of which a row seldom holds two, such as whole phrases.
    """
    if len(counts) == 0:
        return np.empty(0, int)
    pooled = counts.sum(1, keepdims=True)
    predictive = neg_log_p(pooled, totals.sum(0, keepdims=True)) > np.log(len(counts) / LEVEL)
    leaning = np.where(predictive, (pooled[:, 0] / totals.sum(0).clip(1)).argmax(1), -1)
    together = np.stack([counts[leaning == label].sum(0) for label in range(totals.shape[1])])
    is_unstable = neg_log_p(np.minimum(together, totals), totals) > -np.log(FAMILY_LEVEL) * (len(totals) - 1)
    return np.flatnonzero(predictive & is_unstable[leaning])


def _neg_log_p(seen: np.ndarray) -> np.ndarray:
    """`seen` is (cues, with or without the cue, environments, classes)."""
    several = seen.shape[2] > 1
    expected = np.ones_like(seen)
    # Iterative proportional fitting, to the margins that the hypothesis leaves free.
    margins = {axis: seen.sum(axis, keepdims=True) for axis in ((1, 2, 3) if several else (1, 3))}
    moving = np.arange(len(seen))
    for _ in range(FITTING_ROUNDS):
        fitted = expected[moving]
        for axis, margin in margins.items():
            fitted *= margin[moving] / fitted.sum(axis, keepdims=True).clip(1e-300)
        changed = np.abs(fitted - expected[moving]).max((1, 2, 3), initial=0) > 1e-3
        expected[moving], moving = fitted, moving[changed]

    # On small counts each statistic overstates the evidence, and in different tables: trust the lower.
    expected = expected.clip(1e-300)
    likelihood_ratio = 2 * xlogy(seen, seen / expected).sum((1, 2, 3))
    pearson = ((seen - expected) ** 2 / expected).sum((1, 2, 3))
    statistic = np.minimum(likelihood_ratio, pearson).clip(0)
    environments = (seen.sum(3) > 0).all(1).sum(1) - 1 if several else 1
    freedom = np.maximum(environments * (seen.shape[3] - 1), 1)
    p_values = chdtrc(freedom, statistic)
    # Where p underflows, the first term of the tail's expansion keeps the order.
    far_tail = statistic / 2 - xlogy(freedom / 2 - 1, statistic.clip(1) / 2) + gammaln(freedom / 2)
    return np.where(p_values > 1e-300, -np.log(p_values.clip(1e-300)), far_tail)


def told_alone(groups: np.ndarray, labels: np.ndarray) -> float:
    """The balanced accuracy of answering each half of the rows by the class that its group favours in the other."""
    halves = np.zeros((2, groups.max() + 1, labels.max() + 1), int)
    np.add.at(halves, (np.random.default_rng(0).permutation(len(labels)) % 2, groups, labels), 1)
    totals = halves.sum((0, 1)).clip(1)
    answers = (halves[::-1] / totals).argmax(2)[..., None] == np.arange(len(totals))
    return float(((halves * answers).sum((0, 1)) / totals).mean())
