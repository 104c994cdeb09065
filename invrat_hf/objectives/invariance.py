"""The invariance term, which any objective that selects can carry."""

from collections.abc import Callable
from typing import Any

import torch

from .rounds import Losses, Round, over_processes

CITATION = "Chang, Zhang, Yu and Jaakkola 2020. Invariant Rationalization. ICML."
GAP_FUNCTIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {"identity": torch.clone, "relu": torch.relu}


def invariance_losses(play: Round, args: Any) -> Losses:
    """The generator pays lambda * h(L_i - L_e): what being told the environment is worth to the aware head."""
    model = play.model
    assert model.aware_head is not None
    own = play.reading if model.aware_predictor is None else model.aware_predictor(play.units, play.mask, play.rehearse)
    aware = model.aware_head(own, play.environments)

    agnostic_loss, aware_loss = play.loss(play.reading), play.loss(aware)
    # h of a part of the batch would be another objective.
    counted = over_processes(agnostic_loss - play.loss(aware.above_noise(args.gap_floor)))
    weight = model.aware_head.price(counted) if args.gap_weight is None else counted.new_tensor(args.gap_weight)
    # Once a shortcut is dropped the aware head would forget it, and the generator would take it back.
    rehearsal = play.mean(aware.rehearsal_loss(play.labels))
    return Losses(
        generator=weight * GAP_FUNCTIONS[args.gap_function](counted),
        # Only the rehearsal's gradient counts: its value grows with the text and would swamp the logged loss.
        predictors=aware_loss + (rehearsal - rehearsal.detach()),
        logged={"aware_loss": aware_loss, "gap": agnostic_loss - aware_loss, "gap_weight": weight},
    )
