from .base import Losses, Objective, Round


class RNP(Objective):
    """Generator and predictor both minimise the predictor's loss (Lei, Barzilay and Jaakkola 2016)."""

    name = "rnp"

    def losses(self, play: Round) -> Losses:
        loss = play.loss(play.model.predictor(play.units, play.mask))
        return Losses(generator=loss, predictors=loss, logged={"predictor_loss": loss})
