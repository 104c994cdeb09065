"""The generator of phrases or sentences over a trained encoder. It has no encoder of its own."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..configuration import InvRatConfig
from ..inputs.units import Units, count_true
from .voting import UnitVotes, on_grid

TURNS = 2  # that the aware head and the generator take


class TopicGenerator(nn.Module):
    """Scores a unit by its worth to the predictor, unless it is on another subject or its link is unsteady.

    Gradient steps teach the worth. The game sets the lines, over topics that training leaves as they are.
    """

    default_learning_rate: ClassVar[float] = 0.1  # its inputs have a length of about 1, so one rate suits every encoder
    table: Tensor  # (vocabulary, topics); see `fitting.token_topics`
    centre: Tensor  # (topics,)
    spread: Tensor
    relevance: Tensor  # (topics + 1,); a unit below zero on this line is on another subject
    steadiness: Tensor  # (turns, topics + 1); a unit whose direction is below zero on one is a shortcut

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config = config
        self.trunk = None
        width = config.topic_size
        self.head = nn.Linear(config.feature_size + width, 1)
        self.register_buffer("table", torch.zeros(config.token_count, width))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("relevance", torch.zeros(width + 1))
        self.register_buffer("steadiness", torch.zeros(TURNS, width + 1))

    def forward(self, units: Units, predictor: Any, gate: Tensor | None = None) -> Tensor:
        """Return (batch, units) scores."""
        cast, lowest = self.cast(units, predictor), self.config.irrelevant_score
        features = torch.cat([normalize(predictor.trunk.peek(units).float(), dim=1), cast.features], 1)
        worth = self.head(features.to(self.head.weight.dtype))[:, 0].float()
        with torch.autocast(worth.device.type, enabled=False):
            relevance = cast.features @ self.relevance[:-1].float() + self.relevance[-1]
            steadiness = self.steadiness_of(cast.features)
        # Other subjects rank below all the rest, the nearest first. Shortcuts rank below those.
        scores = torch.where(relevance < 0, relevance + lowest, worth.clamp(min=lowest))
        scores = torch.where(steadiness < 0, steadiness + 3 * lowest, scores)
        return on_grid(scores, cast.cells, units.sizes)

    def directions(self, topics: Tensor) -> Tensor:
        """Give the (units, topics) one length, since a shortcut may be a lone comma, with no subject."""
        return normalize(topics + (self.centre / self.spread).to(topics), dim=1)

    def steadiness_of(self, topics: Tensor) -> Tensor:
        """Return each unit's least height over the lines of `steadiness`."""
        lines = self.steadiness.to(topics)
        return (self.directions(topics) @ lines[:, :-1].T + lines[:, -1]).amin(1)

    def cast(self, units: Units, predictor: Any) -> UnitVotes:
        """Return the topic and the vote of each of a batch's units. No gradient follows them."""
        tokens, numbers = units.inside(units.present)
        topics = (self.vectors(tokens, numbers, count_true(units.present), predictor) - self.centre) / self.spread
        votes = predictor.head(predictor.trunk.peek(units)).detach().float()
        return UnitVotes(units.present.nonzero(), topics, votes, tokens, numbers, units.sizes[units.present])

    def vectors(self, tokens: Tensor, numbers: Tensor, count: int, predictor: Any) -> Tensor:
        """Return the (count, topics) topics of the units that `numbers` put these tokens in."""
        own, numbers = self.table[tokens].float(), numbers.to(self.table.device)
        return damped(own.new_zeros(count, own.shape[1]).scatter_add(0, numbers[:, None].expand_as(own), own))


def damped(sums: Tensor) -> Tensor:
    """Cut each sum's length to its root. At one length for all, a passing word would count as much as a subject."""
    return sums / sums.norm(dim=1, keepdim=True).clamp(min=1e-12).sqrt()
