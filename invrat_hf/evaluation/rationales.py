"""Rationales against those that people marked (ERASER; DeYoung and others 2020)."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import regex
from sklearn.metrics import average_precision_score

from ..tokenization import WORD_PATTERN

Span = Sequence[int] | Mapping[str, Any]  # [start, end), or a span from the pipeline
Value = TypeVar("Value")
TOKEN = regex.compile(WORD_PATTERN)  # a word or a mark of punctuation, whatever the model's own tokenizer
HIT = 0.5  # the intersection over union from which a span counts as found


def bounds(span: Span) -> tuple[int, int]:
    return (span["start"], span["end"]) if isinstance(span, Mapping) else (span[0], span[1])


def token_mask(text: str, spans: Sequence[Span]) -> list[int]:
    """1 for each word or mark of punctuation that a span of characters touches, else 0."""
    marked = [{"start": start, "end": end, "score": 1} for start, end in map(bounds, spans)]
    return [int(value) for value in token_values(text, marked)]


def token_values(text: str, spans: Sequence[Mapping[str, Any]]) -> list[float]:
    """For each word or mark of punctuation, the highest `score` of a span that touches it, or 0."""
    scores = [0.0] * len(text)
    for span in sorted(spans, key=lambda own: own["score"]):
        scores[span["start"] : span["end"]] = [span["score"]] * len(text[span["start"] : span["end"]])
    return [max(scores[token.start() : token.end()]) for token in TOKEN.finditer(text)]


def runs_of(mask: Sequence[int]) -> list[list[int]]:
    """The `[start, end)` places of each run of ones."""
    return np.flatnonzero(np.diff([0, *mask, 0])).reshape(-1, 2).tolist()


def shifted_at_random(rows: Sequence[list[Value]], random: np.random.Generator) -> list[list[Value]]:
    """Each row turned like a ring: a selection of the same size and shape that knows nothing of the text."""
    cuts = (random.integers(max(len(row), 1)) for row in rows)
    return [row[cut:] + row[:cut] for row, cut in zip(rows, cuts, strict=True)]


def token_scores(predictions: Sequence[Sequence[int]], references: Sequence[Sequence[int]]) -> dict[str, float]:
    """Precision, recall and F1 of 0/1 masks: over all tokens, and (`macro`) per text. An empty side gives 0."""
    counts = [
        (sum(bool(a and b) for a, b in zip(own, gold, strict=True)), sum(map(bool, own)), sum(map(bool, gold)))
        for own, gold in zip(predictions, references, strict=True)
    ]
    micro, per_text = _scores(*map(sum, zip(*counts, strict=True))), [_scores(*own) for own in counts]
    return {f"token_{name}": value for name, value in micro.items()} | {
        f"token_macro_{name}": fmean(own[name] for own in per_text) for name in micro
    }


def _scores(hits: int, predicted: int, gold: int) -> dict[str, float]:
    return {
        "precision": hits / max(predicted, 1),
        "recall": hits / max(gold, 1),
        "f1": 2 * hits / max(predicted + gold, 1),
    }


def iou_f1(predictions: Sequence[Sequence[Span]], references: Sequence[Sequence[Span]]) -> float:
    """F1 over all spans. One is a hit if its intersection with a span of the other side is half their union."""
    predicted: list[bool] = []
    found: list[bool] = []
    for own, gold in zip(predictions, references, strict=True):
        predicted += [any(_iou(span, other) >= HIT for other in gold) for span in own]
        found += [any(_iou(span, other) >= HIT for other in own) for span in gold]
    return 2 / (1 / fmean(predicted) + 1 / fmean(found)) if any(predicted) else 0.0


def _iou(first: Span, second: Span) -> float:
    starts, ends = zip(bounds(first), bounds(second), strict=True)
    return max(min(ends) - max(starts), 0) / max(max(ends) - min(starts), 1)


def auprc(scores: Sequence[Sequence[float]], references: Sequence[Sequence[int]]) -> float:
    """The area under each text's precision-recall curve (its average precision), averaged over texts with gold."""
    areas = [average_precision_score(gold, own) for own, gold in zip(scores, references, strict=True) if any(gold)]
    return fmean(areas) if areas else 0.0
