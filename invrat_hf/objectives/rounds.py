"""One round of the game, and the losses that an objective makes of it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..model.inputs.units import Units
from ..model.masking.samplers import Selection
from ..model.modeling import InvRatModel
from ..model.networks.readings import Reading


def over_processes(value: Tensor) -> Tensor:
    """The mean of `value` over all processes, with this process's gradient, which is averaged later."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return value
    total = value.detach().clone()
    torch.distributed.all_reduce(total)
    return total / torch.distributed.get_world_size() + (value - value.detach())


@dataclass
class Round:
    """One batch after the generator's move. It may hold several draws of each input's mask, one after another."""

    model: InvRatModel
    units: Units
    selection: Selection
    mask: Tensor  # (draws, units); a leaf, so that no predictor's loss reaches the generator
    opinion: Reading | None  # of the introspective generator's classifier
    labels: Tensor  # (draws,)
    environments: Tensor | None  # (draws,)
    weights: Tensor  # (batch,); 1 on average over the training set
    movers: Collection[str]  # the players whose turn it is
    rehearse: bool  # the aware head will learn from the dropped units too
    imputations: int  # for each draw
    is_replay: bool = False  # only the generator's loss is wanted, and nothing may be remembered of it
    leaves_one_out: bool = False  # each cost comes once for every draw of an input, as it would be without that draw
    offsets: Tensor | None = None  # (draws, classes); a confound's part in the logits

    def read(self, mask: Tensor, by: Any = None, rehearse: bool = False) -> Reading:
        reading = self.model.read(self.units, mask, by, self.imputations, rehearse)
        return reading if self.offsets is None else replace(reading, offsets=self.offsets)

    @cached_property
    def reading(self) -> Reading:
        """The predictor's, of the rationale."""
        return self.read(self.mask, rehearse=self.rehearse and self.model.aware_predictor is None)

    @cached_property
    def own_costs(self) -> Tensor:
        return self.costs(self.reading)

    @cached_property
    def lesson_mask(self) -> Tensor:
        """What the predictors learn from: the rationale, unless the imputer keeps it from them."""
        if self.is_replay or not self.model.imputer.hides_generator:
            return self.mask
        return (torch.rand_like(self.mask) < 0.5).float() * self.units.present

    @cached_property
    def lesson(self) -> Reading:
        return self.reading if self.lesson_mask is self.mask else self.read(self.lesson_mask)

    @cached_property
    def lesson_loss(self) -> Tensor:
        return self.own_costs.mean() if self.lesson is self.reading else self.loss(self.lesson)

    def with_mask(self, mask: Tensor) -> "Round":
        return replace(self, mask=mask, is_replay=True, rehearse=False)

    def without_each_draw(self) -> "Round":
        other = replace(self, is_replay=True, leaves_one_out=True)
        other.reading = self.reading
        return other

    def by_input(self, per_draw: Tensor) -> Tensor:
        """(draws,) -> (batch, draws of each), or leaving one out (draws of each, batch, the others)."""
        grid = per_draw.view(len(self.weights), -1)
        if not self.leaves_one_out:
            return grid
        return torch.stack([grid.roll(-draw, 1)[:, 1:] for draw in range(grid.shape[1])])

    def weighted(self, per_draw: Tensor) -> Tensor:
        """(batch,)."""
        return self.by_input(per_draw).mean(-1) * self.weights

    def costs(self, reading: Reading) -> Tensor:
        """(batch,), weighted: LEX's bound, -log of the label's mean probability. For one draw it is cross-entropy."""
        losses = self.by_input(reading.loss(self.labels))
        return (math.log(losses.shape[-1]) - (-losses).logsumexp(-1)) * self.weights

    def loss(self, reading: Reading) -> Tensor:
        return self.costs(reading).mean()

    def per_environment(self, per_row: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted mean within each environment, over all processes, and whether the batch holds it."""
        assert self.environments is not None
        empty = per_row.new_zeros(self.model.config.num_environments)
        totals, weights = (
            over_processes(empty.index_add(0, self.environments, summed))
            for summed in (per_row * self.weights, self.weights)
        )
        return totals / weights.clamp(min=1e-12), weights > 0


@dataclass
class Losses:
    generator: Tensor  # (batch,), weighted; without the sampler's penalties
    predictors: Tensor
    logged: dict[str, Tensor] = field(default_factory=dict)

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(self.generator + other.generator, self.predictors + other.predictors, self.logged | other.logged)
