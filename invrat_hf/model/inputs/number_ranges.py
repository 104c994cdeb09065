"""What a model keeps of a column of numbers: its range, its scale, and the edges of its bins. All are rounded."""

import logging
import math
from bisect import bisect
from typing import Any

import numpy as np

from .privacy import is_shared, rounded

logger = logging.getLogger(__name__)

MAX_BINS = 128
FAR, WIPED_OUT = 10, 5  # times the range of the middle four fifths; times the deviation of the values within that


def describe_numbers(
    name: str, values: np.ndarray, rows: np.ndarray, different_rows: np.ndarray, binned: bool
) -> dict[str, Any]:
    """Describe values that so many `rows` have, of which `different_rows` are no copies."""
    low, high = values.min().item(), values.max().item()
    ends = [rounded(end, min(abs(end), high - low), 2, way) for end, way in ((low, math.floor), (high, math.ceil))]
    column = {"range": ends, "whole": bool((values % 1 == 0).all())}
    mean, scale = _moments(values, rows)
    if binned:  # only their order counts, so an outlier does no harm
        edges = _edges(values, rows, different_rows)
        column |= {"mean": rounded(mean, scale, 3), "edges": edges.tolist()}
        return column | ({"needs_float64": True} if _needs_float64(values, edges) else {})
    low, high = np.quantile(values, [0.1, 0.9], weights=rows, method="inverted_cdf")
    usual = (low - FAR * (high - low) <= values) & (values <= high + FAR * (high - low))
    if low < high and scale > WIPED_OUT * (moments := _moments(values[usual], rows[usual]))[1]:
        wildest = values[np.abs(values - moments[0]).argmax()]
        logger.warning(f"Column {name!r} has values as far out as {wildest:g}, which are left out of its scale.")
        (mean, scale), column["has_outliers"] = moments, True
    scale = scale if ends[0] < ends[1] else 0.0
    return {"mean": rounded(mean, scale, 3), "scale": rounded(scale, scale, 3) or 1.0} | column


def _edges(values: np.ndarray, rows: np.ndarray, different_rows: np.ndarray) -> np.ndarray:
    """Cut between the values, or where there are many, between ranges of about equally many rows."""
    distinct, places = np.unique(values, return_inverse=True)
    rows, different_rows = (np.bincount(places, counts) for counts in (rows, different_rows))
    cuts = np.arange(1, len(distinct))  # each is the number of distinct values below it
    if len(distinct) > MAX_BINS:
        # A value that most rows have, such as 0, counts for little, so that the others still get their ranges.
        below = rows.clip(max=np.sort(rows)[: -MAX_BINS // 8].sum() / 8).cumsum()
        cuts = cuts[np.unique(np.searchsorted(below[:-2], below[-1] * np.arange(1, MAX_BINS) / MAX_BINS))]
    different, every = ([0, *counts.cumsum().tolist()] for counts in (different_rows, rows))
    made = [0, len(distinct)]
    for cut in cuts[np.argsort(distinct[cuts - 1] - distinct[cuts], kind="stable")].tolist():  # the widest gaps first
        place = bisect(made, cut)
        sides = ((made[place - 1], cut), (cut, made[place]))
        if all(is_shared(different[end] - different[start], every[end] - every[start]) for start, end in sides):
            made.insert(place, cut)
    return np.array([_roundest_between(*distinct[cut - 1 : cut + 1].tolist()) for cut in made[1:-1]])


def _roundest_between(low: float, high: float) -> float:
    """Return a number of few digits near the middle. The middle itself, with one value, would give the other."""
    middle, gap = (low + high) / 2, high - low
    edge = rounded(middle, gap, 1)
    return edge if abs(edge - middle) <= gap / 4 else rounded(middle, gap, 2)


def _needs_float64(values: np.ndarray, edges: np.ndarray) -> bool:
    """Say whether float32 would put a value in another bin, as it does with seconds since 1970."""
    with np.errstate(over="ignore"):
        coarse = np.searchsorted(edges.astype(np.float32), values.astype(np.float32))
    return bool((coarse != np.searchsorted(edges, values)).any())


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = math.fsum(weights * values) / weights.sum().item()
    return mean, math.sqrt(math.fsum(weights * (values - mean) ** 2) / weights.sum())
