from collections.abc import Callable

import torch

from .base import Losses, Objective, Round, over_processes

GAP_FUNCTIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {"identity": torch.clone, "relu": torch.relu}


class InvRat(Objective):
    """The generator also pays for whatever knowing the environment is worth (Chang, Zhang, Yu and Jaakkola 2020).

    It minimises L_i + lambda * h(L_i - L_e), the losses being those of the agnostic and the aware head.
    """

    name = "invrat"
    needs_environments = True
    has_adversary = True

    def losses(self, play: Round) -> Losses:
        model = play.model
        assert model.aware_head is not None
        rehearse = "adversary" in play.movers
        own = (model.aware_predictor or model.predictor)(play.units, play.mask, rehearse)
        agnostic = own if model.aware_predictor is None else model.predictor(play.units, play.mask)
        aware = model.aware_head(own, play.environments)

        agnostic_loss, aware_loss = play.loss(agnostic), play.loss(aware)
        gap = over_processes(agnostic_loss - aware_loss)  # h of a part of the batch would be another objective
        # Once a shortcut is dropped the aware head would forget it, and the generator would take it back.
        rehearsal = play.mean(aware.rehearsal_loss(play.labels))
        return Losses(
            generator=agnostic_loss + self.args.gap_weight * GAP_FUNCTIONS[self.args.gap_function](gap),
            # Only the rehearsal's gradient counts: its value grows with the text and would swamp the logged loss.
            predictors=agnostic_loss + aware_loss + (rehearsal - rehearsal.detach()),
            logged={"predictor_loss": agnostic_loss, "aware_loss": aware_loss, "gap": gap},
        )
