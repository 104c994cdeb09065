"""The whole additive fit: every column's votes, less those that environments dispute, and the pairs that pay."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import chi2, false_discovery_control
from sklearn.linear_model import LogisticRegression

from .constants import (
    GAIN_PRECISION,
    GROUPS,
    MAX_PAIRS,
    MIN_SHIFT_ROWS,
    PAIR_LEVEL,
    PAIR_PAYS,
    STRONG_GAIN,
    TESTED_COLUMNS,
)
from .shapes import Binned, Shapes, fit_shapes

# These only bound the time.
SHIFT_ROWS = 20_000  # of one environment
SHIFT_VOTES = 20_000_000  # rows times columns times classes
PAIRED_ROWS = 30_000
PAIRED_CLASSES = 4


@dataclass
class Shift:
    column: int
    gains: dict[int, float]  # by environment; 1 where the vote is as it should be
    q_value: float
    trust: float  # from 0 to 1: the gain that is left if the next environment falls as far again below the lowest


def shifting_columns(
    votes: Sequence[np.ndarray], rest: np.ndarray, labels: np.ndarray, environments: np.ndarray, rate: float
) -> list[Shift]:
    """Find the columns whose (rows, classes) votes shift between environments, at this false discovery `rate`."""
    # Each row is a contest between the two classes that the fit finds likeliest.
    rivals = np.sort(np.argsort(-(rest + sum(votes)), axis=1)[:, :2])
    leads = np.stack([np.diff(np.take_along_axis(cast, rivals, 1))[:, 0] for cast in (*votes, rest)], 1)
    is_contest, wins = (rivals == labels[:, None]).any(1), rivals[:, 1] == labels
    found = {}
    for environment in np.unique(environments).tolist():
        rows = np.flatnonzero(is_contest & (environments == environment))[:SHIFT_ROWS]
        if len(rows) >= MIN_SHIFT_ROWS and len(set(wins[rows])) > 1:
            found[environment] = _gains(leads[rows], wins[rows], leads.std(0) + 1e-9)
    if len(found) < 2:
        return []
    gains, errors = np.array(list(found.values())).swapaxes(0, 1)[..., :-1]  # (environments, columns)
    # Where labels are noisier every gain is lower, and no column is to blame.
    is_strong = (gains / errors**2).sum(0) > STRONG_GAIN * np.sqrt((errors**-2).sum(0))
    typical = np.median(np.c_[gains[:, is_strong], np.ones(len(gains))], axis=1, keepdims=True).clip(0.1)
    q_values = false_discovery_control(np.maximum(_alike(gains, errors), _alike(gains / typical, errors / typical)))
    lowest, highest = ((gains + errors) / typical).min(0), ((gains - errors) / typical).max(0)
    trust = (lowest - (highest - lowest).clip(0)).clip(0, 1)
    return [
        Shift(column, dict(zip(found, gains[:, column].tolist(), strict=True)), *map(float, (q_value, trust[column])))
        for column, q_value in sorted(enumerate(q_values), key=lambda pair: pair[1])
        if q_value < rate
    ]


def _gains(leads: np.ndarray, wins: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit each column's gain and its standard error, which is vast for a column that does not vary here."""
    features = (leads - leads.mean(0)) / spreads
    fit = LogisticRegression(C=1 / GAIN_PRECISION, solver="newton-cholesky").fit(features, wins)
    sureness, features = expit(fit.decision_function(features)), np.c_[features, np.ones(len(wins))]
    curvature = (features.T * (sureness * (1 - sureness))) @ features + 1e-6 * np.eye(features.shape[1])
    return fit.coef_[0] / spreads, np.sqrt(np.linalg.inv(curvature).diagonal()[:-1]) / spreads


def _alike(gains: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The p-values of Cochran's Q."""
    mean = np.average(gains, axis=0, weights=errors**-2)
    return chi2.sf((((gains - mean) / errors) ** 2).sum(0), len(gains) - 1)


def paying_pairs(
    columns: Sequence[Binned], labels: np.ndarray, logits: np.ndarray, weights: np.ndarray
) -> list[tuple[int, int]]:
    """Find the pairs of columns that would mend the errors of these logits, by a score test. The best come first."""
    rows = np.flatnonzero(np.random.default_rng(0).permutation(len(labels)) < PAIRED_ROWS)
    holds = np.hstack([np.eye(GROUPS, dtype=np.float32)[column.coarse[rows]] for column in columns])
    probabilities, labels = softmax(logits[rows], 1).astype(np.float32), labels[rows]
    # Of two classes, the second says what the first does.
    classes = np.argsort(-np.bincount(labels), kind="stable")[: min(logits.shape[1] - 1, PAIRED_CLASSES)]

    def by_cell(values: np.ndarray) -> np.ndarray:
        """(columns, columns, groups, groups): their sums."""
        return (
            ((holds.T * (values * weights[rows]).astype(np.float32)) @ holds)
            .reshape(len(columns), GROUPS, len(columns), GROUPS)
            .swapaxes(1, 2)
        )

    statistic = freedom = np.zeros((len(columns), len(columns)))
    for number in classes:
        chances = probabilities[:, number]
        errors, variances = by_cell((labels == number) - chances), by_cell(chances * (1 - chances))
        # The 1 keeps cells with hardly a row from counting, on both sides.
        statistic = statistic + (errors**2 / (variances + 1)).sum((2, 3))
        freedom = freedom + (variances / (variances + 1)).sum((2, 3))
    pairs, gains = list(combinations(range(len(columns)), 2)), (statistic - freedom) / 2 / weights[rows].sum()
    is_clear = (chi2.sf(statistic, freedom.clip(1)) * len(pairs) < PAIR_LEVEL) & (gains > PAIR_PAYS)
    return sorted((pair for pair in pairs if is_clear[pair]), key=lambda pair: -gains[pair])[:MAX_PAIRS]


@dataclass
class AdditiveFit:
    base: np.ndarray
    votes: list[np.ndarray]  # for each column (bins, classes)
    pair_votes: dict[tuple[int, int], np.ndarray]
    shifts: list[Shift]


def fit_additive(
    columns: Sequence[Binned],
    labels: np.ndarray,
    offsets: np.ndarray,
    environments: np.ndarray | None = None,
    weights: np.ndarray | float = 1.0,
) -> AdditiveFit:
    """Fit a table's votes.

    Args:
        columns: Each row's bins.
        labels: (rows,) class numbers.
        offsets: (rows, classes); a confound's part in the logits.
        environments: (rows,). Each gets a base, so that no column gains by telling which it is, and a column whose link
            differs between them is damped.
        weights: How many independent rows each is worth; see `independent_shares`.
    """
    sources = [] if environments is None else [Binned(environments, environments.max() + 1, is_nuisance=True)]
    shapes = fit_shapes([*columns, *sources], labels, offsets, weights)
    shifts = find_shifts(columns, labels, offsets, shapes, sources[0]) if sources else []
    damped = {shift.column: shift.trust * shapes.votes[shift.column] for shift in shifts if shift.trust < 1}
    offsets = offsets + sum(votes[columns[place].bins] for place, votes in damped.items())
    places = [place for place in range(len(columns)) if place not in damped]
    free = [columns[place] for place in places]
    if damped:
        shapes = fit_shapes([*free, *sources], labels, offsets, weights)
    tested, pairs = _strongest(free, shapes), []
    if len(tested) > 1:
        logits = offsets + shapes.logits([*free, *sources])
        found = paying_pairs([free[at] for at in tested], labels, logits, np.broadcast_to(weights, labels.shape))
        pairs = [(places[tested[first]], places[tested[second]]) for first, second in found]
    if pairs:
        paired = [columns[first].paired_with(columns[second]) for first, second in pairs]
        shapes = fit_shapes([*free, *paired, *sources], labels, offsets, weights)
    votes = dict(zip(places, shapes.votes, strict=False)) | damped
    pair_votes = dict(zip(pairs, shapes.votes[len(places) :], strict=False))
    return AdditiveFit(shapes.base, [votes[place] for place in range(len(columns))], pair_votes, shifts)


def find_shifts(
    columns: Sequence[Binned],
    labels: np.ndarray,
    offsets: np.ndarray,
    shapes: Shapes,
    source: Binned,
    rate: float = 0.05,
) -> list[Shift]:
    """Find the columns that shift. `shapes` are the columns' and then the `source`'s, which holds the environments."""
    tested = _strongest(columns, shapes)
    rows = np.random.default_rng(0).permutation(len(labels))[: SHIFT_VOTES // len(tested) // offsets.shape[1]]
    votes = [shapes.votes[place][columns[place].bins[rows]] for place in tested]
    rest = (offsets + shapes.logits([*columns, source]))[rows] - sum(votes)
    shifts = shifting_columns(votes, rest, labels[rows], source.bins[rows], rate)
    for shift in shifts:
        shift.column = tested[shift.column]
    return shifts


def _strongest(columns: Sequence[Binned], shapes: Shapes) -> list[int]:
    powers = [column.counts @ (votes**2).sum(1) for column, votes in zip(columns, shapes.votes, strict=False)]
    return sorted(np.argsort(powers, kind="stable")[::-1][:TESTED_COLUMNS].tolist())


def independent_shares(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return how much of an independent row each is worth, given how far a group's labels agree (Kish's design effect).

    Eight visits with one diagnosis are one case. Counted as eight, they would make any column that tells patients
    apart look like evidence.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    table = np.zeros((len(sizes), labels.max() + 1))
    np.add.at(table, (groups, labels), 1)
    pairs, by_chance = (sizes * (sizes - 1.0)).sum(), np.square(table.sum(0) / len(labels)).sum()
    if pairs == 0 or by_chance == 1:
        return np.ones(len(labels))
    agreeing = (table * (table - 1)).sum() / pairs
    correlation = np.clip((agreeing - by_chance) / (1 - by_chance), 0, 1)
    return 1 / (1 + (sizes[groups] - 1) * correlation)
