"""Environments from a column that has too many values to be used as it is."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
from datasets import Dataset

from ...errors import InvRatError, require_at_least
from ..cells import categories, require_dataset, with_column
from ..columns import ENV, require_column
from ..spelling import name_key, number

OTHER = "(other)"
_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%b %d, %Y", "%B %d, %Y")
_DATE_FORMATS = ("%Y-%m", *(day + time for day in _DAYS for time in ("", " %H:%M", " %H:%M:%S")))


def environments_from_column(
    dataset: Dataset,
    column: str,
    *,
    bins: int | None = None,
    min_rows: int = 0,
    like: Dataset | None = None,
    env_column: str = ENV,
) -> Dataset:
    """One environment per value of `column`. Rows without a value go to `(other)`.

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
    """Each value's group, the groups being those that suit the `model` values."""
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
