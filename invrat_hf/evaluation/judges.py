"""What another predictor makes of a model's rationales: the classifier that it explains, or an EVAL-X judge."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data.labels import label_numbers
from ..errors import InvRatError
from ..model.inputs.base import Rationale
from ..model.inputs.units import Originals
from ..model.masking.count_samplers import RandomSampler
from ..model.modeling import InvRatModel
from .rationales import TOKEN, runs_of, token_mask

BATCH_ROWS = 32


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
        logits = judge.calibrated(raw)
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
    for prefix, mask_of in (("", processor.mask), ("random_", partial(_moved, model, random))):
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


def _moved(model: InvRatModel, random: np.random.Generator, loaded: Any, rationale: Rationale) -> Tensor:
    """The mask of a selection of the same size and shape at a random place. Words and patches stay whole."""
    processor = model.processor
    if not model.config.inputs.has_tokens:
        mask, side = processor.mask(loaded, rationale), getattr(processor, "side", 1)
        return mask.roll(
            [side * int(random.integers(-(-length // side))) for length in mask.shape], list(range(mask.ndim))
        )
    words, kept = list(TOKEN.finditer(loaded.text)), token_mask(loaded.text, rationale)
    runs = runs_of(np.roll(kept, random.integers(max(len(kept), 1))).tolist())
    return processor.mask(loaded, [{"start": words[start].start(), "end": words[end - 1].end()} for start, end in runs])
