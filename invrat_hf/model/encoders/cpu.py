"""Run a frozen encoder quickly on a CPU: a BERT in 8-bit integers through CTranslate2, and others through oneDNN.

In integers, each token has a scale of its own and integer sums are exact. So in a batch with no padding, a row's
states are those that it has alone, to the last bit.
"""

import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

ACTIVATIONS = ("gelu", "gelu_new", "relu")
LARGEST_WEIGHT = 63  # with AVX2 alone, a sum of two products overflows 16 bits if weights are larger
# Beside the modules and not in them, so that those can still be copied and pickled.
_CONVERTED: WeakKeyDictionary[Any, tuple[Any, Any]] = WeakKeyDictionary()


class OneDnnLinear(nn.Linear):
    """PyTorch's usual library takes half as long again on AMD's processors."""

    def forward(self, inputs: Tensor) -> Tensor:
        if (
            inputs.is_cpu
            and inputs.dtype == self.weight.dtype == torch.float32
            and torch.backends.mkldnn.is_available()
        ):
            return nn.functional.linear(inputs.to_mkldnn(), self.weight, self.bias).to_dense()
        return super().forward(inputs)


def use_onednn(encoder: nn.Module) -> None:
    for layer in encoder.modules():
        layer.__class__ = OneDnnLinear if type(layer) is nn.Linear else type(layer)


def suits_int8(config: Any) -> bool:
    """Say whether CTranslate2 computes the same function as an encoder of this config."""
    is_plain = config.model_type == "bert" and getattr(config, "position_embedding_type", "absolute") == "absolute"
    return is_plain and config.hidden_act in ACTIVATIONS and not config.is_decoder


def can_run_int8(encoder: Any) -> bool:
    """A checkpoint's own code may run where CTranslate2 is not installed."""
    return encoder.device.type == "cpu" and encoder.dtype == torch.float32 and find_spec("ctranslate2") is not None


def int8_states(encoder: Any, batches: Sequence[Tensor]) -> list[Tensor]:
    """Return the (rows, width, hidden) last states of each (rows, width) batch of token ids."""
    runtime = _converted(encoder)

    def states(ids: Tensor) -> Tensor:
        return torch.from_numpy(np.array(runtime.forward_batch(ids.tolist()).last_hidden_state))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # a batch for each thread, so that none waits
        return list(pool.map(states, batches))


def _converted(encoder: Any) -> Any:
    # Its threads do not survive a fork, and the weights may have been replaced.
    state = (
        os.getpid(),
        [(weight.data_ptr(), weight.is_inference() or weight._version) for weight in encoder.parameters()],
    )
    if encoder not in _CONVERTED or _CONVERTED[encoder][0] != state:
        threads = torch.get_num_threads()
        _CONVERTED[encoder] = state, _convert(encoder)
        torch.set_num_threads(threads)  # the library shares PyTorch's OpenMP, and has just set that to one thread
    return _CONVERTED[encoder][1]


def _convert(encoder: Any) -> Any:
    ctranslate2 = import_module("ctranslate2")  # by name, or Transformers would require it of remote code
    with torch.no_grad():
        spec = ctranslate2.converters.transformers.BertLoader().get_model_spec(encoder)
        _quantize(spec.encoder.embeddings[0], 127)
        for layer in spec.encoder.layer:
            for linear in (*layer.self_attention.linear, layer.ffn.linear_0, layer.ffn.linear_1):
                _quantize(linear, LARGEST_WEIGHT)
    spec.register_vocabulary([str(number) for number in range(encoder.config.vocab_size)])
    spec.config.layer_norm_epsilon = encoder.config.layer_norm_eps
    spec.validate()
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        return ctranslate2.Encoder(folder, compute_type="int8", inter_threads=os.cpu_count() or 1, intra_threads=1)


def _quantize(layer: Any, largest: int) -> None:
    """Give each row of the weights a scale of its own. The library's own way changes the encoder's weights."""
    layer.weight_scale = largest / layer.weight.abs().amax(1).clamp(min=1e-12)
    layer.weight = (layer.weight * layer.weight_scale[:, None]).round_().to(torch.int8)
