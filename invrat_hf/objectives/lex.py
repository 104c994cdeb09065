"""LEX, and the methods that are settings of it."""

from typing import Any, ClassVar

from ..model.modeling import InvRatModel
from ..model.registry import SAMPLERS
from .base import Objective
from .rounds import Losses, Round

FREE_SIZE = {"sparsity": 0.0, "sparsity_weight": 0.1}  # the L1 penalty


class LEX(Objective):
    """Generator and predictor both maximise the label's probability, averaged over masks and imputations."""

    name = "lex"
    citation = "Senetaire, Garreau, Frellsen and Mattei 2023. Explainability as Statistical Inference. ICML."
    settings: ClassVar[dict[str, Any]] = {"sampler": "subset"}
    by_kind: ClassVar[dict[str, dict[str, Any]]] = {
        "text": {"imputer": "unigram", "imputations": 2},
        # A slope cannot see a product of two features. Among many pixels, though, it is all that finds the way.
        "table": {"estimator": "reinforce", "mask_samples": 6},
        "image": {"imputations": 2},
    }

    def losses(self, play: Round) -> Losses:
        return Losses(play.own_costs, play.predictor_loss, logged={"predictor_loss": play.own_costs})


class L2X(LEX):
    """Exactly k units, and zeros for the rest."""

    name = "l2x"
    citation = "Chen, Song, Wainwright and Jordan 2018. Learning to Explain. ICML."
    regime = "surrogate"
    settings: ClassVar[dict[str, Any]] = {"sampler": "subset", "imputer": "constant"}
    by_kind: ClassVar[dict[str, dict[str, Any]]] = {"text": {"imputer": "removal"}}


class _FreeSize(L2X):
    """Keeps as many units as are worth their price, unless the user has set a size."""

    def default_settings(self, model: InvRatModel) -> dict[str, Any]:
        default_settings = super().default_settings(model)
        if (
            "sparsity" in model.open_settings
            and SAMPLERS[default_settings.get("sampler", model.config.sampler)].may_want_none
        ):
            default_settings |= {name: value for name, value in FREE_SIZE.items() if name in model.open_settings}
        return default_settings


class INVASE(_FreeSize):
    """A coin per unit, rewarded for coming close to a second predictor that sees everything."""

    name = "invase"
    citation = "Yoon, Jordon and van der Schaar 2019. INVASE: Instance-wise Variable Selection. ICLR."
    estimator = "reinforce"
    settings: ClassVar[dict[str, Any]] = {"sampler": "bernoulli", "imputer": "constant"}
    requires: ClassVar[dict[str, Any]] = {"baseline_predictor": True}

    def losses(self, play: Round) -> Losses:
        assert play.model.baseline_predictor is not None
        full = play.costs(play.model.baseline_predictor(play.units, play.units.present.float()))
        return super().losses(play) + Losses(-full.detach(), full.mean(), {"baseline_loss": full})


class RealX(_FreeSize):
    """A coin per unit, for a predictor that learns from random masks only."""

    name = "realx"
    citation = "Jethani, Sudarshan, Aphinyanaphongs and Ranganath 2021. Have We Learned to Explain? AISTATS."
    estimator = "rebar"
    settings: ClassVar[dict[str, Any]] = {"sampler": "bernoulli", "imputer": "surrogate"}
    by_kind: ClassVar[dict[str, dict[str, Any]]] = {"text": {"imputer": "surrogate_removal"}}
