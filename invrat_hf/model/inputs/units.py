"""Units: the pieces of an input that are kept or dropped whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad


def count_true(values: Tensor) -> Any:
    """Sizes that depend on the input are taken with `item` and `shape`: `int` and `len` would fix them in an export."""
    return values.sum().item()


@dataclass
class Originals:
    """A batch's inputs as they were given, for a user's classifier. They travel beside the tensors."""

    loaded: Sequence[Any]

    def to(self, *_: Any, **__: Any) -> Self:
        return self

    def repeat(self, times: int) -> "Originals":
        return Originals([item for item in self.loaded for _ in range(times)])


@dataclass
class Precomputed:
    """What training has worked out for a frozen encoder. It travels beside the tensors, and is never saved."""

    vectors: Callable[[Tensor, Tensor], Tensor] | None = None  # cached, from tokens and the number of each one's unit
    ngram_votes: Tensor | None = None  # (folds, ngrams + 1, classes); of the fits that leave out each fold
    weights: Tensor | None = None  # (folds, hidden + 1, classes); the same
    fold: int | None = None  # of all rows, where they bring none of their own

    def to(self, *_: Any, **__: Any) -> Self:
        return self


@dataclass
class Asked:
    """Where a batch has a row for each input and label."""

    units: "Units"  # with each input once
    rows: Tensor  # (batch,); in those
    labels: Tensor  # (batch,)

    def repeat(self, times: int) -> "Asked":
        return Asked(self.units, self.rows.repeat_interleave(times), self.labels.repeat_interleave(times))


@dataclass
class Units:
    """A batch of inputs, and the unit to which each position (a token, for text) belongs.

    Samplers and objectives work on `(batch, units)` grids and know nothing else of the input.
    """

    inputs: Tensor  # (batch, positions)
    readable: Tensor  # (batch, positions); False at padding and special tokens
    index: Tensor  # (batch, positions); the unit's number within its row, or -1
    memos: dict[Any, Any] = field(default_factory=dict)  # what a part of the model has worked out from them
    originals: Originals | None = None
    asked: Asked | None = None
    folds: Tensor | None = None  # (batch,); of training rows, which are answered by fits that have not seen them
    precomputed: Precomputed = field(default_factory=Precomputed)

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

    def inside(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs within the `chosen` units, end to end, and the `number` of each."""
        inputs, cells = self._members
        numbers = (chosen.flatten().cumsum(0) * chosen.flatten()).index_select(0, cells)
        places = numbers.nonzero()[:, 0]
        return inputs.index_select(0, places), numbers.index_select(0, places) - 1

    @cached_property
    def _members(self) -> tuple[Tensor, Tensor]:
        """The inputs within any unit, and that unit's cell in the flattened grid: padding is passed over once."""
        places = (self.index >= 0).flatten().nonzero()[:, 0]
        first_cells = torch.arange(self.index.shape[0], device=places.device)[:, None] * self.sizes.shape[1]
        cells = (self.index + first_cells).flatten()
        return self.inputs.flatten().index_select(0, places), cells.index_select(0, places)

    def repeat(self, times: int) -> Self:
        """Each row `times` over."""
        if times == 1:
            return self
        inputs, readable, index = (
            part.repeat_interleave(times, 0) for part in (self.inputs, self.readable, self.index)
        )
        originals, asked = self.originals and self.originals.repeat(times), self.asked and self.asked.repeat(times)
        folds = None if self.folds is None else self.folds.repeat_interleave(times)
        return type(self)(inputs, readable, index, {}, originals, asked, folds, self.precomputed)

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
        readable, index = (part[0].expand_as(inputs) for part in (self.readable, self.index))
        return type(self)(inputs, readable, index, originals=self.originals and self.originals.repeat(times))

    def imputed(self, mask: Tensor, fills: Tensor | None) -> tuple[Tensor, Tensor]:
        """Differentiable in the mask."""
        keep = self.spread(mask)[:, None]
        filled = (keep * self.inputs[:, None] + (0 if fills is None else (1 - keep) * fills)).flatten(0, 1)
        return filled, self.readable[0].expand_as(filled)
