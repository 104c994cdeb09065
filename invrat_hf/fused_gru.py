"""A bidirectional GRU on the CPU as one PyTorch operator, whose loops are in gru_kernel.c.

It gains on `nn.GRU` by reading no padding, by applying the input weights once per distinct word and not once per
token, and by keeping a step's gates in the cache.
"""

import ctypes
import os
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .errors import InvRatError

PLAIN = "plain"
BUILDS = ("avx512", "avx2", "portable")  # a processor that runs one also runs those after it
LANES = 16  # the kernel wants whole vectors; units with zero weights fill them up, and stay at zero


def kernel_name() -> str:
    """The build in use, or `plain`. The variable INVRAT_KERNEL overrides the choice."""
    usable = usable_kernels()
    name = os.environ.get("INVRAT_KERNEL") or usable[0]
    if name not in usable:
        raise InvRatError(f"INVRAT_KERNEL is {name!r}. Unset it, or set it to one of: {', '.join(usable)}.")
    return name


@cache
def usable_kernels() -> tuple[str, ...]:
    """The builds that are installed and that this processor can run, fastest first, and then `plain`."""
    level = torch.backends.cpu.get_cpu_capability().lower()
    runnable = BUILDS[BUILDS.index(level) if level in BUILDS else -1 :]
    return (*(name for name in runnable if _library(name) is not None), PLAIN)


def fused_bigru(
    directions: tuple[nn.GRU, nn.GRU], vectors: Tensor, word_of: Tensor, lengths: Tensor, keep: Tensor | None = None
) -> Tensor:
    """(tokens, 2 * hidden): the states of a forward and a backward GRU, over sequences laid end to end.

    Args:
        vectors: (words, input size).
        word_of: (tokens,). A token's input is this row of `vectors`, times its value in `keep`.
        lengths: (sequences,), adding up to the number of tokens.
    """
    hidden = directions[0].hidden_size
    spare = -hidden % LANES

    def stacked(name: str) -> Tensor:  # (2, 3 * padded hidden, ...)
        gates = torch.stack([getattr(gru, name) for gru in directions]).unflatten(1, (3, hidden))
        return pad(gates, (0, 0) * (gates.ndim - 3) + (0, spare)).flatten(1, 2)

    projected = vectors @ stacked("weight_ih_l0").flatten(0, 1).T
    weights = pad(stacked("weight_hh_l0"), (0, spare))
    biases = torch.stack([stacked("bias_ih_l0"), stacked("bias_hh_l0")], dim=1)
    keep = torch.ones(len(word_of)) if keep is None else keep
    states = _scan(projected, weights, biases, keep, word_of, lengths)
    return (states[:, :, :hidden] if spare else states).flatten(1)


@torch.library.custom_op("invrat::bigru_scan", mutates_args=(), device_types="cpu")
def _scan(projected: Tensor, weights: Tensor, biases: Tensor, keep: Tensor, word_of: Tensor, lengths: Tensor) -> Tensor:
    states = _empty_states(projected, weights, biases, keep, word_of, lengths)
    _run("forward", projected, weights, biases, keep, word_of, lengths, states=states)
    return states


@_scan.register_fake
def _empty_states(projected: Tensor, weights: Tensor, biases: Tensor, keep: Tensor, *_: Tensor) -> Tensor:
    return projected.new_empty(len(keep), 2, weights.shape[2])


def _remember(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs, output)


@torch.autograd.function.once_differentiable
def _scan_backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
    *inputs, states = ctx.saved_tensors
    projected, weights, biases, keep = inputs[:4]
    sums = {"d_keep": keep.new_zeros(2, len(keep))} if ctx.needs_input_grad[3] else {}
    if any(ctx.needs_input_grad[:3]):
        shapes = {"d_projected": projected.shape, "d_weights_t": weights.mT.shape, "d_biases": biases.shape}
        sums |= {name: keep.new_zeros(_shards(), *shape) for name, shape in shapes.items()}
    _run("backward", *inputs, states=states, d_states=d_states, **sums)
    totals = {name: parts[0] if len(parts) == 1 else parts.sum(0) for name, parts in sums.items()}
    d_weights = totals["d_weights_t"].mT if "d_weights_t" in totals else None
    return totals.get("d_projected"), d_weights, totals.get("d_biases"), totals.get("d_keep"), None, None


_scan.register_autograd(_scan_backward, setup_context=_remember)

_SIZES = ("hidden", "tokens", "words", "sequences", "shards")
_INDICES = ("starts", "lengths", "word_of")
_VALUES = ("keep", "projected", "weights", "weights_t", "biases", "states", "scratch")
_GRADIENTS = ("d_states", "d_keep", "d_projected", "d_weights_t", "d_biases")


class _Job(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in _SIZES),
        *((name, ctypes.c_void_p) for name in _INDICES + _VALUES + _GRADIENTS),
    )


def _run(entry: str, *inputs: Tensor, **others: Tensor) -> None:
    projected, weights, biases, keep, word_of, lengths = inputs
    library: Any = _library(kernel_name())
    hidden, shards = weights.shape[2], _shards()
    # The kernel trusts these, and would read past its arrays.
    if len(keep) != len(word_of) or lengths.sum() != len(keep) or (lengths < 0).any():
        raise ValueError("`word_of` and `keep` need one entry for each token that `lengths` counts.")
    if ((word_of < 0) | (word_of >= len(projected))).any():
        raise IndexError("`word_of` points outside the word vectors.")

    ordered, order = lengths.sort(descending=True, stable=True)
    arrays = others | {
        "starts": (lengths.cumsum(0) - lengths)[order],
        "lengths": ordered,
        "word_of": word_of,
        "keep": keep,
        "projected": projected,
        "weights": weights,
        "weights_t": weights.mT,
        "biases": biases,
        "scratch": projected.new_empty(2 * shards, library.scratch_size(hidden)),
    }
    if any(array.dtype != (torch.int64 if name in _INDICES else torch.float32) for name, array in arrays.items()):
        raise TypeError("The kernel takes float32 values and int64 indices.")
    arrays = {name: array.contiguous() for name, array in arrays.items()}
    pointers = {name: array.data_ptr() for name, array in arrays.items()}
    job = _Job(hidden, len(keep), len(projected), len(lengths), shards, **pointers)
    _parallel_for()(0, 2 * shards, 1, getattr(library, entry), ctypes.byref(job))


def _shards() -> int:
    """Each shard of the sequences keeps two threads busy, one per direction."""
    return max(torch.get_num_threads() // 2, 1)


@cache
def _parallel_for() -> Any:
    """PyTorch's own threads, through its stable C interface. A second pool would compete with them."""
    function = ctypes.CDLL(torch._C.__file__).torch_parallel_for
    function.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p] * 2
    return function


@cache
def _library(name: str) -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(str(Path(__file__).with_name(f"_gru_{name}{EXTENSION_SUFFIXES[0]}")))
        _parallel_for()
    except (OSError, AttributeError):
        return None
    library.scratch_size.argtypes, library.scratch_size.restype = [ctypes.c_int64], ctypes.c_int64
    return library
