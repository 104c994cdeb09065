"""Max-pooling over groups of rows."""

from typing import Any

import torch
from torch import Tensor


def max_pool(states: Tensor, pools: Tensor, count: int) -> Tensor:
    """(count, hidden): the maximum over the rows of each pool, or zeros if it has none. Pool -1 is left out."""
    pool = _MaxPool.apply if states.requires_grad else _MaxPool.forward
    return pool(states, pools + 1, count + 1)[1:]


class _MaxPool(torch.autograd.Function):
    """`scatter_reduce`, whose own backward pass is several times slower on a CPU. Tied rows share a gradient."""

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
