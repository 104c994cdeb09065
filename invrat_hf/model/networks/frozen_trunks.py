"""Turn units of text into vectors, with no gradient: by a frozen encoder, alone or with a pair, or by hashing."""

import copy
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from ..configuration import InvRatConfig
from ..encoders.cpu import can_run_int8, int8_batches, int8_states, use_onednn
from ..encoders.layers import lower_layers
from ..encoders.ngrams import sketch
from ..encoders.repository import POOLINGS, Dense
from ..inputs.records import behind_separator
from ..inputs.units import Units
from .trunk import Trunk, windows


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Turn mixed precision off, if it is on. An export would trace an idle `autocast` block twice over."""
    return torch.autocast(device.type, enabled=False) if torch.is_autocast_enabled(device.type) else nullcontext()


class SketchTrunk(nn.Module):
    """Stands in for an encoder where there are only n-grams. A unit's vector is its hashed tokens."""

    knows_meanings = False

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.width = config.feature_size

    def unit_tokens(self, units: Units) -> tuple[Tensor, Tensor]:
        return units.inside(units.present)

    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        return sketch(tokens, numbers, count, self.width), None


class FrozenTrunk(Trunk):
    """Reads each unit alone, and pools its states as the encoder's Sentence Transformers files say."""

    knows_meanings = True  # its vector of a lone word says what that means
    rows_per_call = 2
    tokens_per_call = 1024  # the layers' outputs then stay in a CPU's cache

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        self.dense: Any = nn.ModuleList(map(Dense, config.dense_layers or ()))

    @property
    def runs_int8(self) -> bool:
        return self.config.int8 and can_run_int8(self.encoder)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def with_layers(self, depth: int) -> Self:
        """Return a trunk that shares this one's lowest `depth` layers."""
        shared = {id(self.config): self.config, id(self.encoder): lower_layers(self.encoder, depth)}
        return copy.deepcopy(self, shared)

    def unit_tokens(self, units: Units) -> tuple[Tensor, Tensor]:
        """Return the tokens that are read for all units, end to end, and the number of each one's unit."""
        return units.inside(units.present)

    @torch.no_grad()
    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        """Return (count, hidden) vectors of length 1, and each token's part in its unit's."""
        if len(tokens) == 0:
            return tokens.new_zeros(count, self.config.feature_size, dtype=torch.float), None
        with full_precision(tokens.device):
            return self.encode(tokens, numbers, count)

    def encode(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        config, width, modes = self.config, self.encoder.config.hidden_size, self.config.pooling.split("+")
        framed = torch.cat([tokens, tokens.new_tensor([*config.prefix_token_ids, *config.suffix_token_ids, 0])])
        if config.added_tokens and config.unk_token_id is not None:
            framed = framed.masked_fill(framed >= config.first_added_id, config.unk_token_id)
        shapes = ((count, width * len(modes)), (count, 1), (framed.shape[0], width))
        sums, lengths, parts = (tokens.new_zeros(shape, dtype=torch.float) for shape in shapes)
        layout = self._layout(*windows(numbers, config.window), tokens.shape[0])
        for (grid, attended), states in zip(layout, self._states(framed, layout), strict=True):
            counted = (attended & (attended.cumsum(1) > config.unpooled_tokens))[..., None]
            pooled, sizes = self._pooled(states, counted, framed[grid]), counted.sum(1).float()
            units = numbers[grid[:, len(config.prefix_token_ids)]]
            sums, lengths = _add_rows(sums, units, pooled * sizes), _add_rows(lengths, units, sizes)
            parts = _add_rows(parts, grid.flatten(), states.flatten(0, 1))
        vectors, parts = sums / lengths.clamp(min=1), parts[: tokens.shape[0]].repeat(1, len(modes)) / lengths[numbers]
        for layer in self.dense:  # a token's part follows the linear map; what that leaves over is shared evenly
            vectors, parts = layer(vectors), parts @ layer.linear.weight.T.float()
        return normalize(vectors), parts / vectors.norm(dim=1, keepdim=True).clamp(min=1e-12)[numbers]

    def _pooled(self, states: Tensor, counted: Tensor, ids: Tensor) -> Tensor:
        return torch.cat([POOLINGS[mode](states, counted) for mode in self.config.pooling.split("+")], 1)

    def _encoder_inputs(self, ids: Tensor) -> dict[str, Tensor]:
        return {"input_ids": ids}

    def _layout(self, starts: Tensor, lengths: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
        if not self.runs_int8:
            return super()._layout(starts, lengths, count)
        frame = len(self.config.prefix_token_ids) + len(self.config.suffix_token_ids)
        batches = int8_batches(lengths + frame, self.config.window + frame)
        return [self._grid(starts[rows], lengths[rows], width - frame, count) for rows, width in batches]

    def _states(self, tokens: Tensor, layout: list[tuple[Tensor, Tensor]]) -> Iterable[Tensor]:
        if self.runs_int8:
            return int8_states(self.encoder, [(tokens[grid], attended.sum(1)) for grid, attended in layout])
        outputs = (self.encoder(**self._encoder_inputs(tokens[grid]), attention_mask=on.long()) for grid, on in layout)
        return (output.last_hidden_state.float() for output in outputs)


class PairTrunk(FrozenTrunk):
    """Reads each unit together with its text's pair, and pools the pair's states and those of the words around it.

    The unit's plain mean would let the text's overall tone stand in for what it says of the pair. So each token of the
    pair attends to the unit's tokens that are most like it (Parikh et al. 2016), and their neighbours share the weight.
    """

    knows_meanings = False
    sharpness = 20  # the attention's inverse temperature
    reach = 3  # the tokens over which it fades by 1/e

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        use_onednn(self.encoder)

    def unit_tokens(self, units: Units) -> tuple[Tensor, Tensor]:
        (tokens, numbers), texts = super().unit_tokens(units), units.present.nonzero()[:, 0]
        separator = tokens.new_tensor(self.config.pair_separator).expand(len(units.inputs), -1)
        is_pair = units.readable & behind_separator(units.inputs, self.config)
        first = (~is_pair).argsort(dim=1, stable=True)[:, : int(is_pair.sum(1).max())]  # (batch, longest pair)
        tails = torch.cat([separator, units.inputs.gather(1, first)], 1)[texts]
        is_read = torch.cat([separator >= 0, is_pair.gather(1, first)], 1)[texts]
        numbers, order = torch.cat([numbers, is_read.nonzero()[:, 0]]).sort(stable=True)
        return torch.cat([tokens, tails[is_read]])[order], numbers

    def encode(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        return super().encode(tokens, numbers, count)[0], None  # no word has a part of its own in the pair's states

    def _pooled(self, states: Tensor, counted: Tensor, ids: Tensor) -> Tensor:
        is_behind = behind_separator(ids, self.config)[..., None]
        in_unit, in_pair = counted & ~is_behind, counted & is_behind  # (units, positions, 1)
        is_word = ~torch.isin(ids, ids.new_tensor(self.config.pair_separator))[..., None]
        tokens = normalize(self.encoder.get_input_embeddings()(ids).float(), dim=2)
        attention = (self.sharpness * tokens @ tokens.mT).masked_fill(~in_unit, -1e4).softmax(1)
        places = torch.arange(ids.shape[1], device=ids.device)
        around = (-(places[:, None] - places).abs() / self.reach).exp() @ attention @ (in_pair & is_word).float()
        return torch.cat([POOLINGS["mean"](states, weights) for weights in (in_pair, (around + 1e-9) * in_unit)], 1)

    def _encoder_inputs(self, ids: Tensor) -> dict[str, Tensor]:
        types = pad(behind_separator(ids, self.config), (1, 0))[:, :-1].long()  # the separator ends the first text
        has_types = getattr(self.encoder.config, "type_vocab_size", 0) > 1
        return {"input_ids": ids} | ({"token_type_ids": types} if has_types else {})


def _add_rows(totals: Tensor, places: Tensor, rows: Tensor) -> Any:
    return totals.scatter_add_(0, places[:, None].expand_as(rows), rows)
