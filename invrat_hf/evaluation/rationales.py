"""Rationales against those that people marked (ERASER; DeYoung and others 2020)."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import regex

Span = Sequence[int] | Mapping[str, Any]  # [start, end), or a span from the pipeline
TOKEN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]+|\S", regex.V1)


def bounds(span: Span) -> tuple[int, int]:
    return (span["start"], span["end"]) if isinstance(span, Mapping) else (span[0], span[1])


def token_mask(text: str, spans: Sequence[Span]) -> list[int]:
    """1 for each word or punctuation mark that a span touches, else 0. It depends on no model's tokenizer."""
    covered = bytearray(len(text))
    for start, end in map(bounds, spans):
        covered[start:end] = b"\1" * len(covered[start:end])
    return [int(any(covered[token.start() : token.end()])) for token in TOKEN.finditer(text)]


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
