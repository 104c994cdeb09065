"""InvRat's term in the gradient game, which any objective that selects can carry."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..model.networks.outputs import PredictorOutput
from .rounds import Losses, Round, over_processes

CITATION = "Chang, Zhang, Yu and Jaakkola 2020. Invariant Rationalization. ICML."
# Each h is a line on either side of zero. This is its slope at a gap, which shares h out among the batch's rows.
GAP_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {"identity": torch.ones_like, "relu": lambda gap: gap > 0}


def invariance_losses(play: Round, args: Any) -> Losses:
    """Return the aware head's loss L_e, and the generator's lambda * h(L_i - L_e) (the paper's equation 8).

    Args:
        play: The round, in which the predictor has read the rationale.
        args: The `InvRatTrainingArguments`, for lambda and h.
    """
    model, head = play.model, play.model.aware_head
    assert head is not None

    def aware_of(mask: Tensor, shared: PredictorOutput) -> PredictorOutput:
        reading = shared if model.aware_predictor is None else play.read(mask, model.aware_predictor)
        return head(reading, play.environments)

    aware = aware_of(play.mask, play.reading)
    gaps = play.own_costs - play.costs(aware)
    batch_gap = over_processes(gaps.detach().mean())  # h of a part of the batch would be another objective

    taught = aware if play.predictor_output is play.reading else aware_of(play.predictor_mask, play.predictor_output)
    aware_loss = play.loss(replace(taught, mask=taught.mask.detach()))  # which spares it the units' effects
    return Losses(
        generator=args.gap_weight * GAP_FUNCTIONS[args.gap_function](batch_gap) * gaps,
        predictors=aware_loss,
        logged={"aware_loss": aware_loss, "gap": play.predictor_loss - aware_loss},
    )
