"""What a predictor made of a masked input, and how its loss depends on the mask."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Reading(ABC):
    """Features, and the votes that the heads made of them. A row is a unit or a whole text."""

    features: Tensor  # (rows, hidden)
    votes: Tensor  # (rows, classes)
    texts: Tensor  # (rows,); the place in the batch of each row's text
    mask: Tensor  # (batch, units); zeros and ones

    @property
    @abstractmethod
    def logits(self) -> Tensor:
        """(batch, classes)."""

    def loss(self, labels: Tensor) -> Tensor:
        """(batch,): cross-entropy, differentiable in the predictor and in the mask."""
        return _cross_entropy(self.logits, labels)

    def contributions(self) -> Tensor | None:
        """(batch, units): each unit's part in the predicted class's lead, where the logits are a sum."""
        return None

    def summary(self) -> Tensor:
        """(batch, hidden): the features, max-pooled over each text."""
        pooled = self.features.new_zeros(len(self.mask), self.features.shape[1])
        rows = self.texts[:, None].expand_as(self.features)
        return pooled.scatter_reduce(0, rows, self.features, "amax", include_self=False)


class TextReading(Reading):
    """One row per masked text. The gradient in the mask is the straight-through estimate."""

    @property
    def logits(self) -> Tensor:
        return self.votes * self.mask.any(1, keepdim=True)


@dataclass
class UnitReading(Reading):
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
        kept = self._kept()
        with torch.no_grad():
            total, count = (value[self.texts] for value in self._tally())
            flip = 1 - 2 * kept  # +1 adds a dropped unit, -1 drops a kept one
            flipped = _scale(total + flip[:, None] * self.votes, count + flip[:, None])
            effects = (_cross_entropy(flipped, labels[self.texts]) - loss[self.texts]) * flip
        return loss.index_add(0, self.texts, (kept - kept.detach()) * effects)

    def contributions(self) -> Tensor:
        total, count = self._tally()
        classes = total.shape[1]
        own = self.votes.gather(1, total.argmax(1)[self.texts, None])[:, 0]
        lead = (own - self.votes.mean(1)) * classes / (classes - 1)  # over the mean of the other classes
        lead = _scale(lead * self._kept(), count[self.texts, 0])
        return lead.new_zeros(self.mask.shape).index_put((self.texts, self.places), lead)

    def _kept(self) -> Tensor:
        return self.mask[self.texts, self.places]

    def _tally(self) -> tuple[Tensor, Tensor]:
        """The sum of the kept votes, (batch, classes), and their number, (batch, 1)."""
        votes = self.votes * self._kept().detach()[:, None]
        total = votes.new_zeros(len(self.mask), votes.shape[1]).index_add(0, self.texts, votes)
        return total, self.mask.detach().sum(1, keepdim=True)


def _scale(total: Tensor, count: Tensor) -> Tensor:
    return total / count.clamp(min=1).sqrt()


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(logits.float(), labels, reduction="none")
