"""Pool the votes of a text's kept units into its logits: by their sum, or by a soft maximum for one class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .outputs import Reading, margin

SUMMED = -1  # in place of a class that is detected
LEAST_SURE = 0.55  # a doubted answer keeps this probability, so that it stays the answer


@dataclass
class PooledVotes(Reading):
    """The logits are the kept votes' sum over the root of their number, unless a class is detected.

    Then its lead is log(sum(exp(sharpness * lead))) / sharpness over the kept units, which no further unit can lower.
    """

    votes: Tensor  # (questions, units, classes)
    mask: Tensor  # (questions, units); zeros and ones
    detected: Tensor | None = None  # (questions,); a class, or `SUMMED`
    sharpness: float = 1.0
    doubts_disagreement: bool = False  # it has not learned what units that disagree come to

    @cached_property
    def weights(self) -> Tensor:
        """Return each unit's (questions, units) weight in the logits."""
        of_sum = self.mask / self.mask.sum(1, keepdim=True).clamp(min=1).sqrt()
        if self.detected is None:
            return of_sum
        of_maximum = self._odds / self._odds.sum(1, keepdim=True).clamp(min=1e-30)
        return torch.where(self.detected[:, None] == SUMMED, of_sum, of_maximum)

    @cached_property
    def parts(self) -> Tensor:
        """Return each unit's (questions, units, classes) part in the logits."""
        if self.detected is None:
            return self.weights[..., None] * self.votes
        pooled_lead = self._soft_maximum(self._odds.sum(1, keepdim=True))
        return self.weights[..., None] * (self._other_votes + pooled_lead[..., None] * self._toward)

    @property
    def logits(self) -> Tensor:
        return self.parts.sum(1)

    def contributions(self, direction: Tensor) -> Tensor:
        return (self.parts * direction[:, None]).sum(2)

    def loudness(self) -> Tensor:
        if self.detected is None:
            return margin(self.votes)
        return torch.where(self.detected[:, None] == SUMMED, margin(self.votes), softplus(self._leads))

    def running_logits(self, order: Tensor) -> Tensor:
        def running(weights: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
            ordered = (weights[..., None] * votes).gather(1, order[..., None].expand_as(votes))
            return ordered.cumsum(1), weights.gather(1, order).cumsum(1)[..., None]

        totals, counts = running(self.mask, self.votes)
        of_sum = totals / counts.clamp(min=1).sqrt()
        if self.detected is None:
            return of_sum
        totals, odds = running(self._odds, self._other_votes)
        of_maximum = totals / odds.clamp(min=1e-30) + self._soft_maximum(odds[..., 0])[..., None] * self._toward
        return torch.where(self.detected[:, None, None] == SUMMED, of_sum, of_maximum)

    def dissent(self, calibrated: Callable[[Tensor], Tensor]) -> Tensor | None:
        if not self.doubts_disagreement:
            return None
        answer = calibrated(self.logits[:, None]).argmax(2)
        sureness, own_answers = calibrated(self.votes).softmax(2).max(2)
        return sureness * self.mask * ((own_answers != answer) & (sureness > 0.5))

    @cached_property
    def _toward(self) -> Tensor:
        """Return the (questions, 1, classes) vote whose lead is 1 for the detected class. It is zero for a sum."""
        assert self.detected is not None
        classes = self.votes.shape[2]
        is_detected = (self.detected[:, None] == torch.arange(classes, device=self.votes.device)).float()
        return (is_detected - is_detected.mean(1, keepdim=True))[:, None]

    @cached_property
    def _leads(self) -> Tensor:
        """Return how far each unit puts the detected class above the mean of the others: (questions, units)."""
        classes = self.votes.shape[2]
        return (self.votes * self._toward).sum(2) * classes / (classes - 1)

    @cached_property
    def _other_votes(self) -> Tensor:
        """Return the votes without their lead."""
        return self.votes - self._leads[..., None] * self._toward

    @cached_property
    def _top_lead(self) -> Tensor:
        return torch.where(self.mask > 0, self._leads, -1e4).amax(1, keepdim=True)

    @cached_property
    def _odds(self) -> Tensor:
        """Return exp(sharpness * lead) of each kept unit, relative to the highest so that nothing overflows."""
        return (self.sharpness * (self._leads - self._top_lead).clamp(max=0)).exp() * self.mask

    def _soft_maximum(self, odds: Tensor) -> Tensor:
        return self._top_lead + odds.clamp(min=1e-30).log() / self.sharpness


def caution(logits: Tensor, dissent: Tensor | None) -> Tensor:
    """Return the (questions, 1) factor on the logits that keeps an answer unsure where a unit speaks against it.

    The answer is then at most as sure as the mean of a certain unit and the surest dissenter.

    Args:
        logits: (questions, classes), calibrated.
        dissent: (questions, units), from `Reading.dissent`.
    """
    if dissent is None:
        return torch.ones_like(logits[:, :1])
    strongest = dissent.amax(1, keepdim=True)
    most = (1 - strongest / 2).clamp(LEAST_SURE, 1 - 1e-6)
    best, second = logits.topk(2).values.split(1, 1)
    factor = (most / (1 - most)).log() / (best - second).clamp(min=1e-6)
    return torch.where(strongest > 0, factor.clamp(max=1), 1.0)
