"""Find the build of gru_kernel.c that suits this processor, and call it."""

import ctypes
import os
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...errors import InvRatError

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


_SIZES = ("hidden", "tokens", "words", "pools", "sequences", "shards")
_INDICES = ("starts", "lengths", "word_of", "pool_of")
_VALUES = ("keep", "projected", "weights", "weights_t", "biases", "states", "pooled", "ties", "scratch")
_GRADIENTS = ("d_winners", "d_keep", "d_projected", "d_weights_t", "d_biases")


class _Job(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in _SIZES),
        *((name, ctypes.c_void_p) for name in _INDICES + _VALUES + _GRADIENTS),
    )


class _Product(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("rows", "depth", "columns")),
        ("left", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("left_row_stride", "left_depth_stride")),
        *((name, ctypes.c_void_p) for name in ("right", "start")),
        ("start_row_stride", ctypes.c_int64),
        ("out", ctypes.c_void_p),
        ("in_strips", ctypes.c_int64),
    )


def multiply(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, with no gradient. On AMD processors with AVX-512, PyTorch's own product is slower."""
    name, (rows, depth), columns = kernel_name(), left.shape, right.shape[1]
    suits = depth == len(right) and rows * depth * columns > 0 and left.dtype == right.dtype == torch.float32
    if name == BUILDS[-1] or not suits:
        return left @ right  # the platform's library knows its processor better than a portable build does
    library: Any = _library(name)
    right = (pad(right, (0, -columns % LANES)) if columns % LANES else right).contiguous()
    out = left.new_empty(rows, right.shape[1])
    product = _Product(rows, depth, out.shape[1], left.data_ptr(), *left.stride(), right.data_ptr(), out=out.data_ptr())
    _parallel_for()(0, rows, LANES, library.multiply_rows, ctypes.byref(product))
    return out[:, :columns].contiguous()


def scan(entry: str, *inputs: Tensor, **others: Tensor) -> None:
    """Run `forward` or `backward`. `others` are the remaining arrays of the C file's Job, by name."""
    projected, weights, biases, keep, word_of, pool_of, lengths = inputs
    library: Any = _library(kernel_name())
    hidden, pools, shards = weights.shape[2], others["pooled"].shape[-3], shard_count()
    # The kernel trusts these, and would read past its arrays.
    if not len(keep) == len(word_of) == len(pool_of) == lengths.sum() or (lengths < 0).any():
        raise ValueError("`word_of`, `pool_of` and `keep` need one entry for each token that `lengths` counts.")
    if ((word_of < 0) | (word_of >= len(projected)) | (pool_of < 0) | (pool_of >= pools)).any():
        raise IndexError("`word_of` points outside the word vectors, or `pool_of` outside the pools.")

    ordered, order = lengths.sort(descending=True, stable=True)
    arrays = others | {
        "starts": (lengths.cumsum(0) - lengths)[order],
        "lengths": ordered,
        "word_of": word_of,
        "pool_of": pool_of,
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
    job = _Job(hidden, len(keep), len(projected), pools, len(lengths), shards, **pointers)
    _parallel_for()(0, 2 * shards, 1, getattr(library, entry), ctypes.byref(job))


def shard_count() -> int:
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
