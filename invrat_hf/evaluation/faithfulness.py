"""Did the model need its rationale, and was that enough? (ERASER; DeYoung and others 2020)."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from ..model.pipeline import RationaleExtractionPipeline
from .answers import each_result
from .rationales import TOKEN, shifted_at_random, token_mask, token_values

SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)
Probabilities = Sequence[Sequence[float]]  # of each class, for each text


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
    """All of the above for a pipeline, and for a random selection of the same size. It reads each text 25 times."""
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
