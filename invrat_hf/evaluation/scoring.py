"""Score a model's answers to labelled rows."""

from statistics import fmean

import numpy as np

from ..data.annotations import ANNOTATIONS, CONTROL, RATIONALE, SHORTCUT, is_listing, read_annotation
from ..data.planting import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from ..model.inputs.base import Rationale
from .answers import Answers, each_result
from .classification import classification_metrics, probability_metrics, worst_group_accuracy
from .judges import agreement
from .label_metrics import label_metrics, label_probability_metrics
from .rationales import (
    auprc,
    iou_f1,
    loud_words,
    runs_of,
    shifted_at_random,
    token_mask,
    token_scores,
    token_values,
    trapezoid_auprc,
)
from .selections import selection_rates
from .shortcuts import bias_highlighted, flip_rate

TOUCHED = {SHORTCUT: "bias_highlighted", CONTROL: "control_highlighted"}


def score(answers: Answers) -> dict[str, float]:
    """Classification metrics, the rationales' size, and what annotations or an explained classifier allow."""
    if answers.has_several:
        return _of_several_labels(answers)
    metrics = classification_metrics(answers.labels, answers.predictions, answers.environments)
    if answers.groups and any(answers.groups):
        metrics["worst_group_accuracy"] = worst_group_accuracy(answers.labels, answers.predictions, answers.groups)
    metrics |= probability_metrics(answers.labels, answers.probabilities, list(answers.results[0]["probabilities"]))
    metrics |= _of_texts(answers) if answers.kind.has_tokens else _of_arrays(answers)
    if answers.extract.model.given_classifier is not None:
        metrics |= agreement(answers.extract.model, answers.inputs, answers.rationales)
    return metrics


def _of_several_labels(answers: Answers) -> dict[str, float]:
    truth, given = answers.flags(answers.labels), answers.flags(answers.predictions)
    metrics = label_metrics(truth, given, answers.environments)
    metrics |= label_probability_metrics(truth, given, answers.probabilities, list(answers.results[0]["probabilities"]))
    shown = sum(len(span["text"]) for rationale in answers.rationales for span in rationale)
    return metrics | {"share_highlighted": float(shown / max(given.sum(1) @ list(map(len, answers.inputs)), 1))}


def _of_arrays(answers: Answers) -> dict[str, float]:
    masks = [answers.mask(row) for row in range(len(answers.inputs))]
    metrics = {"share_highlighted": float(np.mean(masks))}
    for column, cells in annotations(answers).items():
        pairs = [(masks[row], answers.mask(row, parts)) for row, parts in enumerate(cells) if parts]
        if column == RATIONALE:
            metrics |= selection_rates(*zip(*pairs, strict=True))
            # A random selection's rates are known: its share of the input, and the share of the input that is false.
            metrics["random_tpr"] = fmean(mask.mean() for mask, _ in pairs)
            metrics["random_fdr"] = fmean(1 - truth.mean() for _, truth in pairs)
        else:
            metrics[TOUCHED[column]] = fmean((mask & truth).any() for mask, truth in pairs)
    return metrics


def annotations(answers: Answers) -> dict[str, list[Rationale]]:
    """Of a table or images: the columns that list parts of each input."""
    columns = {name: answers.column(name) or [] for name in ANNOTATIONS}
    parts = {
        name: [read_annotation(cell, name) for cell in cells]
        for name, cells in columns.items()
        if any(map(is_listing, cells))
    }
    return {name: cells for name, cells in parts.items() if any(cells)}


def _of_texts(answers: Answers) -> dict[str, float]:
    metrics = {}
    spans = [span["text"] for rationale in answers.rationales for span in rationale]
    metrics["share_highlighted"] = sum(map(len, spans)) / max(sum(map(len, answers.inputs)), 1)
    metrics["words_per_span"] = sum(len(span.split()) for span in spans) / max(len(spans), 1)
    if answers.gold:
        metrics |= _against_gold(answers)
    if (starts := answers.column(SHORTCUT_START)) and (ends := answers.column(SHORTCUT_END)):
        bounds = [(int(start), int(end)) for start, end in zip(starts, ends, strict=True)]
        metrics["bias_highlighted"] = bias_highlighted(answers.rationales, bounds)
    if texts := answers.column(FLIPPED_TEXT):
        flipped = each_result(
            answers.extract, (answers.with_text(row, text or "") for row, text in enumerate(texts)), len(texts)
        )
        metrics["flip_rate"] = flip_rate(answers.predictions, [result["label"] for result in flipped])
    return metrics


def _against_gold(answers: Answers) -> dict[str, float]:
    """Over the texts that have gold spans, beside a random selection of the same size."""
    rows = [row for row in zip(answers.inputs, answers.results, answers.gold or (), strict=True) if row[2]]
    gold = [token_mask(text, spans) for text, _, spans in rows]
    masks = [token_mask(text, result["rationale"]) for text, result, _ in rows]
    scores = [token_values(text, result["units"]) for text, result, _ in rows]

    def agreement(own_masks: list[list[int]], own_scores: list[list[float]]) -> dict[str, float]:
        overlap = iou_f1([runs_of(mask) for mask in own_masks], [runs_of(mask) for mask in gold])
        areas = {"auprc": auprc(own_scores, gold), "trapezoid_auprc": trapezoid_auprc(own_scores, gold)}
        return token_scores(own_masks, gold) | {"iou_f1": overlap} | areas

    random = np.random.default_rng(0)
    chance = agreement(shifted_at_random(masks, random), shifted_at_random(scores, random))
    metrics = agreement(masks, scores) | {f"random_{name}": value for name, value in chance.items()}
    loudest = [token_mask(text, loud_words(result["rationale"])) for text, result, _ in rows]
    if any(map(any, loudest)):
        metrics["loud_words_f1"] = token_scores(loudest, gold)["token_f1"]
        metrics["random_loud_words_f1"] = token_scores(shifted_at_random(loudest, random), gold)["token_f1"]
    return metrics
