"""What a predictor made of a masked input, and how its loss depends on the mask."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


class Reading(ABC):
    """A predictor's answer to a masked input."""

    mask: Tensor  # (batch, units); zeros and ones

    @property
    @abstractmethod
    def logits(self) -> Tensor:
        """Return the (batch, classes) logits."""

    def contributions(self, direction: Tensor) -> Tensor | None:
        """Return each unit's (batch, units) part in the logits along a (batch, classes) direction, if they add up."""
        return None

    def loudness(self) -> Tensor:
        """Return how much each unit's vote could decide: (batch, units)."""
        raise NotImplementedError

    def running_logits(self, order: Tensor) -> Tensor:
        """Return the (batch, units, classes) logits of the first kept unit in this order, the first two, and so on."""
        raise NotImplementedError

    def dissent(self, calibrated: Callable[[Tensor], Tensor]) -> Tensor | None:
        """Return how surely each kept unit alone gives another answer, (batch, units), where that casts doubt."""
        return None


@dataclass
class PredictorOutput(Reading):
    """A trained encoder's features, and the votes that the heads made of them. A row is a unit or a whole text."""

    features: Tensor  # (rows, hidden)
    votes: Tensor  # (rows, classes)
    texts: Tensor  # (rows,); the place in the batch of each row's text
    mask: Tensor
    correction: Tensor | float = 0.0  # (rows, classes); what the environment-aware head adds to the votes

    def loss(self, labels: Tensor) -> Tensor:
        """Return the (batch,) cross-entropy, differentiable in the predictor and in the mask."""
        return _cross_entropy(self.logits, labels)

    def summary(self) -> Tensor:
        """(batch, hidden): the features, max-pooled over each text."""
        pooled = self.features.new_zeros(self.mask.shape[0], self.features.shape[1])
        rows = self.texts[:, None].expand_as(self.features)
        return pooled.scatter_reduce(0, rows, self.features, "amax", include_self=False)


class PooledOutput(PredictorOutput):
    """One row per masked text. The gradient in the mask is the straight-through estimate."""

    @property
    def logits(self) -> Tensor:
        return (self.votes + self.correction) * self.mask.any(1, keepdim=True)


class ImputedOutput(PredictorOutput):
    """One row per imputation of each input. Their probabilities are averaged, inside the logarithm."""

    @classmethod
    def of(cls, features: Tensor, votes: Tensor, mask: Tensor) -> Self:
        return cls(features, votes, torch.arange(len(votes), device=votes.device) * len(mask) // len(votes), mask)

    @property
    def logits(self) -> Tensor:
        each = (self.votes + self.correction).log_softmax(1).unflatten(0, (len(self.mask), -1))
        return each[:, 0] if each.shape[1] == 1 else each.logsumexp(1) - math.log(each.shape[1])


@dataclass(kw_only=True)
class UnitOutput(PredictorOutput):
    """One row per unit: logits = sum of the kept units' votes / sqrt(their number).

    The loss with and without any one unit is then a subtraction away. Their difference serves as the gradient
    in the mask: averaged over independent draws, it is the exact gradient in that unit's probability.
    """

    places: Tensor  # (rows,); each row's unit within its text

    @property
    def logits(self) -> Tensor:
        return _scale(*self._tally())

    def loss(self, labels: Tensor) -> Tensor:
        loss = super().loss(labels)
        if not self.mask.requires_grad:
            return loss
        with torch.no_grad():
            effects = (self._loss_if_flipped(labels) - loss[self.texts]) * self._flip
        mask = self.mask[self.texts, self.places]
        return loss.index_add(0, self.texts, (mask - mask.detach()) * effects)

    def contributions(self, direction: Tensor) -> Tensor:
        along = _scale((self.votes * direction[self.texts]).sum(1) * self._kept, self._tally()[1][self.texts, 0])
        return along.new_zeros(self.mask.shape).index_put((self.texts, self.places), along)

    @property
    def _kept(self) -> Tensor:
        return self.mask.detach()[self.texts, self.places]

    @property
    def _flip(self) -> Tensor:
        """(rows,): +1 where flipping the unit adds it, -1 where that drops it."""
        return 1 - 2 * self._kept

    def _tally(self) -> tuple[Tensor, Tensor]:
        votes = (self.votes + self.correction) * self._kept[:, None]
        total = votes.new_zeros(self.mask.shape[0], votes.shape[1]).index_add(0, self.texts, votes)
        return total, self.mask.detach().sum(1, keepdim=True)

    def _loss_if_flipped(self, labels: Tensor) -> Tensor:
        """(rows,): the text's loss if this one unit changed sides."""
        total, count = (value.detach()[self.texts] for value in self._tally())
        flip = self._flip[:, None]
        return _cross_entropy(_scale(total + flip * (self.votes + self.correction), count + flip), labels[self.texts])


def margin(votes: Tensor) -> Tensor:
    """How far a vote puts its best class above the mean, whichever class that is."""
    return votes.amax(-1) - votes.mean(-1)


def lead_direction(logits: Tensor) -> Tensor:
    """Along it lies the best class's lead over the mean of the others. With two classes that is its log-odds."""
    classes = logits.shape[-1]
    is_best = logits.argmax(-1, keepdim=True) == torch.arange(classes, device=logits.device)
    return (is_best * classes - 1) / max(classes - 1, 1)


def no_and_yes(log_odds: Tensor) -> Tensor:
    """(..., 2): the logits of two classes."""
    return torch.stack([-log_odds, log_odds], -1) / 2


def _scale(total: Tensor, count: Tensor) -> Tensor:
    return total / count.clamp(min=1).sqrt()


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    # With the rows innermost. A softmax along a few classes is many times slower on a CPU.
    targets = labels.movedim(0, -1)  # classes, or their probabilities
    return torch.nn.functional.cross_entropy(logits.float().T[None], targets[None], reduction="none")[0]
