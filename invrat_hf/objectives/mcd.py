import torch

from .base import Objective
from .rounds import Losses, Round


class MCD(Objective):
    """The rationale must tell the predictor what the full text does.

    The generator minimises KL(f(text) || f(rationale)), and never sees a label.
    """

    name = "mcd"
    citation = "Liu et al. 2023. D-Separation for Causal Self-Explanation. NeurIPS."

    def losses(self, play: Round) -> Losses:
        full = play.model.predictor(play.units, play.units.present.float())
        belief = full.logits.detach().softmax(1)
        divergence = play.weighted(play.reading.loss(belief) - torch.special.entr(belief).sum(1))
        terms = {"predictor_loss": play.loss(play.lesson), "full_text_loss": play.loss(full)}
        return Losses(divergence, terms["predictor_loss"] + terms["full_text_loss"], terms | {"divergence": divergence})
