"""Environments from ratings of other aspects, which correlate with the label and do not cause it."""

from collections.abc import Sequence

import numpy as np
from datasets import Dataset

from ...errors import InvRatError, require_choice
from ..cells import categories, labelled, labels_of, line_numbers, with_column
from ..columns import ENV, LABEL, require_column
from ..skipped import Skipped
from ..spelling import number
from ..splits import numbered
from ..spooling import subset

# Each environment takes the rows up to this place in the ranking. The rest are left out.
METHODS = {
    "stratified": {"ratings agree": 0.5, "ratings disagree": 1.0},
    "regression": {"smallest errors": 0.25, "next smallest errors": 0.5},
}


def environments_from_ratings(
    dataset: Dataset,
    target: str,
    others: Sequence[str],
    *,
    method: str = "stratified",
    label_column: str = LABEL,
    env_column: str = ENV,
    seed: int = 0,
) -> Dataset:
    """Two environments with the same mix of labels, between which the `others` differ in how well they predict.

    Args:
        target: The column of the rating from which the label was made.
        method: `stratified` halves the rows of each `target` value by how far the other ratings point the same way.
            `regression` is the paper's: the two quarters whose `target` is best predicted; it leaves out the rest.
    """
    rows, places = rank_by_ratings(
        labelled(dataset, label_column, "the data"), target, others, method, label_column, seed
    )
    names, chosen = list(METHODS[method]), np.searchsorted(list(METHODS[method].values()), places, side="right")
    kept = chosen < len(names)
    _warn_of_skipped(rows, kept, "in the half with the largest errors")
    return with_column(subset(rows, kept), env_column, [names[place] for place in chosen[kept]])


def rank_by_ratings(
    dataset: Dataset, target: str, others: Sequence[str], method: str, label_column: str, seed: int
) -> tuple[Dataset, np.ndarray]:
    """The rows that have ratings, and each one's place from 0 to 1: the lower, the more the ratings agree."""
    require_choice("env_rating_method", method, METHODS)
    if not others or target in others:
        raise InvRatError("`env_ratings` names the ratings of the other aspects: one or more, without the target.")
    ratings = np.stack(
        [_ratings(dataset, target, "env_target_rating"), *(_ratings(dataset, name, "env_ratings") for name in others)],
        1,
    )
    rated = ~np.isnan(ratings[:, 0]) & ~np.isnan(ratings[:, 1:]).all(1)
    _warn_of_skipped(dataset, rated, f"no rating in {target!r}, or none of the others")
    if not rated.any():
        raise InvRatError(f"No row has both a rating in {target!r} and another one. Check `env_ratings`.")

    rows, rated_targets, rest = subset(dataset, rated), ratings[rated, 0], ratings[rated, 1:]
    rest = np.where(np.isnan(rest), np.nanmean(rest, axis=1, keepdims=True), rest)  # the row's other ratings stand in
    design = np.column_stack([rest, np.ones(len(rated_targets))])
    predicted = design @ np.linalg.lstsq(design, rated_targets)[0]
    labels, error = labels_of(rows, label_column), np.abs(predicted - rated_targets)
    if method == "regression":
        return rows, _places(error, numbered(labels), seed)
    side = np.sign(rated_targets - (rated_targets.min() + rated_targets.max()) / 2)
    return rows, _places(
        np.where(side == 0, error, -side * predicted), numbered(zip(labels, rated_targets, strict=True)), seed
    )


def _warn_of_skipped(rows: Dataset, kept: np.ndarray, reason: str) -> None:
    skipped = Skipped()
    for line, stays in zip(line_numbers(rows), kept, strict=True):
        if not stays:
            skipped.add(reason, line)
    skipped.warn("the data")


def _ratings(dataset: Dataset, column: str, flag: str) -> np.ndarray:
    names = categories(dataset, require_column(dataset.column_names, column, flag, "the data"), "the data", quiet=True)
    numbers = {name: number(name) for name in set(names)}
    if odd := [name for name, value in numbers.items() if name is not None and value is None]:
        raise InvRatError(f"Column {column!r} holds {min(odd)[:60]!r}. Give `{flag}` numbers, or empty cells.")
    return np.array([numbers[name] for name in names], dtype=float)


def _places(scores: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Within each group. Ratings tie often, and chance breaks the ties."""
    order = np.lexsort((np.random.default_rng(seed).random(len(scores)), scores.round(9), groups))
    sizes = np.bincount(groups)
    return (order.argsort() - (sizes.cumsum() - sizes)[groups] + 0.5) / sizes[groups]
