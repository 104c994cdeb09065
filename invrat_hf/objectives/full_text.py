"""Classifiers that read the whole input and give no rationale: what the rationalizers are measured against."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ..model.modeling import InvRatModel
from .base import Objective
from .lex import RealX
from .rounds import Losses, Round


class ERM(Objective):
    """The mean loss."""

    name = "erm"
    sampler = "all"
    selects = composable = False

    def default_settings(self, model: InvRatModel) -> dict[str, Any]:
        kind, settings = model.config.inputs, super().default_settings(model)
        settings = settings | {"sampler": self.sampler, "sparsity": 1.0, "keep": None, "chunk_length": None}
        if kind.has_tokens:
            return settings | {"unit": kind.units[-1]}  # words, which are read in context
        fills = {"imputer": "constant", "fill_value": kind.absent_value}
        return settings | {name: fills[name] for name in fills if name in model.open_settings}

    def losses(self, play: Round) -> Losses:
        loss = play.loss(play.reading)
        return Losses(0 * play.weights, self.risk(play, loss), {"predictor_loss": loss})

    def risk(self, play: Round, mean_loss: Tensor) -> Tensor:
        return mean_loss


class EvalX(ERM):
    """A judge of other models' rationales. It learns from random masks, and so can read nothing into one."""

    name = "evalx"
    citation = RealX.citation
    sampler = "random"


class _Robust(ERM):
    compares_environments = True
    flags = ("penalty_weight",)
    default_penalty_weight: ClassVar[float]

    @property
    def weight(self) -> float:
        return self.default_penalty_weight if self.args.penalty_weight is None else self.args.penalty_weight


class IRM(_Robust):
    """No environment may gain from rescaling the logits."""

    name = "irm"
    citation = "Arjovsky, Bottou, Gulrajani and Lopez-Paz 2019. Invariant Risk Minimization."
    default_penalty_weight = 10.0

    def risk(self, play: Round, mean_loss: Tensor) -> Tensor:
        logits = play.reading.logits
        slopes = ((logits.softmax(1) - one_hot(play.labels, logits.shape[1])) * logits).sum(1)  # of the loss in a scale
        means, present = play.per_environment(slopes)
        return mean_loss + self.weight * means[present].square().mean()


class VREx(_Robust):
    """The mean loss, and its variance over environments."""

    name = "vrex"
    citation = "Krueger et al. 2021. Out-of-Distribution Generalization via Risk Extrapolation. ICML."
    default_penalty_weight = 10.0

    def risk(self, play: Round, mean_loss: Tensor) -> Tensor:
        losses, present = play.per_environment(play.reading.loss(play.labels))
        return mean_loss + self.weight * losses[present].var(correction=0)


class GroupDRO(_Robust):
    """Environments gain weight for as long as their loss is high."""

    name = "groupdro"
    citation = "Sagawa, Koh, Hashimoto and Liang 2020. Distributionally Robust Neural Networks for Group Shifts. ICLR."
    default_penalty_weight = 0.01  # the weights' step size
    requires: ClassVar[dict[str, Any]] = {"weighs_environments": True}

    def risk(self, play: Round, mean_loss: Tensor) -> Tensor:
        losses, present = play.per_environment(play.reading.loss(play.labels))
        scores = play.model.environment_scores
        assert scores is not None
        with torch.no_grad():
            scores += self.weight * (losses - losses[present].mean()) * present
        return scores[present].softmax(0) @ losses[present]
