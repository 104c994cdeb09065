"""Score a model's answers to labelled rows."""

import numpy as np

from ..data.shortcuts import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from .answers import Answers, explain
from .classification import classification_metrics
from .rationales import auprc, iou_f1, runs_of, shifted_at_random, token_mask, token_scores, token_values
from .shortcuts import bias_highlighted, flip_rate


def score(answers: Answers) -> dict[str, float]:
    """Classification metrics and the rationales' size; and what gold spans or a planted shortcut allow."""
    metrics = classification_metrics(answers.labels, answers.predictions, answers.environments)
    spans = [span["text"] for rationale in answers.rationales for span in rationale]
    metrics["share_highlighted"] = sum(map(len, spans)) / max(sum(map(len, answers.texts)), 1)
    metrics["words_per_span"] = sum(len(span.split()) for span in spans) / max(len(spans), 1)
    if answers.gold:
        metrics |= _against_gold(answers)
    if (starts := answers.column(SHORTCUT_START)) and (ends := answers.column(SHORTCUT_END)):
        bounds = [(int(start), int(end)) for start, end in zip(starts, ends, strict=True)]
        metrics["bias_highlighted"] = bias_highlighted(answers.rationales, bounds)
    if texts := answers.column(FLIPPED_TEXT):
        flipped = explain(answers.extract, (text or "" for text in texts), len(texts))
        metrics["flip_rate"] = flip_rate(answers.predictions, [result["label"] for result in flipped])
    return metrics


def _against_gold(answers: Answers) -> dict[str, float]:
    """Over the texts that have gold spans, beside a random selection of the same size."""
    rows = [row for row in zip(answers.texts, answers.results, answers.gold or (), strict=True) if row[2]]
    gold = [token_mask(text, spans) for text, _, spans in rows]
    masks = [token_mask(text, result["rationale"]) for text, result, _ in rows]
    scores = [token_values(text, result["units"]) for text, result, _ in rows]

    def agreement(own_masks: list[list[int]], own_scores: list[list[float]]) -> dict[str, float]:
        overlap = iou_f1([runs_of(mask) for mask in own_masks], [runs_of(mask) for mask in gold])
        return token_scores(own_masks, gold) | {"iou_f1": overlap, "auprc": auprc(own_scores, gold)}

    random = np.random.default_rng(0)
    chance = agreement(shifted_at_random(masks, random), shifted_at_random(scores, random))
    return agreement(masks, scores) | {f"random_{name}": value for name, value in chance.items()}
