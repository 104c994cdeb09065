"""RNP, and the methods that differ from it in one thing each."""

from ..modeling import InvRatModel
from .base import Objective
from .rounds import Losses, Round


class RNP(Objective):
    """Generator and predictor both minimise the predictor's loss."""

    name = "rnp"
    citation = "Lei, Barzilay and Jaakkola 2016. Rationalizing Neural Predictions. EMNLP."

    def losses(self, play: Round) -> Losses:
        loss = play.loss(play.reading)
        return Losses(generator=loss, predictors=loss, logged={"predictor_loss": loss})


class InvRat(RNP):
    """RNP with the invariance term."""

    name = "invrat"
    invariant = True


class FR(RNP):
    """RNP with one encoder for generator and predictor."""

    name = "fr"
    citation = "Liu et al. 2022. FR: Folded Rationalization with a Unified Encoder. NeurIPS."

    def equip(self, model: InvRatModel) -> None:
        model.equip(folded=True)


class DR(RNP):
    """RNP with a predictor slowed to the share of the text that it sees."""

    name = "dr"
    citation = "Liu et al. 2023. Decoupled Rationalization with Asymmetric Learning Rates. KDD."

    def predictor_pace(self, model: InvRatModel) -> float:
        return model.config.sparsity
