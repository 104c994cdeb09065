"""A max-pooled bidirectional GRU on the CPU as one PyTorch operator, whose loops are in gru_kernel.c.

It gains on `nn.GRU` by reading no padding, by applying the input weights once per distinct word and not once per
token, and by keeping a step's gates in the cache.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .kernel_calls import LANES, multiply, scan, shard_count


def pooled_bigru(
    directions: tuple[nn.GRU, nn.GRU],
    vectors: Tensor,
    word_of: Tensor,
    lengths: Tensor,
    pools: Tensor,
    pool_count: int,
    keep: Tensor | None = None,
) -> Tensor:
    """(pool_count, 2 * hidden): `max_pool` of a forward and a backward GRU's states, over sequences laid end to end.

    Args:
        vectors: (words, input size).
        word_of: (tokens,). A token's input is this row of `vectors`, times its value in `keep`.
        lengths: (sequences,), adding up to the number of tokens.
        pools: (tokens,); -1 for a token that is context only.
    """
    hidden = directions[0].hidden_size
    spare = -hidden % LANES

    def stacked(name: str) -> Tensor:  # (2, 3 * padded hidden, ...)
        gates = torch.stack([getattr(gru, name) for gru in directions]).unflatten(1, (3, hidden))
        return pad(gates, (0, 0) * (gates.ndim - 3) + (0, spare)).flatten(1, 2)

    projected = _Multiply.apply(vectors, stacked("weight_ih_l0").flatten(0, 1).T)
    weights = pad(stacked("weight_hh_l0"), (0, spare))
    biases = torch.stack([stacked("bias_ih_l0"), stacked("bias_hh_l0")], dim=1)
    keep = torch.ones(len(word_of)) if keep is None else keep
    inputs = (projected, weights, biases, keep, word_of, pools + 1, lengths)
    keep_states = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    pooled, _, _ = _scan(*inputs, pool_count + 1, keep_states)
    return pooled[1:, :, :hidden].flatten(1)


class _Multiply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return multiply(left, right)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (for_left, for_right) = ctx.saved_tensors, ctx.needs_input_grad
        return multiply(d_out, right.T) if for_left else None, multiply(left.T, d_out) if for_right else None


@torch.library.custom_op("invrat::pooled_bigru", mutates_args=(), device_types="cpu")
def _scan(
    projected: Tensor,
    weights: Tensor,
    biases: Tensor,
    keep: Tensor,
    word_of: Tensor,
    pool_of: Tensor,
    lengths: Tensor,
    pool_count: int,
    keep_states: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The pooled states, and for the backward pass their ties and all states."""
    inputs = (projected, weights, biases, keep, word_of, pool_of, lengths)
    pooled, ties = (keep.new_zeros(shard_count(), pool_count, 2, weights.shape[2]) for _ in range(2))
    states = keep.new_empty(2, len(keep) * keep_states, weights.shape[2])
    scan("forward", *inputs, pooled=pooled, ties=ties, **({"states": states} if keep_states else {}))
    if len(pooled) == 1:
        return pooled[0], ties[0], states
    best = pooled.masked_fill(ties == 0, -torch.inf).amax(0)  # a pool may span several shards
    return best.masked_fill(~ties.any(0), 0), (ties * (pooled == best)).sum(0), states


@_scan.register_fake
def _output_shapes(*inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
    _, weights, _, keep, *_, pool_count, keep_states = inputs
    shape = (pool_count, 2, weights.shape[2])
    return keep.new_empty(shape), keep.new_empty(shape), keep.new_empty(2, keep.shape[0] * keep_states, shape[2])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:-2], *output)
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


@torch.autograd.function.once_differentiable
def _scan_backward(ctx: Any, d_pooled: Tensor, *_: None) -> tuple[Tensor | None, ...]:
    *inputs, pooled, ties, states = ctx.saved_tensors
    projected, weights, biases, keep = inputs[:4]
    sums = {"d_keep": keep.new_zeros(2, len(keep))} if ctx.needs_input_grad[3] else {}
    if any(ctx.needs_input_grad[:3]):
        shapes = {"d_projected": projected.shape, "d_weights_t": weights.mT.shape, "d_biases": biases.shape}
        sums |= {name: keep.new_zeros(shard_count(), *shape) for name, shape in shapes.items()}
    scan("backward", *inputs, states=states, pooled=pooled, d_winners=d_pooled / ties, **sums)
    totals = {name: parts[0] if len(parts) == 1 else parts.sum(0) for name, parts in sums.items()}
    d_weights = totals["d_weights_t"].mT if "d_weights_t" in totals else None
    return totals.get("d_projected"), d_weights, totals.get("d_biases"), totals.get("d_keep"), *[None] * 5


_scan.register_autograd(_scan_backward, setup_context=_remember)
