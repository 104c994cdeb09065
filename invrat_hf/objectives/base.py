"""What all objectives share: playing a round, and keeping each player's gradient to itself."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..errors import InvRatError
from ..modeling import PLAYERS, InvRatModel
from ..units import Units
from .invariance import CITATION, invariance_losses
from .rounds import Losses, Round

OBJECTIVES: dict[str, type["Objective"]] = {}


class Objective(ABC):
    """Says which players exist and what each one minimises. `args` are the `InvRatTrainingArguments`."""

    name: ClassVar[str]
    citation: ClassVar[str] = ""  # for model cards
    invariant = False  # has the invariance term; `--invariance` turns it on
    selects: ClassVar[bool] = True  # or reads the whole text
    takes_invariance: ClassVar[bool] = True
    compares_environments: ClassVar[bool] = False  # in its own losses
    has_own_adversary: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OBJECTIVES[cls.name] = cls

    def __init__(self, args: Any) -> None:
        if args.invariance and not self.takes_invariance:
            others = ", ".join(name for name, kind in OBJECTIVES.items() if kind.takes_invariance)
            raise InvRatError(f"--invariance does not combine with {self.name}. Set --objective to one of: {others}.")
        self.args = args
        self.invariant = self.invariant or args.invariance
        self.needs_environments = self.compares_environments or self.invariant
        self.has_adversary = self.has_own_adversary or self.invariant

    def citations(self) -> list[str]:
        return [own for own in (self.citation, CITATION * self.invariant) if own]

    def equip(self, model: InvRatModel) -> None:  # noqa: B027 (most objectives need nothing more)
        """Add to the model any part that this objective needs."""

    def predictor_pace(self, model: InvRatModel) -> float:
        """A factor on the predictor's learning rate."""
        return 1.0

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
        generator_moves = "generator" in movers and model.generator is not None
        opinion = model.introspect(units)
        with torch.set_grad_enabled(generator_moves):
            selection = model.select(units, opinion)
        mask = selection.mask.float().requires_grad_(generator_moves)
        rehearse = self.invariant and "adversary" in movers
        play = Round(model, units, selection, mask, opinion, labels, environments, weights, movers, rehearse)

        losses = self.losses(play)
        if self.invariant:
            losses += invariance_losses(play, self.args)
        penalties = model.sampler.penalties(mask, units.sizes)
        generator_loss = losses.generator + sum(penalties.values())
        predictors_rest = generator_moves and len(movers) == 1
        total = (losses.predictors.detach() if predictors_rest else losses.predictors) + generator_loss.detach().mean()
        if generator_moves:
            surrogate = self.generator_surrogate(play, generator_loss)
            total = total + (surrogate - surrogate.detach())

        share_kept = (selection.best * units.sizes).sum() / units.sizes.sum().clamp(min=1)
        logged = {**losses.logged, **penalties, "generator_loss": generator_loss, "share_kept": share_kept}
        if selection.starved is not None:
            logged["share_starved"] = selection.starved.float()
        return {"loss": total} | {name: value.detach().mean() for name, value in logged.items()}
