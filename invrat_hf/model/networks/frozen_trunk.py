"""A pretrained encoder that never learns, so that each unit need be read only once."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..configuration import InvRatConfig
from ..encoders.cpu_linear import use_onednn
from ..encoders.sentence_vectors import POOLINGS
from .trunk import Trunk, windows


class FrozenTrunk(Trunk):
    rows_per_call = 2
    tokens_per_call = 512  # on a CPU; the layers' outputs then stay in its cache
    recall: Callable[[Tensor, Tensor], Tensor] | None = None  # in training: vectors from tokens and unit numbers

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        use_onednn(self.encoder)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        """(count, hidden) vectors of length 1; and unless they are recalled, each token's part in its unit's."""
        if len(tokens) == 0:
            return tokens.new_zeros(count, self.encoder.config.hidden_size, dtype=torch.float), None
        if self.recall is not None:
            return self.recall(tokens, numbers), None
        with torch.autocast(tokens.device.type, enabled=False):
            return self.encode(tokens, numbers, count)

    def encode(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor]:
        config, width = self.config, self.encoder.config.hidden_size
        framed = torch.cat([tokens, tokens.new_tensor([*config.prefix_token_ids, *config.suffix_token_ids, 0])])
        sums, parts = (tokens.new_zeros(rows, width, dtype=torch.float) for rows in (count, framed.shape[0]))
        for grid, attended in self._layout(*windows(numbers, config.window), tokens.shape[0]):
            states = self.encoder(input_ids=framed[grid], attention_mask=attended.long()).last_hidden_state.float()
            pooled = POOLINGS[config.pooling](states, attended[..., None]) * attended.sum(1, keepdim=True)
            sums = _add_rows(sums, numbers[grid[:, len(config.prefix_token_ids)]], pooled)
            parts = _add_rows(parts, grid.flatten(), states.flatten(0, 1))
        return normalize(sums), parts[: tokens.shape[0]] / sums.norm(dim=1, keepdim=True).clamp(min=1e-12)[numbers]


def _add_rows(totals: Tensor, places: Tensor, rows: Tensor) -> Any:
    return totals.scatter_add_(0, places[:, None].expand_as(rows), rows)
