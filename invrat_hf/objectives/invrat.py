"""InvRat's term for a trained encoder, which any objective that selects can carry."""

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
    """The generator pays lambda * h(L_i - L_e) (the paper's eq. 8): what being told the environment is worth."""
    model, head = play.model, play.model.aware_head
    assert head is not None

    def aware_of(mask: Tensor, shared: PredictorOutput) -> PredictorOutput:
        aware_reading = (
            shared if model.aware_predictor is None else play.read(mask, model.aware_predictor, play.rehearse)
        )
        return head(aware_reading, play.environments, not play.is_replay)

    aware = aware_of(play.mask, play.reading)
    gaps = play.own_costs - play.costs(aware.above_noise(args.gap_floor))
    counted = over_processes(gaps.detach().mean())  # h of a part of the batch would be another objective

    taught = aware if play.predictor_output is play.reading else aware_of(play.predictor_mask, play.predictor_output)
    if model.aware_predictor is not None:
        # Whitening magnifies the head's noise. Let into the encoder, it keeps this predictor behind the other.
        taught = head(replace(taught, features=taught.features.detach()), play.environments, False)
    # Once a shortcut is dropped the aware head would forget it, and the generator would take it back.
    rehearsal = play.weighted(taught.rehearsal_loss(play.labels)).mean()
    aware_loss = play.loss(replace(taught, mask=taught.mask.detach()))  # which spares it the units' effects
    return Losses(
        generator=args.gap_weight * GAP_FUNCTIONS[args.gap_function](counted) * gaps,
        # Only the rehearsal's gradient counts: its value grows with the text and would swamp the logged loss.
        predictors=aware_loss + (rehearsal - rehearsal.detach()),
        logged={"aware_loss": aware_loss, "gap": play.predictor_loss - aware_loss},
    )
