"""The whole additive fit: every column's votes, less those that environments dispute, and the pairs that pay."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .bins import Binned
from .pairs import paying_pairs
from .shapes import Shapes, fit_shapes
from .shifts import Shift, shifting_columns

TESTED_COLUMNS = 50  # the loudest are tested for shifts and for pairs
TESTED_VOTES = 20_000_000  # rows times those columns times classes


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
    """Each environment has a base of its own in the fit, so that no column gains by telling which it is."""
    sources = [] if environments is None else [Binned(environments, environments.max() + 1, is_nuisance=True)]
    shapes = fit_shapes([*columns, *sources], labels, offsets, weights)
    shifts = find_shifts(columns, labels, offsets, shapes, sources[0]) if sources else []
    damped = {shift.column: shift.trust * shapes.votes[shift.column] for shift in shifts if shift.trust < 1}
    offsets = offsets + sum(votes[columns[place].bins] for place, votes in damped.items())
    places = [place for place in range(len(columns)) if place not in damped]
    free = [columns[place] for place in places]
    if damped:
        shapes = fit_shapes([*free, *sources], labels, offsets, weights)
    tested, pairs = _loudest(free, shapes), []
    if len(tested) > 1:
        found = paying_pairs([free[at] for at in tested], labels, offsets + shapes.logits([*free, *sources]))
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
    """`shapes` are those of the columns and then of the `source`, which holds the environments."""
    tested = _loudest(columns, shapes)
    rows = np.random.default_rng(0).permutation(len(labels))[: TESTED_VOTES // len(tested) // offsets.shape[1]]
    votes = [shapes.votes[place][columns[place].bins[rows]] for place in tested]
    rest = (offsets + shapes.logits([*columns, source]))[rows] - sum(votes)
    shifts = shifting_columns(votes, rest, labels[rows], source.bins[rows], rate)
    for shift in shifts:
        shift.column = tested[shift.column]
    return shifts


def _loudest(columns: Sequence[Binned], shapes: Shapes) -> list[int]:
    powers = [column.counts @ (votes**2).sum(1) for column, votes in zip(columns, shapes.votes, strict=False)]
    return sorted(np.argsort(powers, kind="stable")[::-1][:TESTED_COLUMNS].tolist())
