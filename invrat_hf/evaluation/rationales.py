"""Metrics of rationales, against gold ones and against a planted shortcut."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import starmap
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import regex
from numpy.typing import ArrayLike
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from ..errors import InvRatError
from ..model.inputs.plain_text import WORD_PATTERN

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
    """Give each word or mark of punctuation the highest `score` of a span that touches it, or 0."""
    scores = [0.0] * len(text)
    for span in sorted(spans, key=lambda item: item["score"]):
        scores[span["start"] : span["end"]] = [span["score"]] * len(text[span["start"] : span["end"]])
    return [max(scores[token.start() : token.end()]) for token in TOKEN.finditer(text)]


def loud_words(rationale: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The words whose share speaks for the answer, and at least as much as the rationale's words do on average."""
    words = [word for span in rationale for word in span.get("words", ())]
    mean = sum(word["share"] for word in words) / max(len(words), 1)
    return [word for word in words if word["share"] > 0 and word["share"] >= mean]


def runs_of(mask: Sequence[int]) -> list[list[int]]:
    """The `[start, end)` places of each run of ones."""
    return np.flatnonzero(np.diff([0, *mask, 0])).reshape(-1, 2).tolist()


def shifted_at_random(rows: Sequence[list[Value]], random: np.random.Generator) -> list[list[Value]]:
    """Turn each row like a ring, for a selection of the same size and shape that knows nothing of the text."""
    cuts = (random.integers(max(len(row), 1)) for row in rows)
    return [row[cut:] + row[:cut] for row, cut in zip(rows, cuts, strict=True)]


def token_scores(predictions: Sequence[Sequence[int]], references: Sequence[Sequence[int]]) -> dict[str, float]:
    """Precision, recall and F1 of 0/1 masks: over all tokens, and (`macro`) per text. An empty side gives 0."""
    if list(map(len, predictions)) != list(map(len, references)):
        raise InvRatError("Each predicted mask must be as long as its reference. Make both with token_mask.")
    gold, predicted = _as_label_sets(references), _as_label_sets(predictions)
    return {
        f"{prefix}_{name}": float(value)
        for prefix, average in (("token", "micro"), ("token_macro", "samples"))
        for name, value in zip(
            ("precision", "recall", "f1"),
            precision_recall_fscore_support(gold, predicted, average=average, zero_division=0),
            strict=False,
        )
    }


def _as_label_sets(masks: Sequence[Sequence[int]]) -> Any:
    """Present masks to scikit-learn, with a text as a sample and its kept positions as two or more labels."""
    positions = MultiLabelBinarizer(classes=range(max(2, *map(len, masks))), sparse_output=True)
    return positions.fit_transform(np.flatnonzero(mask) for mask in masks)


def iou_f1(predictions: Sequence[Sequence[Span]], references: Sequence[Sequence[Span]]) -> float:
    """F1 over all spans. One is a hit if its intersection with a span of the other side is half their union."""
    predicted: list[bool] = []
    found: list[bool] = []
    for spans, gold in zip(predictions, references, strict=True):
        predicted += [any(_iou(span, other) >= HIT for other in gold) for span in spans]
        found += [any(_iou(span, other) >= HIT for other in spans) for span in gold]
    return 2 / (1 / fmean(predicted) + 1 / fmean(found)) if any(predicted) else 0.0


def _iou(first: Span, second: Span) -> float:
    starts, ends = zip(bounds(first), bounds(second), strict=True)
    return max(min(ends) - max(starts), 0) / max(max(ends) - min(starts), 1)


def auprc(scores: Sequence[Sequence[float]], references: Sequence[Sequence[int]]) -> float:
    """What ERASER calls average precision, averaged over the texts that have gold. Its AUPRC is `trapezoid_auprc`."""
    areas = [
        average_precision_score(gold, ranking) for ranking, gold in zip(scores, references, strict=True) if any(gold)
    ]
    return fmean(areas) if areas else 0.0


def trapezoid_auprc(scores: Sequence[Sequence[float]], references: Sequence[Sequence[int]]) -> float:
    """ERASER's AUPRC: the area under straight lines through each text's precisions and recalls, averaged likewise."""
    pairs = [(gold, ranking) for ranking, gold in zip(scores, references, strict=True) if any(gold)]
    areas = [auc(recall, precision) for precision, recall, _ in starmap(precision_recall_curve, pairs)]
    return fmean(areas) if areas else 0.0


def selection_rates(predictions: Sequence[ArrayLike], references: Sequence[ArrayLike]) -> dict[str, float]:
    """Average, over 0/1 masks, each input's true positive, false discovery and false positive rates."""
    rates = []
    for predicted, truth in zip(predictions, references, strict=True):
        kept, true = np.asarray(predicted, dtype=bool), np.asarray(truth, dtype=bool)
        hits, misses = (kept & true).sum(), (kept & ~true).sum()
        rates.append((hits / max(true.sum(), 1), misses / max(kept.sum(), 1), misses / max((~true).sum(), 1)))
    return dict(zip(("tpr", "fdr", "fpr"), map(fmean, zip(*rates, strict=True)), strict=True))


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
