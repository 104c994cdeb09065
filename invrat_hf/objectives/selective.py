"""The objectives that select a rationale: RNP and InvRat, and their rivals FR, DR, MCD and 3PLAYER."""

from typing import Any, ClassVar

import torch

from ..model.configuration import size_setting
from ..model.modeling import InvRatModel
from .base import JOINT, Objective
from .lex import LEX
from .rounds import Losses, Round

FIXED_PACE = 0.1  # DR's authors' own stand-in for the share kept
ACCURACY_REWARD = 0.1
LEAD_REWARD = 1.2  # for being right where the complement predictor is wrong


class RNP(LEX):
    """LEX with the model's own sampler and imputer. For text that is one draw, and dropped words are removed."""

    name = "rnp"
    suits_frozen_encoder: ClassVar[bool] = True
    citation = "Lei, Barzilay and Jaakkola 2016. Rationalizing Neural Predictions. EMNLP."
    settings: ClassVar[dict[str, Any]] = {}
    by_kind: ClassVar[dict[str, dict[str, Any]]] = LEX.by_kind | {"text": {}}

    @property
    def may_alternate(self) -> bool:
        return self.suits_frozen_encoder and self.args.schedule == JOINT


class InvRat(RNP):
    """RNP with the invariance term."""

    name = "invrat"
    invariant = True


class FR(RNP):
    """RNP with one encoder for generator and predictor."""

    name = "fr"
    suits_frozen_encoder = False
    citation = "Liu et al. 2022. FR: Folded Rationalization with a Unified Encoder. NeurIPS."
    requires: ClassVar[dict[str, Any]] = {"folded": True}


class DR(RNP):
    """RNP with a predictor slowed to the share of the text that it sees."""

    name = "dr"
    suits_frozen_encoder = False
    citation = "Liu et al. 2023. Decoupled Rationalization with Asymmetric Learning Rates. KDD."

    def predictor_pace(self, model: InvRatModel) -> float:
        config = model.config
        return config.sparsity if size_setting(config) == "sparsity" and config.sparsity > 0 else FIXED_PACE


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
        terms = {"predictor_loss": play.loss(play.predictor_output), "full_text_loss": play.loss(full)}
        return Losses(divergence, terms["predictor_loss"] + terms["full_text_loss"], terms | {"divergence": divergence})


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
