"""One round of the game, and the losses that an objective makes of it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ..modeling import InvRatModel
from ..readings import Reading
from ..samplers import Selection
from ..units import Units


def over_processes(value: Tensor) -> Tensor:
    """The mean of `value` over all processes, with this process's gradient, which is averaged later."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return value
    total = value.detach().clone()
    torch.distributed.all_reduce(total)
    return total / torch.distributed.get_world_size() + (value - value.detach())


@dataclass
class Round:
    """One batch after the generator's move."""

    model: InvRatModel
    units: Units
    selection: Selection
    mask: Tensor  # (batch, units); a leaf, so that no predictor's loss reaches the generator
    opinion: Reading | None  # of the introspective generator's classifier
    labels: Tensor
    environments: Tensor | None
    weights: Tensor  # (batch,); 1 on average over the training set
    movers: Collection[str]  # the players whose turn it is
    rehearse: bool  # the aware head will learn from the dropped units too

    @cached_property
    def reading(self) -> Reading:
        """The predictor's, of the rationale."""
        return self.model.predictor(self.units, self.mask, self.rehearse and self.model.aware_predictor is None)

    def mean(self, per_row: Tensor) -> Tensor:
        return (per_row * self.weights).mean()

    def loss(self, reading: Reading) -> Tensor:
        return self.mean(reading.loss(self.labels))

    def per_environment(self, per_row: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted mean within each environment, over all processes, and whether the batch holds it."""
        assert self.environments is not None
        empty = per_row.new_zeros(self.model.config.num_environments)
        totals, weights = (
            over_processes(empty.index_add(0, self.environments, own)) for own in (per_row * self.weights, self.weights)
        )
        return totals / weights.clamp(min=1e-12), weights > 0


@dataclass
class Losses:
    generator: Tensor  # a scalar or (batch,); without the sampler's penalties
    predictors: Tensor
    logged: dict[str, Tensor] = field(default_factory=dict)

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(self.generator + other.generator, self.predictors + other.predictors, self.logged | other.logged)
