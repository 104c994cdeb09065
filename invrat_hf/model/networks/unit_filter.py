"""Keep a generator from reading the columns or patches that it does not select."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from transformers import initialization as init

from ..inputs.units import Units

MOMENTUM = 0.03  # per batch


class UnitFilter(nn.Module):
    """Hides from the generator the units that it has hardly ever kept of late. It can still take them back.

    The gap makes a generator drop a shortcut, and not stop reading it: it then passes the shortcut on through its
    choice of other units. That gains in proportion to how much is passed, and costs only in its square.
    """

    rates: Tensor

    def __init__(self, unit_count: int, rare_rate: float) -> None:
        super().__init__()
        self.rare_rate = rare_rate  # times the mean unit's rate
        self.register_buffer("rates", torch.empty(unit_count))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.ones_(self.rates)

    def forward(self, units: Units) -> Units:
        visible = self.rates >= self.rare_rate * self.rates.mean()
        return replace(units, inputs=units.inputs * units.spread(visible[None]))

    def observe(self, kept: Tensor) -> None:
        if self.training:
            self.rates.lerp_(kept.to(self.rates.dtype).mean(0), MOMENTUM)
