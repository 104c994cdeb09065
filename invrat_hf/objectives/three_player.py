from torch import Tensor

from ..errors import InvRatError
from ..modeling import InvRatModel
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
    takes_invariance = False  # its gradient needs a cost per row, and the gap is one per batch

    def equip(self, model: InvRatModel) -> None:
        if not model.config.sample_masks:
            raise InvRatError(f"{self.name} learns from sampled masks. Leave out --no_sample_masks.")
        model.equip(complement_predictor=True, introspective=True)

    def losses(self, play: Round) -> Losses:
        model, mask = play.model, play.mask.detach()
        assert model.complement_predictor is not None
        assert play.opinion is not None
        kept = model.predictor(play.units, mask)
        rest = model.complement_predictor(play.units, play.units.present * (1 - mask))

        right, rest_right = ((reading.logits.argmax(1) == play.labels).float() for reading in (kept, rest))
        reward = ACCURACY_REWARD * right + LEAD_REWARD * (right - rest_right)
        guess = play.opinion.logits.argmax(1)
        terms = {
            "predictor_loss": (play.loss(kept) + play.mean(kept.loss(guess))) / 2,
            "complement_loss": play.loss(rest),
            "introspection_loss": play.loss(play.opinion),
        }
        predictors = terms["predictor_loss"] + terms["complement_loss"] + terms["introspection_loss"]
        return Losses(-reward * play.weights, predictors, terms | {"reward": reward.mean()})

    def generator_surrogate(self, play: Round, loss: Tensor) -> Tensor:
        cost = loss.detach()
        # The other rows' mean is a baseline that leaves the estimate unbiased and has no state to save.
        baseline = (cost.sum() - cost) / max(len(cost) - 1, 1)
        return ((cost - baseline) * play.selection.log_probability).mean()
