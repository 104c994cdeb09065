"""Build environments from a column's values, or from the ratings of other aspects."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
from datasets import Dataset

from ..errors import InvRatError, require_at_least, require_choice
from .cells import categories, labelled, labels_of, line_numbers, require_dataset, with_column
from .columns import ENV, LABEL, Skipped, name_key, number, require_column
from .splits import numbered
from .spooling import subset

OTHER = "(other)"
_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%b %d, %Y", "%B %d, %Y")
_DATE_FORMATS = ("%Y-%m", *(day + time for day in _DAYS for time in ("", " %H:%M", " %H:%M:%S")))
# Each environment takes the rows up to this place in the ranking. The rest are left out.
METHODS = {
    "stratified": {"ratings agree": 0.5, "ratings disagree": 1.0},
    "regression": {"smallest errors": 0.25, "next smallest errors": 0.5},
}


def environments_from_column(
    dataset: Dataset,
    column: str,
    *,
    bins: int | None = None,
    min_rows: int = 0,
    like: Dataset | None = None,
    env_column: str = ENV,
) -> Dataset:
    """Make one environment per value of `column`. Rows without a value go to `(other)`.

    Args:
        bins: Cut numbers or dates into this many ranges, with about as many rows in each.
        min_rows: Values or ranges with fewer rows go to `(other)` too.
        like: Take the ranges and the common values from these rows, as a test set should from the training set.
    """
    require_dataset(dataset)
    require_at_least("env_bins", bins, 2)
    chosen, model = (
        categories(rows, require_column(rows.column_names, column, "env_column", "the data"), "the data")
        for rows in (dataset, dataset if like is None else like)
    )
    return with_column(dataset, env_column, regroup(chosen, model, column, bins, min_rows))


def regroup(
    values: Sequence[str | None], model: Sequence[str | None], column: str, bins: int | None, min_rows: int
) -> list[str]:
    """Return each value's group, the groups being those that suit the `model` values."""
    distinct = {value for value in (*values, *model) if value is not None}
    groups = {value: value for value in distinct} if bins is None else _ranges(distinct, model, column, bins)
    sizes = Counter(groups[value] for value in model if value is not None)
    common = {name_key(group): group for group, size in sizes.items() if size >= min_rows}
    groups = {value: common.get(name_key(group), OTHER) for value, group in groups.items()}
    return [OTHER if value is None else groups[value] for value in values]


def _ranges(distinct: set[str], model: Sequence[str | None], column: str, bins: int) -> dict[str, str]:
    positions = _positions(distinct, column)
    ordered = sorted((value for value in model if value is not None), key=positions.__getitem__)
    if not ordered:
        raise InvRatError(f"Column {column!r} is empty. Name another with `env_column`.")
    line = np.array([positions[value] for value in ordered])
    # A cut falls between two different values, as near to an even share as ties allow.
    steps = np.flatnonzero(np.diff(line)) + 1
    shares = np.linspace(0, len(line), min(bins, len(steps) + 1) + 1)[1:-1]
    cuts = sorted({int(steps[np.abs(steps - share).argmin()]) for share in shares})
    bounds = [(ordered[start], ordered[end - 1]) for start, end in zip([0, *cuts], [*cuts, len(line)], strict=True)]
    names = [low if low == high else f"{low} to {high}" for low, high in bounds]
    edges = line[cuts]
    return {value: names[np.searchsorted(edges, position, side="right")] for value, position in positions.items()}


def _positions(distinct: set[str], column: str) -> dict[str, float]:
    numbers = {value: parsed for value in distinct if (parsed := number(value)) is not None}
    if len(numbers) == len(distinct):
        return numbers
    readings = []
    parsers: list[Callable[[str], datetime]] = [datetime.fromisoformat]
    for parse in parsers + [partial(_parse_date, form) for form in _DATE_FORMATS]:
        with suppress(ValueError):
            dates = {value: parse(value) for value in distinct}
            readings.append(
                {value: date.replace(tzinfo=date.tzinfo or UTC).timestamp() for value, date in dates.items()}
            )
    odd = min(distinct - set(numbers))[:60]
    if not readings:
        raise InvRatError(
            f"Column {column!r} holds {odd!r}, and binning needs all numbers, or all dates in one form such as "
            "2024-03-31. Mend the column, or use `env_min_rows` in place of `env_bins`."
        )
    if readings[0] != readings[-1]:
        raise InvRatError(f"In column {column!r}, {odd!r} may be day first or month first. Write dates as 2024-03-31.")
    return readings[0]


def _parse_date(form: str, value: str) -> datetime:
    return datetime.strptime(value, form)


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
    """Make two environments with one mix of labels, between which the `others` differ in how well they predict.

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
    """Rank the scores within each group, from 0 to 1. Ratings tie often, and chance breaks the ties."""
    order = np.lexsort((np.random.default_rng(seed).random(len(scores)), scores.round(9), groups))
    sizes = np.bincount(groups)
    return (order.argsort() - (sizes.cumsum() - sizes)[groups] + 0.5) / sizes[groups]
