"""A table's rows for the additive model, which looks each value up: a category, or a range of numbers or dates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import InvRatError
from .base import Rationale
from .dates import days_of
from .table import Row, TableProcessor
from .table_columns import Column
from .units import Units


def bin_counts(columns: Sequence[Column]) -> list[int]:
    """A column's last bin is for any other category, or for a missing number."""
    return [len(column["categories"]) + 1 if "categories" in column else len(column["edges"]) + 2 for column in columns]


class BinnedTableProcessor(TableProcessor):
    """The `input_values` have one for each column: a number or NaN, days since 1970, or a category's place."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    @cached_property
    def dtype(self) -> str:  # type: ignore[override]
        """float32 unless that has too few digits for some column, since Apple's GPUs have no other."""
        return "float64" if any(column.get("needs_float64") for column in self.columns) else "float32"

    @cached_property
    def unit_of_position(self) -> Tensor:
        return self.unit_of_cell

    @cached_property
    def holds_codes(self) -> list[bool]:
        return ["categories" in column for column in self.columns]

    def batch(self, loaded: Sequence[Row]) -> dict[str, Tensor]:
        values = [self._values([row[column["name"]] for row in loaded], column) for column in self.columns]
        return {"input_values": torch.from_numpy(np.array(values, np.float64).T).to(self.edges.dtype).contiguous()}

    def _values(self, cells: list[Any], column: Column) -> list[Any]:
        if "categories" in column:
            return self.codes(cells, column)
        if not column.get("is_date"):
            return cells
        days = [days_of(cell, column["layout"]) for cell in cells]
        if None in days:
            raise InvRatError(
                f"Column {column['name']!r} has {cells[days.index(None)][:60]!r}, which is not a date. Write it as "
                "2024-03-31, or empty it."
            )
        return days

    def find_units(
        self, inputs: Tensor, attention_mask: Tensor | None, within: Tensor | None, token_flags: Any
    ) -> tuple[Units, Tensor | None]:
        """Their `inputs` are bins, numbered through all columns."""
        starts = list(accumulate(bin_counts(self.columns)[:-1], initial=0))
        bins = self.bins(values := self.flatten(inputs)) + torch.tensor(starts, device=inputs.device)
        units = Units(bins, bins >= 0, self.unit_of_cell.to(bins.device).expand_as(bins))
        units.sizes = torch.ones_like(values, dtype=torch.float32)
        return units, None if within is None else within.float()

    def bins(self, values: Tensor) -> Tensor:
        """(batch, columns): each value's bin within its column."""
        last = values.new_tensor(bin_counts(self.columns)).long() - 1
        ranges = self.ranges(values, self.edges.to(values.device))
        found = torch.where(values.new_tensor(self.holds_codes) > 0, values.long(), ranges)
        return torch.where(values.isnan() | (found < 0), last, found.minimum(last))

    def ranges(self, values: Tensor, edges: Tensor) -> Tensor:
        return torch.searchsorted(edges, values.T.contiguous()).T

    @cached_property
    def edges(self) -> Tensor:
        """(columns, the most that one has), padded with infinity."""
        edges = [column.get("edges", []) for column in self.columns]
        width = max(map(len, edges)) + 1
        return torch.tensor(
            [cuts + [math.inf] * (width - len(cuts)) for cuts in edges], dtype=getattr(torch, self.dtype)
        )

    def by_input(self, values: Tensor) -> Iterable[Any]:
        return values.numpy()  # whose rows cost a tenth as much to make

    def rationale(self, loaded: Row, output: Mapping[str, Tensor], all_units: bool = False) -> Rationale:
        """The loudest first."""
        outputs = (output[name].tolist() for name in ("rationale_mask", "rationale_scores", "contributions"))
        items = [
            {"feature": name, "value": loaded[name], "score": score, "contribution": contribution}
            for name, kept, score, contribution in zip(loaded, *outputs, strict=True)
            if kept or all_units
        ]
        return items if all_units else sorted(items, key=lambda item: -abs(item["contribution"]))

    def cues(self, inputs: Tensor, rationale_mask: Tensor) -> list[str]:
        cells = zip(self.columns, inputs.tolist(), rationale_mask.tolist(), strict=True)
        return [f"{column['name']} {_coarse(column, value)}" for column, value, kept in cells if kept]


def _coarse(column: Column, value: float) -> str:
    if "categories" in column:
        return f"= {column['categories'][int(value)] if value < len(column['categories']) else 'other'}"
    return "missing" if math.isnan(value) else "high" if value > column["mean"] else "low"
