"""Run an encoder over many short or long token sequences with little padding, and pool its states."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad
from transformers import AutoModel

from ...errors import InvRatError
from ..configuration import InvRatConfig
from ..inputs.segmentation import TEXT_UNITS
from ..inputs.units import Units, count_true

MOST_TOKENS_PER_CALL = 32_768  # bounds the memory that a very long text needs at inference


def max_pool(states: Tensor, pools: Tensor, count: int) -> Tensor:
    """(count, hidden): the maximum over the rows of each pool, or zeros if it has none. Pool -1 is left out."""
    pool = _MaxPool.apply if states.requires_grad else _MaxPool.forward
    return pool(states, pools + 1, count + 1)[1:]


class _MaxPool(torch.autograd.Function):
    """Max-pools as `scatter_reduce` does, with a far faster backward pass on a CPU. Tied rows share a gradient."""

    @staticmethod
    def forward(states: Tensor, pools: Tensor, count: int) -> Tensor:
        pooled = states.new_zeros(count, states.shape[1])
        return pooled.scatter_reduce(0, pools[:, None].expand_as(states), states, "amax", include_self=False)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2], output)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_pooled: Tensor) -> tuple[Tensor, None, None]:
        states, pools, pooled = ctx.saved_tensors
        winners = pooled.index_select(0, pools).eq_(states)
        ties = torch.zeros_like(pooled).scatter_add_(0, pools[:, None].expand_as(states), winners)
        return winners.mul_((d_pooled / ties).index_select(0, pools)), None, None


class Trunk(nn.Module):
    """An encoder whose token states are max-pooled into one feature vector per unit or per text."""

    rows_per_call = 40  # a call to a recurrent encoder costs about as much as this many more rows in it
    tokens_per_call = MOST_TOKENS_PER_CALL

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = AutoModel.from_config(config.encoder_config)

    @property
    def reads_alone(self) -> bool:
        return TEXT_UNITS[self.config.unit].read_alone

    def load_encoder_weights(self, encoder: nn.Module) -> None:
        copy_weights(encoder, self.encoder)

    def checkpoint_activations(self, *settings: Any, **options: Any) -> None:
        if not self.encoder.supports_gradient_checkpointing:
            raise InvRatError(
                "This encoder cannot checkpoint its activations. To save memory, lower "
                "`per_device_train_batch_size` and raise `gradient_accumulation_steps`."
            )
        self.encoder.activation_checkpointing_enable(*settings, **options)
        self.encoder.disable_input_require_grads()  # it would force a backward pass through frozen layers

    def encode_alone(self, units: Units, chosen: Tensor) -> Tensor:
        """Return the (chosen, hidden) features of the chosen units, each read with no context."""
        if self in units.memos and not torch.is_grad_enabled():
            return units.memos[self][units.present.flatten().cumsum(0).view_as(chosen)[chosen] - 1]
        tokens, numbers = units.inside(chosen)
        return self(tokens, numbers, numbers, count_true(chosen))

    def peek(self, units: Units) -> Tensor:
        """Return the (present units, hidden) features with no gradient. A batch is encoded so only once."""
        if self not in units.memos:
            with torch.no_grad():
                units.memos[self] = self.encode_alone(units, units.present)
        return units.memos[self]

    def encode_in_context(self, units: Units) -> Tensor:
        """(present units, hidden): each unit, read as part of its text."""
        read, numbers = units.readable, units.number(units.present)
        return self(units.inputs[read], read.nonzero()[:, 0], numbers[read], count_true(units.present))

    def encode_masked(self, units: Units, mask: Tensor, fills: Tensor | None = None) -> Tensor:
        """(batch * fills, hidden): each text, its dropped words zeroed or replaced before any contextual layer."""
        keep = units.spread(mask)
        if fills is not None:
            units, keep = units.repeat(fills.shape[1]), keep.repeat_interleave(fills.shape[1], 0)
        read = units.readable
        rows, tokens = read.nonzero()[:, 0], units.inputs[read]
        if fills is None:
            return self(tokens, rows, rows, read.shape[0], keep[read])
        if not mask.requires_grad:
            return self(torch.where(keep[read] > 0, tokens, fills.flatten(0, 1)[read]), rows, rows, read.shape[0])
        return self(tokens, rows, rows, read.shape[0], keep[read], fills.flatten(0, 1)[read])

    def forward(
        self,
        tokens: Tensor,
        sequences: Tensor,
        pools: Tensor,
        pool_count: int,
        keep: Tensor | None = None,
        fills: Tensor | None = None,
    ) -> Tensor:
        """Encode together the tokens that share a value of `sequences`; pool those that share one of `pools`.

        All arguments are flat, one entry per token. A token of pool -1 is context only. `keep` blends each token's
        vector with that of its fill, or with zero.
        """
        if len(tokens) == 0:
            return self.encoder.get_input_embeddings().weight.new_zeros(pool_count, self.encoder.config.hidden_size)
        return self._read(tokens, sequences, pools, pool_count, keep, fills)

    def _read(
        self,
        tokens: Tensor,
        sequences: Tensor,
        pools: Tensor,
        pool_count: int,
        keep: Tensor | None,
        fills: Tensor | None = None,
    ) -> Tensor:
        starts, lengths = windows(sequences, self.config.window)
        if not getattr(self.encoder, "reads_unpadded", False):
            states, source = self._read_padded(tokens, starts, lengths, keep, fills)
            return max_pool(states, pad(pools, (0, 1), value=-1)[source.clamp(max=tokens.shape[0])], pool_count)
        if fills is None or keep is None:
            words, word_of = _distinct(tokens)
            return self.encoder.read_unpadded(self._look_up(words), word_of, lengths, pools, pool_count, keep)
        vectors = self._look_up(fills).lerp(self._look_up(tokens), keep[:, None])
        return self.encoder.read_unpadded(vectors, torch.arange(len(tokens)), lengths, pools, pool_count, None)

    def _look_up(self, tokens: Tensor) -> Tensor:
        table = self.encoder.get_input_embeddings()
        if self.config.freeze_embeddings:
            return table(tokens).detach()  # not requires_grad=False, which from_pretrained forgets
        if type(table) is nn.Embedding and table.weight.is_cpu and table.weight.grad is not None:
            # These rows are added to the dense gradient that is there, and no second one is made.
            return embedding(tokens, table.weight, table.padding_idx, sparse=True)
        return table(tokens)

    def _read_padded(
        self, tokens: Tensor, starts: Tensor, lengths: Tensor, keep: Tensor | None, fills: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The state at every cell of the padded grids, and the token there: past the last for frame and padding."""
        # The frame ([CLS], [SEP]) and one filler go behind the tokens, so that one index reaches them all.
        frame = tokens.new_tensor([*self.config.prefix_token_ids, *self.config.suffix_token_ids, 0])
        grids, attention_masks = zip(*self._layout(starts, lengths, tokens.shape[0]), strict=True)
        source = torch.cat([grid.flatten() for grid in grids])
        # One look-up for all grids: each look-up costs a dense gradient for the whole table.
        vectors = self._look_up(torch.cat([tokens, frame])[source])
        if keep is not None:
            shares = torch.cat([keep, keep.new_ones(len(frame))])[source, None].to(vectors.dtype)
            vectors = vectors * shares
            if fills is not None:
                vectors = vectors + (1 - shares) * self._look_up(torch.cat([fills, frame])[source])

        parts = vectors.split([grid.numel() for grid in grids])
        outputs = [
            self.encoder(inputs_embeds=part.unflatten(0, attended.shape), attention_mask=attended.long())
            for part, attended in zip(parts, attention_masks, strict=True)
        ]
        return torch.cat([output.last_hidden_state.flatten(0, 1) for output in outputs]), source

    def _layout(self, starts: Tensor, lengths: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
        """Group the windows by length: pairs of (token indices, attention mask)."""
        frame_size = len(self.config.prefix_token_ids) + len(self.config.suffix_token_ids)
        layout, most = [], self.tokens_per_call if lengths.is_cpu else MOST_TOKENS_PER_CALL
        for rows in _group_by_length(lengths, self.rows_per_call):
            longest = int(lengths[rows].max())
            for part in rows.split(max(most // (longest + frame_size), 1)):
                layout.append(self._grid(starts[part], lengths[part], longest, count))
        return layout

    def _grid(self, starts: Tensor, lengths: Tensor, longest: int, count: int) -> tuple[Tensor, Tensor]:
        prefix, suffix = len(self.config.prefix_token_ids), len(self.config.suffix_token_ids)
        steps = torch.arange(longest + prefix + suffix, device=starts.device) - prefix
        past_end = steps - lengths[:, None]  # (rows, width); negative within the sequence
        grid = torch.where(steps < 0, count + prefix + steps, starts[:, None] + steps)
        return torch.where(past_end >= 0, count + prefix + past_end.clamp(max=suffix), grid), past_end < suffix


def copy_weights(pretrained: nn.Module, encoder: nn.Module) -> None:
    """Load a pretrained encoder into one that may lack its upper layers. A pooler is never used, and may be absent."""
    theirs, own = pretrained.state_dict(), encoder.state_dict()
    poolers = {name: value for name, value in own.items() if name.startswith("pooler.")}
    encoder.load_state_dict(poolers | {name: value for name, value in theirs.items() if name in own})


def _distinct(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Compute `tokens.unique(return_inverse=True)` without its sort."""
    seen = torch.bincount(tokens) > 0
    return seen.nonzero()[:, 0], seen.cumsum(0).index_select(0, tokens) - 1


def windows(sequences: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Cut the sequences into pieces that the encoder can read: their starts and their lengths."""
    begins = sequences != pad(sequences, (1, 0), value=-1)[:-1]
    positions = torch.arange(sequences.shape[0], device=sequences.device)
    place = positions - positions[begins][begins.cumsum(0) - 1]
    starts = positions[place % size == 0]
    return starts, torch.cat([starts[1:], positions[-1:] + 1]) - starts


def _group_by_length(lengths: Tensor, rows_per_call: int) -> tuple[Tensor, ...]:
    """The rows of each group, longest first. Rows join a longer group if padding them costs less than a call."""
    ordered, order = lengths.sort(descending=True, stable=True)
    distinct, counts = ordered.unique_consecutive(return_counts=True)
    sizes: list[int] = []
    width = padding = 0
    for length, count in zip(distinct.tolist(), counts.tolist(), strict=True):
        padding += (width - length) * count
        if sizes and padding <= rows_per_call * length:
            sizes[-1] += count
        else:
            sizes.append(count)
            width, padding = length, 0
    return order.split(sizes)
