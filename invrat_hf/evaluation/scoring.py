"""Score a model's answers to labelled rows."""

from statistics import fmean

import numpy as np

from ..data.shortcuts import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from ..data.truths import CONTROL, RATIONALE, SHORTCUT, TRUTHS, is_listing, read_parts
from ..processors import Rationale
from .answers import Answers, explain
from .classification import classification_metrics
from .rationales import auprc, iou_f1, runs_of, shifted_at_random, token_mask, token_scores, token_values
from .second_opinions import agreement
from .selections import selection_rates
from .shortcuts import bias_highlighted, flip_rate

TOUCHED = {SHORTCUT: "bias_highlighted", CONTROL: "control_highlighted"}


def score(answers: Answers) -> dict[str, float]:
    """Classification metrics and the rationales' size; and what the rows' truths or an explained classifier allow."""
    metrics = classification_metrics(answers.labels, answers.predictions, answers.environments)
    metrics |= _of_texts(answers) if answers.are_texts else _of_arrays(answers)
    if answers.extract.model.given_classifier is not None:
        metrics |= agreement(answers.extract.model, answers.inputs, answers.rationales)
    return metrics


def _of_arrays(answers: Answers) -> dict[str, float]:
    masks = [answers.mask(row) for row in range(len(answers.inputs))]
    metrics = {"share_highlighted": float(np.mean(masks))}
    for column, cells in truths(answers).items():
        pairs = [(masks[row], answers.mask(row, parts)) for row, parts in enumerate(cells) if parts]
        if column == RATIONALE:
            metrics |= selection_rates(*zip(*pairs, strict=True))
            # A random selection's rates are known: its share of the input, and the share of the input that is false.
            metrics["random_tpr"] = fmean(own.mean() for own, _ in pairs)
            metrics["random_fdr"] = fmean(1 - truth.mean() for _, truth in pairs)
        else:
            metrics[TOUCHED[column]] = fmean((own & truth).any() for own, truth in pairs)
    return metrics


def truths(answers: Answers) -> dict[str, list[Rationale]]:
    """Of a table or images: the columns that list parts of each input."""
    columns = {name: answers.column(name) or [] for name in TRUTHS}
    parts = {
        name: [read_parts(cell, name) for cell in own] for name, own in columns.items() if any(map(is_listing, own))
    }
    return {name: own for name, own in parts.items() if any(own)}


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
        flipped = explain(answers.extract, (text or "" for text in texts), len(texts))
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
        return token_scores(own_masks, gold) | {"iou_f1": overlap, "auprc": auprc(own_scores, gold)}

    random = np.random.default_rng(0)
    chance = agreement(shifted_at_random(masks, random), shifted_at_random(scores, random))
    return agreement(masks, scores) | {f"random_{name}": value for name, value in chance.items()}
