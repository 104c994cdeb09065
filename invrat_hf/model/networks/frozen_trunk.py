"""A pretrained encoder that never learns, so that each unit need be read only once."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ..configuration import InvRatConfig
from ..encoders.int8 import can_run_int8, int8_states
from ..encoders.sentence_vectors import POOLINGS, Dense
from .trunk import Trunk, windows


class FrozenTrunk(Trunk):
    tokens_per_call = 1024  # on a CPU; the layers' outputs then stay in its cache
    recall: Callable[[Tensor, Tensor], Tensor] | None = None  # in training: vectors from tokens and unit numbers

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        self.dense: Any = nn.ModuleList(map(Dense, config.dense_layers or ()))

    @property
    def runs_int8(self) -> bool:
        return self.config.int8 and can_run_int8(self.encoder)

    @property
    def rows_per_call(self) -> int:  # type: ignore[override]
        """Padding would change the last bit of a state, and rounding to integers would magnify that."""
        return 0 if self.runs_int8 else 2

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
        if config.added_tokens and config.unk_token_id is not None:
            framed = framed.masked_fill(framed >= config.first_added_id, config.unk_token_id)
        shapes = ((count, width * len(modes)), (count, 1), (framed.shape[0], width))
        sums, lengths, parts = (tokens.new_zeros(shape, dtype=torch.float) for shape in shapes)
        layout = self._layout(*windows(numbers, config.window), tokens.shape[0])
        for (grid, attended), states in zip(layout, self._states(framed, layout), strict=True):
            counted = (attended & (attended.cumsum(1) > config.unpooled_tokens))[..., None]
            pooled, sizes = torch.cat([POOLINGS[mode](states, counted) for mode in modes], 1), counted.sum(1).float()
            units = numbers[grid[:, len(config.prefix_token_ids)]]
            sums, lengths = _add_rows(sums, units, pooled * sizes), _add_rows(lengths, units, sizes)
            parts = _add_rows(parts, grid.flatten(), states.flatten(0, 1))
        vectors, parts = sums / lengths.clamp(min=1), parts[: tokens.shape[0]].repeat(1, len(modes)) / lengths[numbers]
        for layer in self.dense:  # a token's part follows the linear map; what that leaves over is shared evenly
            vectors, parts = layer(vectors), parts @ layer.linear.weight.T.float()
        return normalize(vectors), parts / vectors.norm(dim=1, keepdim=True).clamp(min=1e-12)[numbers]

    def _states(self, tokens: Tensor, layout: list[tuple[Tensor, Tensor]]) -> Iterable[Tensor]:
        if self.runs_int8:
            return int8_states(self.encoder, [tokens[grid] for grid, _ in layout])
        outputs = (self.encoder(input_ids=tokens[grid], attention_mask=attended.long()) for grid, attended in layout)
        return (output.last_hidden_state.float() for output in outputs)


def _add_rows(totals: Tensor, places: Tensor, rows: Tensor) -> Any:
    return totals.scatter_add_(0, places[:, None].expand_as(rows), rows)
