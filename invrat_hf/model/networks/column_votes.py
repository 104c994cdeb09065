"""The additive model's players, alone or beside a text: each column votes from its own value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import InvRatError
from ..configuration import InvRatConfig
from ..inputs.table import BinnedTableProcessor, bin_counts
from ..inputs.units import Units
from ..masking.samplers import SettleSampler
from .outputs import PredictorOutput, margin


@dataclass(kw_only=True)
class ColumnOutput(PredictorOutput):
    """One row per input: logits = base + the kept columns' votes + those of the pairs of which both are kept."""

    base: Tensor  # (classes,)
    alone: Tensor  # (batch, columns, classes)
    together: Tensor  # (batch, pairs, classes)
    pairs: list[list[int]]

    @property
    def logits(self) -> Tensor:
        return self.votes + self.correction

    def contributions(self, direction: Tensor) -> Tensor:
        return (column_votes(self.alone, self.together, self.pairs, self.mask) * direction[:, None]).sum(2)

    def margin(self) -> Tensor:
        return margin(column_votes(self.alone, self.together, self.pairs, self.mask))

    def running_logits(self, order: Tensor) -> Tensor:
        """Sum the votes in this order. A pair's vote comes in with the later of its columns."""
        steps = (self.alone * self.mask[..., None]).gather(1, order[..., None].expand_as(self.alone)).cumsum(1)
        for pair, (first, second) in enumerate(self.pairs):
            is_in = ((order == first) | (order == second)).long().cumsum(1) > 1
            is_kept = is_in * (self.mask[:, first] * self.mask[:, second])[:, None]
            steps = steps + is_kept[..., None] * self.together[:, pair, None]
        return self.base + steps


def column_votes(alone: Tensor, together: Tensor, pairs: list[list[int]], mask: Tensor) -> Tensor:
    """(batch, columns, classes): those of the kept columns, each with half of its pairs'."""
    votes, columns = alone * mask[..., None], torch.arange(mask.shape[1], device=mask.device)
    for pair, (first, second) in enumerate(pairs):
        halves = ((columns == first) | (columns == second)) * (mask[:, first] * mask[:, second])[:, None] / 2
        votes = votes + halves[..., None] * together[:, pair, None]
    return votes


class ColumnPredictor(nn.Module):
    """Looks up each column's vote, which a convex fit has set."""

    trunk = None
    is_differentiable = True  # in the mask
    base: Tensor  # (classes,)
    votes: Tensor  # (bins of all columns, classes)
    groups: Tensor  # (bins of all columns,)
    pair_votes: Tensor  # (pairs * groups**2, classes)

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.table = table = config.encoder_config
        bins = sum(bin_counts(table.features))
        self.register_buffer("base", torch.zeros(config.num_labels))
        self.register_buffer("votes", torch.zeros(bins, config.num_labels))
        self.register_buffer("groups", torch.zeros(bins, dtype=torch.long))
        self.register_buffer(
            "pair_votes", torch.zeros(len(table.pairs or ()) * table.pair_groups**2, config.num_labels)
        )
        self.log_gain = nn.Parameter(torch.zeros(()))

    def forward(
        self, units: Units, mask: Tensor, rehearse: bool = False, fills: Tensor | None = None
    ) -> PredictorOutput:
        bins, pairs, gain, size = units.inputs, self.table.pairs or [], self.log_gain.exp(), self.table.pair_groups
        alone = self.votes[bins].float() * gain
        together = alone
        if pairs:
            first, second = (self.groups[bins[:, list(columns)]] for columns in zip(*pairs, strict=True))
            tables = torch.arange(len(pairs), device=bins.device)
            together = self.pair_votes[(tables * size + first) * size + second].float() * gain
        votes, base = column_votes(alone, together, pairs, mask), self.base.float()
        rows = torch.arange(bins.shape[0], device=bins.device)
        return ColumnOutput(
            votes[..., 0], base + votes.sum(1), rows, mask, base=base, alone=alone, together=together, pairs=pairs
        )


class MarginGenerator(nn.Module):
    trunk = None

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()

    def forward(self, units: Units, predictor: Any, gate: Tensor | None = None) -> Tensor:
        """(batch, columns) scores."""
        return predictor(units, units.sizes).margin().detach()


class ColumnsBeside(nn.Module):
    """They take no part in the game."""

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config = config.of_the_table
        self.processor, self.sampler = BinnedTableProcessor(self.config), SettleSampler(self.config)
        self.predictor = ColumnPredictor(self.config).requires_grad_(False)

    def forward(self, input_values: Tensor | None, mask: Tensor | None = None) -> PredictorOutput:
        """Sum the votes of the columns in the (batch, columns) mask, or of all."""
        if input_values is None:
            raise InvRatError("This model reads columns beside its text. Call it as model(**model.processor(rows)).")
        units, _ = self.processor.find_units(input_values, None, None, None)
        return self.predictor(units, units.sizes if mask is None else mask.float())

    def needed(self, input_values: Tensor, answer: Callable[[Tensor], Tensor]) -> Tensor:
        """The mask of the loudest, as many as settle the `answer` that their (batch, steps, classes) logits lead to."""
        whole = self(input_values)
        selection = self.sampler(whole.mask * 0, whole.mask, draw=False)
        return self.sampler.shortened(selection, lambda _: whole, answer).best
