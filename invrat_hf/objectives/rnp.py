"""RNP, and the methods that differ from it in one thing each."""

from typing import Any, ClassVar

from ..model.configuration import size_setting
from ..model.modeling import InvRatModel
from .lex import LEX

FIXED_PACE = 0.1  # DR's authors' own stand-in for the share kept


class RNP(LEX):
    """LEX with the model's own sampler and imputer. For text that is one draw, and dropped words are removed."""

    name = "rnp"
    suits_frozen_encoder: ClassVar[bool] = True
    citation = "Lei, Barzilay and Jaakkola 2016. Rationalizing Neural Predictions. EMNLP."
    settings: ClassVar[dict[str, Any]] = {}
    by_kind: ClassVar[dict[str, dict[str, Any]]] = LEX.by_kind | {"text": {}}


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
