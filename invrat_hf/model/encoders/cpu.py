"""Run a frozen encoder quickly on a CPU: a BERT in 8-bit integers through CTranslate2, and others through oneDNN.

In integers, each token has a scale of its own and integer sums are exact. The width to which a row is padded can
change the last bit of its attention, which rounding to integers would magnify. So that width follows from the row's
own length, and its states are the same in any batch, to the last bit.
"""

import ctypes
import logging
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

logger = logging.getLogger(__name__)

ACTIVATIONS = ("gelu", "gelu_new", "relu")
LARGEST_WEIGHT = 63  # with AVX2 alone, a sum of two products overflows 16 bits if weights are larger
WIDTH_STEP = 8  # each call costs as much as 25 more tokens, so rows of about the same length share one
TOKENS_PER_CALL = 512  # the layers' outputs then stay in a CPU's cache
# Beside the modules and not in them, so that those can still be copied and pickled.
_converted: WeakKeyDictionary[Any, tuple[Any, Any]] = WeakKeyDictionary()
_converting = threading.Lock()


@cache
def prepare_for_forks() -> None:
    """Let a forked child of this process answer, although the threads that computed here do not exist there."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget_threads)


def _forget_threads() -> None:
    global _converting
    _converting = threading.Lock()
    torch.set_num_threads(1)  # OpenMP would wait for the parent's pool
    for _, runtime in _converted.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runtime))  # never freed, since that would join its threads
    _converted.clear()


def usable_cores() -> int:
    """Count the cores that this process may use, within any limit of its container."""
    return int(import_module("joblib").cpu_count())  # by name, or Transformers would require it of remote code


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
    """Have an encoder's linear layers run through oneDNN."""
    for layer in encoder.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = OneDnnLinear


def suits_int8(config: Any) -> bool:
    """Say whether CTranslate2 computes the same function as an encoder of this config."""
    is_plain = config.model_type == "bert" and getattr(config, "position_embedding_type", "absolute") == "absolute"
    return is_plain and config.hidden_act in ACTIVATIONS and not config.is_decoder


def can_run_int8(encoder: Any) -> bool:
    """Say whether an encoder can run in integers here and now."""
    return encoder.device.type == "cpu" and encoder.dtype == torch.float32 and _ctranslate2() is not None


@cache
def _ctranslate2() -> Any:
    """Return the library, or None if it cannot run here."""
    try:
        usable_cores()
        ctranslate2 = import_module("ctranslate2")
        if "int8" not in ctranslate2.get_supported_compute_types("cpu"):
            raise ImportError("it has no 8-bit integers for this processor")
        return ctranslate2
    except (ImportError, OSError, AttributeError) as error:  # it imports without its extension, and is then empty
        logger.warning(f"CTranslate2 cannot be used ({error}), so the encoder runs in floats, at about half the speed.")
        return None


def int8_batches(lengths: Tensor, widest: int) -> Iterator[tuple[Tensor, int]]:
    """Yield the rows of each call, and the width that they are padded to."""
    widths = (lengths // WIDTH_STEP * WIDTH_STEP + WIDTH_STEP - 1).clamp(max=widest)
    for width in sorted(set(widths.tolist()), reverse=True):
        for rows in (widths == width).nonzero()[:, 0].split(max(TOKENS_PER_CALL // width, 1)):
            yield rows, width


def int8_states(encoder: Any, batches: Sequence[tuple[Tensor, Tensor]]) -> list[Tensor]:
    """Return the (rows, width, hidden) last states of each batch: (rows, width) token ids, and (rows,) lengths."""
    runtime = _runtime_of(encoder)

    def states(batch: tuple[Tensor, Tensor]) -> Tensor:
        arrays = [values.int().numpy() for values in batch]  # the views below do not keep them alive
        ids, lengths = map(_ctranslate2().StorageView.from_array, arrays)
        return torch.from_numpy(np.array(runtime.forward_batch(ids, lengths).last_hidden_state))

    threads = min(torch.get_num_threads(), runtime.num_encoders, len(batches))
    if threads == 1:
        return list(map(states, batches))
    with ThreadPoolExecutor(threads) as pool:  # a batch for each thread, so that none waits
        return list(pool.map(states, batches))


def _runtime_of(encoder: Any) -> Any:
    """Convert an encoder once, and again if its weights have been replaced."""
    state = _state_of(encoder)
    with _converting:
        if encoder not in _converted or _converted[encoder][0] != state:
            threads = torch.get_num_threads()
            _converted[encoder] = state, _convert(encoder)
            torch.set_num_threads(threads)  # the library shares PyTorch's OpenMP, and has just set that to one thread
        return _converted[encoder][1]


def _state_of(encoder: nn.Module) -> list[tuple[int, int]]:
    """Return what changes with any weight. `parameters()` would take a sixth of the time of a short text."""
    modules: list[Any] = [encoder]
    state = []
    for module in modules:
        modules += filter(None, module._modules.values())
        for weight in module._parameters.values():
            if weight is not None:
                state.append((weight.data_ptr(), weight.is_inference() or weight._version))
    return state


def _convert(encoder: Any) -> Any:
    ctranslate2 = _ctranslate2()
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
        return ctranslate2.Encoder(folder, compute_type="int8", inter_threads=usable_cores(), intra_threads=1)


def _quantize(layer: Any, largest: int) -> None:
    """Give each row of the weights a scale of its own. The library's own way changes the encoder's weights."""
    layer.weight_scale = largest / layer.weight.abs().amax(1).clamp(min=1e-12)
    layer.weight = (layer.weight * layer.weight_scale[:, None]).round_().to(torch.int8)
