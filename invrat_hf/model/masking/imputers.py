"""Imputers fill in what the mask dropped. They are fitted once, on inputs alone, and saved with the model."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ...errors import InvRatError
from ..inputs.base import Processor
from ..inputs.units import Units

IMPUTERS: dict[str, type["Imputer"]] = {}
UniformDraws = Callable[..., Tensor]


class Imputer(nn.Module):
    """Subclassing it with a `name` makes it available as `imputer`."""

    name: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]] = ("table", "image")
    fills_in: ClassVar[bool] = True
    is_random: ClassVar[bool] = True  # or one fill is as good as many
    is_fitted_to_data: ClassVar[bool] = False
    stores_rows: ClassVar[bool] = False  # of the training data, in the checkpoint
    hides_generator: ClassVar[bool] = False  # the predictors learn from random masks only

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            IMPUTERS[cls.name] = cls

    def __init__(self, config: Any, processor: Processor) -> None:
        super().__init__()
        self.config, self.processor = config, processor
        for name, shape in (config.imputer_shapes or {}).items():
            self.register_buffer(name, torch.zeros(shape))

    def fit(self, sample: Tensor) -> None:
        """On (rows, positions) values, or for text on a flat run of token ids."""

    def adopt(self, masked_lm: nn.Module) -> None:
        raise InvRatError(f"The {self.name} imputer has no use for `masked_lm`. Leave out `imputer`.")

    def forward(self, units: Units, mask: Tensor, count: int) -> Tensor | None:
        """(batch, count, positions): a stand-in for every position, drawn given those that `mask` keeps.

        A relaxed mask keeps none, so that the fills do not jump as it moves.
        """
        if self.is_fitted_to_data and self.config.imputer_shapes is None:
            raise InvRatError(f"The {self.name} imputer is not fitted yet. Give the model to InvRatTrainer first.")
        with torch.no_grad(), torch.autocast(mask.device.type, enabled=False):
            draws = self._uniform_draws(len(mask), count if self.is_random else 1, mask.device)
            return self.draw(units, units.spread(mask) == 1, draws)

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor | None:
        """`draws(n)` gives (batch, count, n) numbers that are uniform between 0 and 1."""
        raise NotImplementedError

    def _store(self, **arrays: Any) -> None:
        tensors = {name: torch.as_tensor(array, dtype=torch.float32, device="cpu") for name, array in arrays.items()}
        self.config.imputer_shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.contiguous())

    def _uniform_draws(self, rows: int, count: int, device: torch.device) -> UniformDraws:
        if self.training:
            return lambda width: torch.rand(rows, count, width, device=device)
        # The same draws for every input, so that an answer depends on nothing else. More padding only adds draws.
        fixed = torch.Generator().manual_seed(0)
        return lambda width: torch.rand(width, count, generator=fixed).T.to(device).expand(rows, -1, -1)


class Removal(Imputer):
    """Dropped words are not read."""

    name = "removal"
    kinds = ("text",)
    fills_in = is_random = False

    def forward(self, units: Units, mask: Tensor, count: int) -> None:
        return None


class Constant(Imputer):
    """`fill_value`, which the predictor can learn to recognise, and so read the mask."""

    name = "constant"
    is_random = False

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        return torch.full_like(units.inputs, self.config.fill_value)[:, None]


class SurrogateConstant(Constant):
    """A constant, for a predictor that never meets the generator's masks and so can agree no code with it."""

    name = "surrogate"
    hides_generator = True


class SurrogateRemoval(Removal):
    name = "surrogate_removal"
    hides_generator = True


class Noise(Imputer):
    """Standard normal draws, moved to the nearest value that an input could have."""

    name = "noise"
    processor: Any

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        return self.processor.snap(normal(draws(kept.shape[1])))


def stored_rows_notice(config: Any) -> str:
    """What to say before a model is shared. Empty if it holds no training rows."""
    if not (IMPUTERS[config.imputer].stores_rows and config.imputer_shapes):
        return ""
    return (
        f"This model's weights hold {config.imputer_shapes['rows'][0]:,} of its training inputs, which its "
        f"{config.imputer} imputer copies from. Anyone who gets the model can read them. "
        "The mixture imputer stores none."
    )


def normal(uniform: Tensor) -> Tensor:
    return (2 * uniform - 1).clamp(min=-1 + 1e-6).erfinv() * 2**0.5


def choose(weights: Tensor, uniform: Tensor) -> Tensor:
    """(rows, draws) indices in proportion to (rows, choices) weights."""
    totals = weights.float().cumsum(-1)
    return torch.searchsorted(totals, (uniform * totals[..., -1:]).contiguous(), right=True).clamp(
        max=weights.shape[-1] - 1
    )
