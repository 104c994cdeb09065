"""Units: the pieces of an input that are kept or dropped whole."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad


def count_true(values: Tensor) -> Any:
    """Sizes that depend on the input are taken with `item` and `shape`: `int` and `len` would fix them in an export."""
    return values.sum().item()


@dataclass
class Units:
    """A batch of inputs, and the unit to which each position (a token, for text) belongs.

    Samplers and objectives work on `(batch, units)` grids and know nothing else of the input.
    """

    inputs: Tensor  # (batch, positions)
    readable: Tensor  # (batch, positions); False at padding and special tokens
    index: Tensor  # (batch, positions); the unit's number within its row, or -1

    @cached_property
    def sizes(self) -> Tensor:
        """(batch, units): positions per unit; 0 pads the rows that have fewer units."""
        width: Any = (self.index.max() + 1).clamp(min=1).item()
        sizes = torch.zeros(self.index.shape[0], width, device=self.index.device)
        return sizes.scatter_add(1, self.index.clamp(min=0), (self.index >= 0).to(sizes.dtype))

    @cached_property
    def present(self) -> Tensor:
        """(batch, units): False where the grid is only padding."""
        return self.sizes > 0

    def spread(self, values: Tensor) -> Tensor:
        """Give each position its unit's value, or 0 outside any: (batch, units) -> (batch, positions)."""
        return pad(values, (1, 0)).gather(1, self.index + 1)

    def number(self, chosen: Tensor) -> Tensor:
        """(batch, positions): number the `chosen` units through the batch from 0; -1 elsewhere."""
        return self.spread(chosen.flatten().cumsum(0).view_as(chosen) * chosen) - 1

    def repeat(self, times: int) -> Self:
        """Each row `times` over."""
        if times == 1:
            return self
        return type(self)(*(own.repeat_interleave(times, 0) for own in (self.inputs, self.readable, self.index)))

    def imputed(self, mask: Tensor, fills: Tensor | None) -> tuple[Tensor, Tensor]:
        """(batch * fills, positions): the inputs with what `mask` drops filled in or removed, and which to read."""
        kept = self.spread(mask) > 0.5
        if fills is None:
            return self.inputs, kept
        filled = torch.where(kept[:, None], self.inputs[:, None], fills).flatten(0, 1)
        return filled, self.readable.repeat_interleave(fills.shape[1], 0)


class ArrayUnits(Units):
    """Of tables and images. All rows have the same units, and each counts as one however many values it has."""

    @cached_property
    def sizes(self) -> Tensor:
        return self.inputs.new_ones(len(self.inputs), int(self.index[0].max()) + 1)

    def spread(self, values: Tensor) -> Tensor:
        return values.index_select(1, self.index[0])

    def repeat(self, times: int) -> Self:
        inputs = self.inputs.repeat_interleave(times, 0)
        return type(self)(inputs, self.readable[0].expand_as(inputs), self.index[0].expand_as(inputs))

    def imputed(self, mask: Tensor, fills: Tensor | None) -> tuple[Tensor, Tensor]:
        """Differentiable in the mask."""
        keep = self.spread(mask)[:, None]
        filled = (keep * self.inputs[:, None] + (0 if fills is None else (1 - keep) * fills)).flatten(0, 1)
        return filled, self.readable[0].expand_as(filled)
