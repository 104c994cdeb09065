"""How far a model relies on a shortcut whose place in each text is known."""

from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any


def bias_highlighted(rationales: Sequence[Sequence[Mapping[str, Any]]], shortcuts: Sequence[tuple[int, int]]) -> float:
    """The share of texts whose rationale touches the shortcut.

    Args:
        rationales: Each text's spans, as the pipeline returns them.
        shortcuts: Each text's `[start, end)` character offsets of the shortcut.
    """
    return fmean(
        any(span["start"] < end and start < span["end"] for span in rationale)
        for rationale, (start, end) in zip(rationales, shortcuts, strict=True)
    )


def flip_rate(predictions: Sequence[Hashable], flipped_predictions: Sequence[Hashable]) -> float:
    """The share of predictions that change when the shortcut is swapped for that of another class.

    Unlike `bias_highlighted`, it also catches a generator that reads the shortcut without selecting it.
    """
    return fmean(first != second for first, second in zip(predictions, flipped_predictions, strict=True))
