"""Score a model's answers, and whether its rationales are the reason: by deleting them, and by another predictor."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data.labels import label_numbers
from ..data.planting import FLIPPED_TEXT, SHORTCUT_END, SHORTCUT_START
from ..data.spans import ANNOTATIONS, CONTROL, RATIONALE, SHORTCUT, is_listing, read_annotation
from ..errors import InvRatError
from ..model.inputs.units import Originals, Rationale
from ..model.masking.counted_samplers import RandomSampler
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..targets.metrics import worst_group_accuracy
from .answers import Answers, each_result
from .parts import PARTS
from .rationales import (
    TOKEN,
    auprc,
    bias_highlighted,
    flip_rate,
    iou_f1,
    loud_words,
    runs_of,
    selection_rates,
    shifted_at_random,
    token_mask,
    token_scores,
    token_values,
    trapezoid_auprc,
)

SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)
Probabilities = Sequence[Sequence[float]]  # of each class, for each text
BATCH_ROWS = 32
TOUCHED = {SHORTCUT: "bias_highlighted", CONTROL: "control_highlighted"}


def comprehensiveness(full: Probabilities, without_rationale: Probabilities) -> float:
    """The mean fall in the predicted class's probability when the rationale is deleted. Higher is better."""
    return _mean_fall(full, without_rationale)


def sufficiency(full: Probabilities, rationale_only: Probabilities) -> float:
    """The mean fall in the predicted class's probability when all else is deleted. Lower is better."""
    return _mean_fall(full, rationale_only)


def aopc(full: Probabilities, edited: Sequence[Probabilities]) -> float:
    """The mean of either over several sizes of rationale. `edited` has the probabilities for each size."""
    return fmean(_mean_fall(full, edit) for edit in edited)


def _mean_fall(full: Probabilities, edited: Probabilities) -> float:
    return fmean(max(before) - after[int(np.argmax(before))] for before, after in zip(full, edited, strict=True))


def faithfulness(extract: RationaleExtractionPipeline, texts: Sequence[str]) -> dict[str, float]:
    """Score a pipeline's faithfulness beside a random selection of the same size. It reads each text 25 times."""
    results = list(each_result(extract, texts, len(texts), all_units=True))
    full = [list(result["probabilities"].values()) for result in results]

    def answers(masks: Sequence[Sequence[int]], side: int) -> Probabilities:
        edited = (_only(text, mask, side) for text, mask in zip(texts, masks, strict=True))
        return [list(result["probabilities"].values()) for result in each_result(extract, edited, len(texts))]

    def measure(masks: list[list[int]], scores: list[list[float]]) -> dict[str, float]:
        tops = [[_top(word_scores, share) for word_scores in scores] for share in SHARES]
        return {
            "comprehensiveness": comprehensiveness(full, answers(masks, 0)),
            "sufficiency": sufficiency(full, answers(masks, 1)),
            "aopc_comprehensiveness": aopc(full, [answers(top, 0) for top in tops]),
            "aopc_sufficiency": aopc(full, [answers(top, 1) for top in tops]),
        }

    masks = [token_mask(text, result["rationale"]) for text, result in zip(texts, results, strict=True)]
    scores = [token_values(text, result["units"]) for text, result in zip(texts, results, strict=True)]
    random = np.random.default_rng(0)
    chance = measure(shifted_at_random(masks, random), shifted_at_random(scores, random))
    return measure(masks, scores) | {f"random_{name}": value for name, value in chance.items()}


def _top(scores: list[float], share: float) -> list[int]:
    ranks = np.argsort(np.negative(scores), kind="stable").argsort()
    return (ranks < math.ceil(share * len(scores))).astype(int).tolist()


def _only(text: str, mask: Sequence[int], side: int) -> str:
    """The text with a space for each token whose mask is not `side`."""
    sides = iter(mask)
    return " ".join(TOKEN.sub(lambda token: token[0] if next(sides) == side else " ", text).split())


def eval_x(
    judge: InvRatModel, inputs: Sequence[Any], rationales: Sequence[Rationale], labels: Sequence[str]
) -> dict[str, float]:
    """Accuracy and loss of a model trained with `objective='evalx'` on any selector's rationales, and on random ones.

    The judge never met that selector, so a label that is written into the mask counts for nothing.
    """
    if not isinstance(judge.sampler, RandomSampler):
        raise InvRatError("A judge must have learned from random masks. Train one with `objective='evalx'`.")
    classes = torch.tensor(label_numbers([str(label) for label in labels], judge.config.id2label, False))
    scores = {}
    for prefix, raw in _read_with_and_without_skill(judge, judge.predictor, inputs, rationales):
        logits = judge.config.target.calibrated(raw)
        scores[f"{prefix}evalx_accuracy"] = (logits.argmax(1) == classes).double().mean().item()
        scores[f"{prefix}evalx_loss"] = torch.nn.functional.cross_entropy(logits, classes).item()
    return scores


@torch.no_grad()
def agreement(model: InvRatModel, inputs: Sequence[Any], rationales: Sequence[Rationale]) -> dict[str, float]:
    """How often the explained classifier answers the rationale as it does the whole input, and a random selection."""
    classifier = model.given_classifier
    assert classifier is not None
    batches = (model.processor.load(inputs[start : start + BATCH_ROWS]) for start in range(0, len(inputs), BATCH_ROWS))
    whole = torch.cat([classifier.answer(loaded, model.token_flags, model.device).cpu() for loaded in batches])
    return {
        f"{prefix}agreement": fmean((logits.argmax(1) == whole).tolist())
        for prefix, logits in _read_with_and_without_skill(model, classifier, inputs, rationales)
    }


@torch.no_grad()
def _read_with_and_without_skill(
    model: InvRatModel, reader: Any, inputs: Sequence[Any], rationales: Sequence[Rationale]
) -> Iterator[tuple[str, Tensor]]:
    processor, random = model.processor, np.random.default_rng(0)
    moved = partial(PARTS[model.config.kind].moved, processor, random)
    for prefix, mask_of in (("", processor.mask), ("random_", moved)):
        logits = []
        for start in range(0, len(inputs), BATCH_ROWS):
            loaded = processor.load(inputs[start : start + BATCH_ROWS])
            masks = [mask_of(*pair) for pair in zip(loaded, rationales[start : start + BATCH_ROWS], strict=True)]
            batch: dict[str, Any] = processor.batch(loaded) | {
                "originals": Originals(loaded),
                "rationale_mask": pad_sequence(masks, True),
            }
            units, mask = model.find_units(**{name: tensor.to(model.device) for name, tensor in batch.items()})
            assert mask is not None
            logits.append(model.read(units, mask, reader).logits.cpu())
        yield prefix, torch.cat(logits)


def score(answers: Answers) -> dict[str, float]:
    """Classification metrics, the rationales' size, and what annotations or an explained classifier allow."""
    target, names = answers.target, list(answers.results[0]["probabilities"])
    truth, given = answers.encoded(answers.labels), answers.encoded(answers.predictions)
    metrics = target.metrics(truth, given, answers.environments)
    metrics |= target.probability_metrics(truth, given, answers.probabilities, names)
    metrics |= by_familiarity(answers)
    if not target.has_one_rationale:
        shown = sum(len(span["text"]) for rationale in answers.rationales for span in rationale)
        return metrics | {"share_highlighted": float(shown / max(given.sum(1) @ list(map(len, answers.inputs)), 1))}
    if answers.groups and any(answers.groups):
        metrics["worst_group_accuracy"] = worst_group_accuracy(answers.labels, answers.predictions, answers.groups)
    metrics |= _of_texts(answers) if answers.kind.has_tokens else _of_arrays(answers)
    if answers.extract.model.given_classifier is not None:
        metrics |= agreement(answers.extract.model, answers.inputs, answers.rationales)
    return metrics


def by_familiarity(answers: Answers) -> dict[str, float]:
    """Give the share of the rows that are like those in training, and the accuracy on each side that has any."""
    if answers.results[0].get("familiar") is None:
        return {}
    is_familiar = np.array([result["familiar"] for result in answers.results], bool)
    sides = {"familiar_accuracy": is_familiar, "unfamiliar_accuracy": ~is_familiar}
    accuracies = {name: float(answers.right[side].mean()) for name, side in sides.items() if side.any()}
    return {"share_familiar": float(is_familiar.mean())} | accuracies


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
    """Read the columns that list parts of each row of a table, or of each image."""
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
    """Score the texts that have gold spans, beside a random selection of the same size."""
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
