"""A pretrained encoder that never learns, so that each unit need be read only once."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..configuration import InvRatConfig
from ..encoders.cpu_linear import use_onednn
from ..encoders.sentence_vectors import POOLINGS, Dense
from .trunk import Trunk, windows


class FrozenTrunk(Trunk):
    rows_per_call = 2
    tokens_per_call = 512  # on a CPU; the layers' outputs then stay in its cache
    recall: Callable[[Tensor, Tensor], Tensor] | None = None  # in training: vectors from tokens and unit numbers

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        use_onednn(self.encoder)
        self.dense: Any = nn.ModuleList(map(Dense, config.dense_layers or ()))

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    @torch.no_grad()
    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        """(count, hidden) vectors of length 1; and unless they are recalled, each token's part in its unit's."""
        if len(tokens) == 0:
            return tokens.new_zeros(count, self.config.feature_size, dtype=torch.float), None
        if self.recall is not None:
            return self.recall(tokens, numbers), None
        with torch.autocast(tokens.device.type, enabled=False):
            return self.encode(tokens, numbers, count)

    def encode(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor]:
        config, width, modes = self.config, self.encoder.config.hidden_size, self.config.pooling.split("+")
        framed = torch.cat([tokens, tokens.new_tensor([*config.prefix_token_ids, *config.suffix_token_ids, 0])])
        shapes = ((count, width * len(modes)), (count, 1), (framed.shape[0], width))
        sums, lengths, parts = (tokens.new_zeros(shape, dtype=torch.float) for shape in shapes)
        for grid, attended in self._layout(*windows(numbers, config.window), tokens.shape[0]):
            states = self.encoder(input_ids=framed[grid], attention_mask=attended.long()).last_hidden_state.float()
            counted = (attended & (attended.cumsum(1) > config.unpooled_tokens))[..., None]
            pooled, sizes = torch.cat([POOLINGS[mode](states, counted) for mode in modes], 1), counted.sum(1).float()
            units = numbers[grid[:, len(config.prefix_token_ids)]]
            sums, lengths = _add_rows(sums, units, pooled * sizes), _add_rows(lengths, units, sizes)
            parts = _add_rows(parts, grid.flatten(), states.flatten(0, 1))
        vectors, parts = sums / lengths.clamp(min=1), parts[: tokens.shape[0]].repeat(1, len(modes)) / lengths[numbers]
        for layer in self.dense:  # a token's part follows the linear map; what that leaves over is shared evenly
            vectors, parts = layer(vectors), parts @ layer.linear.weight.T.float()
        return normalize(vectors), parts / vectors.norm(dim=1, keepdim=True).clamp(min=1e-12)[numbers]


def _add_rows(totals: Tensor, places: Tensor, rows: Tensor) -> Any:
    return totals.scatter_add_(0, places[:, None].expand_as(rows), rows)
