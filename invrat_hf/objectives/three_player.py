from typing import Any, ClassVar

from .base import Objective
from .rounds import Losses, Round

ACCURACY_REWARD = 0.1
LEAD_REWARD = 1.2  # for being right where the complement predictor is wrong


class ThreePlayer(Objective):
    """The generator must leave nothing useful to a predictor of the dropped units.

    The generator is introspective and learns by policy gradient. By design it keeps shortcuts.
    """

    name = "3player"
    citation = "Yu, Chang, Zhang and Jaakkola 2019. Rethinking Cooperative Rationalization. EMNLP."
    has_own_adversary = True
    composable = False
    estimator = "reinforce"
    requires: ClassVar[dict[str, Any]] = {"complement_predictor": True, "introspective": True}

    def losses(self, play: Round) -> Losses:
        model, mask = play.model, play.mask.detach()
        assert model.complement_predictor is not None
        assert play.opinion is not None
        kept = play.read(mask)
        rest = play.read(play.units.present * (1 - mask), by=model.complement_predictor)

        right, rest_right = ((reading.logits.argmax(1) == play.labels).float() for reading in (kept, rest))
        reward = ACCURACY_REWARD * right + LEAD_REWARD * (right - rest_right)
        guess = play.opinion.logits.argmax(1)
        terms = {
            "predictor_loss": (play.loss(kept) + play.weighted(kept.loss(guess)).mean()) / 2,
            "complement_loss": play.loss(rest),
            "introspection_loss": play.loss(play.opinion),
        }
        predictors = terms["predictor_loss"] + terms["complement_loss"] + terms["introspection_loss"]
        return Losses(-reward * play.weights, predictors, terms | {"reward": reward.mean()})
