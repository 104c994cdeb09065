"""The additive model's players, alone or beside a text: each column votes from its own value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import InvRatError
from ..configuration import InvRatConfig
from ..inputs.table import BinnedTableProcessor, bin_counts
from ..inputs.units import Units
from ..masking.samplers import SettleSampler
from .outputs import Reading, margin


@dataclass
class ColumnVotes(Reading):
    """The logits are the base, the kept columns' votes, and those of the pairs of which both columns are kept."""

    base: Tensor  # (classes,)
    alone: Tensor  # (batch, columns, classes)
    together: Tensor  # (batch, pairs, classes)
    pairs: list[list[int]]
    mask: Tensor  # (batch, columns); zeros and ones

    @cached_property
    def parts(self) -> Tensor:
        """Return the kept columns' (batch, columns, classes) votes, each with half of its pairs'."""
        mask = self.mask
        votes, columns = self.alone * mask[..., None], torch.arange(mask.shape[1], device=mask.device)
        for pair, (first, second) in enumerate(self.pairs):
            halves = ((columns == first) | (columns == second)) * (mask[:, first] * mask[:, second])[:, None] / 2
            votes = votes + halves[..., None] * self.together[:, pair, None]
        return votes

    @property
    def logits(self) -> Tensor:
        return self.base + self.parts.sum(1)

    def contributions(self, direction: Tensor) -> Tensor:
        return (self.parts * direction[:, None]).sum(2)

    def loudness(self) -> Tensor:
        return margin(self.parts)

    def running_logits(self, order: Tensor) -> Tensor:
        """Sum the votes in this order. A pair's vote comes in with the later of its columns."""
        steps = (self.alone * self.mask[..., None]).gather(1, order[..., None].expand_as(self.alone)).cumsum(1)
        for pair, (first, second) in enumerate(self.pairs):
            is_in = ((order == first) | (order == second)).long().cumsum(1) > 1
            is_kept = is_in * (self.mask[:, first] * self.mask[:, second])[:, None]
            steps = steps + is_kept[..., None] * self.together[:, pair, None]
        return self.base + steps


class ColumnPredictor(nn.Module):
    """Looks up each column's vote. `fitting.fit_additive` finds them."""

    base: Tensor  # (classes,)
    votes: Tensor  # (bins of all columns, classes)
    groups: Tensor  # (bins of all columns,)
    pair_votes: Tensor  # (pairs * groups**2, classes)
    log_gain: Tensor

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.table = table = config.encoder_config
        bins, pair_cells = sum(bin_counts(table.features)), len(table.pairs or ()) * table.pair_groups**2
        self.register_buffer("base", torch.zeros(config.num_labels))
        self.register_buffer("votes", torch.zeros(bins, config.num_labels))
        self.register_buffer("groups", torch.zeros(bins, dtype=torch.long))
        self.register_buffer("pair_votes", torch.zeros(pair_cells, config.num_labels))
        self.register_buffer("log_gain", torch.zeros(()))

    def forward(self, units: Units, mask: Tensor, fills: Tensor | None = None) -> ColumnVotes:
        bins, pairs, gain, size = units.inputs, self.table.pairs or [], self.log_gain.exp(), self.table.pair_groups
        alone = self.votes[bins].float() * gain
        together = alone[:, :0]
        if pairs:
            first, second = (self.groups[bins[:, list(columns)]] for columns in zip(*pairs, strict=True))
            tables = torch.arange(len(pairs), device=bins.device)
            together = self.pair_votes[(tables * size + first) * size + second].float() * gain
        return ColumnVotes(self.base.float(), alone, together, pairs, mask)


class MarginGenerator(nn.Module):
    """Scores a column by how loud its vote is."""

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()

    def forward(self, units: Units, predictor: Any, gate: Tensor | None = None) -> Tensor:
        """Return (batch, columns) scores."""
        return predictor(units, units.sizes).loudness()


class TableHead(nn.Module):
    """Lets the columns beside a text vote. They take no part in the game."""

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config = config.of_the_table
        self.processor = BinnedTableProcessor(self.config)
        self.sampler = SettleSampler(self.config)
        self.predictor = ColumnPredictor(self.config)

    def forward(self, input_values: Tensor | None, mask: Tensor | None = None) -> ColumnVotes:
        """Sum the votes of the columns in the (batch, columns) mask, or of all."""
        if input_values is None:
            raise InvRatError("This model reads columns beside its text. Call it as model(**model.processor(rows)).")
        units = self.processor.find_units(input_values, None, None, None)[0].to(self.predictor.base.device)
        return self.predictor(units, units.sizes if mask is None else mask.float())

    def needed(self, whole: ColumnVotes, answer: Callable[[Tensor], Tensor]) -> Tensor:
        """Mask the loudest columns, as many as settle the `answer` that their (batch, steps, classes) logits give."""
        selection = self.sampler(torch.zeros_like(whole.mask), whole.mask, draw=False)
        return self.sampler.shortened(selection, lambda _: whole, answer).best
