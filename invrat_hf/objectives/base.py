"""What all objectives share: one round of the game, and keeping each player's gradient to itself."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..modeling import PLAYERS, InvRatModel
from ..readings import Reading
from ..samplers import Selection
from ..units import Units

OBJECTIVES: dict[str, type["Objective"]] = {}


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

    def mean(self, per_row: Tensor) -> Tensor:
        return (per_row * self.weights).mean()

    def loss(self, reading: Reading) -> Tensor:
        return self.mean(reading.loss(self.labels))


@dataclass
class Losses:
    generator: Tensor  # a scalar or (batch,); without the sampler's penalties
    predictors: Tensor
    logged: dict[str, Tensor] = field(default_factory=dict)


class Objective(ABC):
    """Says which players exist and what each one minimises. `args` are the `InvRatTrainingArguments`."""

    name: ClassVar[str]
    needs_environments: ClassVar[bool] = False
    has_adversary: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OBJECTIVES[cls.name] = cls

    def __init__(self, args: Any) -> None:
        self.args = args

    def equip(self, model: InvRatModel) -> None:  # noqa: B027 (most objectives need nothing more)
        """Add to the model any part that this objective needs."""

    @abstractmethod
    def losses(self, play: Round) -> Losses: ...

    def generator_surrogate(self, play: Round, loss: Tensor) -> Tensor:
        """A scalar whose gradient is that of `loss` for the generator, and nothing for any other player."""
        rows = len(play.mask)  # scaling by it keeps half-precision gradients from underflowing
        (effects,) = torch.autograd.grad(loss.mean() * rows, play.mask, retain_graph=True, materialize_grads=True)
        return ((play.selection.relaxed * effects).sum(1) + play.selection.regulariser).mean()

    def __call__(
        self,
        model: InvRatModel,
        units: Units,
        labels: Tensor,
        *,
        weights: Tensor,
        environments: Tensor | None = None,
        movers: Collection[str] = PLAYERS,
        **_: Any,
    ) -> dict[str, Tensor]:
        """Play one round. One backward pass from `loss` gives each player the gradient of its own loss."""
        generator_moves = "generator" in movers
        opinion = model.introspect(units)
        with torch.set_grad_enabled(generator_moves):
            selection = model.select(units, opinion)
        mask = selection.mask.float().requires_grad_(generator_moves)
        play = Round(model, units, selection, mask, opinion, labels, environments, weights, movers)

        losses = self.losses(play)
        penalties = model.sampler.penalties(mask, units.sizes)
        generator_loss = losses.generator + sum(penalties.values())
        predictors_rest = set(movers) == {"generator"}
        total = (losses.predictors.detach() if predictors_rest else losses.predictors) + generator_loss.detach().mean()
        if generator_moves:
            surrogate = self.generator_surrogate(play, generator_loss)
            total = total + (surrogate - surrogate.detach())

        share_kept = (selection.best * units.sizes).sum() / units.sizes.sum().clamp(min=1)
        logged = {**losses.logged, **penalties, "generator_loss": generator_loss, "share_kept": share_kept}
        if selection.starved is not None:
            logged["share_starved"] = selection.starved.float()
        return {"loss": total} | {name: value.detach().mean() for name, value in logged.items()}
