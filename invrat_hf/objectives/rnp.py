"""RNP, and the methods that differ from it in one thing each."""

from ..modeling import InvRatModel
from .base import Objective
from .rounds import Losses, Round


class RNP(Objective):
    """Generator and predictor both minimise the predictor's loss (Lei, Barzilay and Jaakkola 2016)."""

    name = "rnp"

    def losses(self, play: Round) -> Losses:
        loss = play.loss(play.reading)
        return Losses(generator=loss, predictors=loss, logged={"predictor_loss": loss})


class InvRat(RNP):
    """RNP with the invariance term (Chang, Zhang, Yu and Jaakkola 2020)."""

    name = "invrat"
    invariant = True


class FR(RNP):
    """RNP with one encoder for generator and predictor (Liu, Wang, Wang, Li, Yue and Zhang 2022)."""

    name = "fr"

    def equip(self, model: InvRatModel) -> None:
        model.equip(folded=True)


class DR(RNP):
    """RNP with a predictor slowed to the share of the text that it sees (Liu, Wang, Wang, Li and others 2023)."""

    name = "dr"

    def predictor_pace(self, model: InvRatModel) -> float:
        return model.config.sparsity
