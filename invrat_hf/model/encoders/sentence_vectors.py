"""How a pretrained encoder's states become one vector of a sentence: its poolings, and any dense layers after them."""

import hashlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

ACTIVATIONS = {cls.__name__: cls for cls in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)}


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights).sum(1) / weights.sum(1)


# From (rows, width, hidden) states and (rows, width, 1) flags of those that are pooled. Sentence Transformers' names.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, pooled: _weighted_mean(states, pooled & (pooled.cumsum(1) == 1)),
    "max": lambda states, pooled: states.masked_fill(~pooled, -torch.inf).amax(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda states, pooled: (states * pooled).sum(1) / pooled.sum(1).sqrt(),
    "weightedmean": lambda states, pooled: _weighted_mean(states, pooled * torch.ones_like(pooled).cumsum(1)),
    "lasttoken": lambda states, pooled: _weighted_mean(states, pooled & (pooled.cumsum(1) == pooled.sum(1, True))),
}


class Dense(nn.Module):
    """Sentence Transformers' module of that name, with the same names for its weights."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self.linear = nn.Linear(settings["in_features"], settings["out_features"], settings["bias"])
        self.activation = ACTIVATIONS[settings["activation"]]()

    def forward(self, vectors: Tensor) -> Tensor:
        return self.activation(self.linear(vectors.to(self.linear.weight.dtype))).float()


def weights_digest(encoder: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, weight in sorted(encoder.named_parameters()):
        if "pooler" not in name.split("."):  # never used, and made up where a checkpoint lacks it
            digest.update(weight.detach().cpu().float().contiguous().numpy().data)
    return digest.hexdigest()
