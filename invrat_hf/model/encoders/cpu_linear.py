"""Linear layers through oneDNN. On AMD's processors it is a third faster than PyTorch's default, MKL."""

from typing import Any

import torch
from torch import Tensor, nn

# The operator that `torch.compile` emits for a linear layer on a CPU. It has no gradient.
_ONEDNN: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)


class FrozenLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        suits = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_grad_enabled()
        if suits and not torch.compiler.is_compiling():
            return _ONEDNN(inputs, self.weight, self.bias, "none", [], "")
        return super().forward(inputs)


def use_onednn(encoder: nn.Module) -> None:
    """The weights and their names stay as they are."""
    if _ONEDNN is not None and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        for layer in encoder.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = FrozenLinear
