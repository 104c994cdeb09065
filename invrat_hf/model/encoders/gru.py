"""The bidirectional GRU. On a CPU it is max-pooled within one PyTorch operator, whose loops are in gru_kernel.c.

That gains on `nn.GRU` by reading no padding, by applying the input weights once per distinct word and not once per
token, and by keeping a step's gates in the cache.
"""

import ctypes
import logging
import os
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutput

from ...errors import InvRatError

logger = logging.getLogger(__name__)


PLAIN = "plain"
BUILDS = ("avx512", "avx2", "portable")  # a processor that runs one also runs those after it
LANES = 16  # the kernel wants whole vectors; units with zero weights fill them up, and stay at zero
_SIZES = ("hidden", "tokens", "words", "pools", "sequences", "shards")
_INDICES = ("starts", "lengths", "word_of", "pool_of")
_VALUES = ("keep", "projected", "weights", "weights_t", "biases", "states", "pooled", "ties", "scratch")
_GRADIENTS = ("d_winners", "d_keep", "d_projected", "d_weights_t", "d_biases")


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
    """Compute `left @ right` with no gradient. On AMD processors with AVX-512, PyTorch's own product is slower."""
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
    """Count the shards of the sequences. Each keeps two threads busy, one per direction."""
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


class GRUEncoderConfig(PreTrainedConfig):
    """The settings of the bidirectional GRU. `hidden_size` counts both directions."""

    model_type = "invrat-gru"
    uses_special_tokens: ClassVar[bool] = False
    is_fastest_on_cpu: ClassVar[bool] = True  # of those on Apple silicon
    has_glorot_heads: ClassVar[bool] = True  # small first weights would start every word's score at the threshold
    default_learning_rate: ClassVar[float] = 2e-3

    vocab_size: int = 2
    embedding_size: int = 100
    hidden_size: int = 96


def prefers_cpu(encoder_config: Any) -> bool:
    """Say whether to avoid MPS, the default device on Apple silicon, where the GRU would bypass its kernel."""
    return getattr(encoder_config, "is_fastest_on_cpu", False) and torch.backends.mps.is_available()


class GRUEncoder(PreTrainedModel):
    """A bidirectional GRU over word vectors, for right-padded rows."""

    config_class = GRUEncoderConfig
    base_model_prefix = "gru"
    _supports_sdpa = True  # it has no attention, so the request changes nothing

    def __init__(self, config: GRUEncoderConfig) -> None:
        super().__init__(config)
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding_size)
        # Two one-way GRUs: a bidirectional one reads padding first, and packing is very slow on a CPU.
        self.forwards = nn.GRU(config.embedding_size, config.hidden_size // 2)
        self.backwards = nn.GRU(config.embedding_size, config.hidden_size // 2)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.GRU):
            # As in Keras, and so in InvRat's released code.
            init.xavier_uniform_(module.weight_ih_l0)
            init.orthogonal_(module.weight_hh_l0)
            init.zeros_(module.bias_ih_l0)
            init.zeros_(module.bias_hh_l0)
        elif isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=0.1)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings

    @property
    def reads_unpadded(self) -> bool:
        """Whether the fused kernel can stand in for `forward`."""
        weight = self.embeddings.weight
        return weight.is_cpu and weight.dtype == torch.float32 and kernel_name() != PLAIN

    def log_path(self) -> None:
        if self.reads_unpadded:
            logger.debug(f"The GRU runs on the fused CPU kernel ({kernel_name()}).")
        elif self.embeddings.weight.is_cpu and usable_kernels() == (PLAIN,):
            logger.warning("To train several times faster, install invrat_hf again where gcc or clang is present.")
        else:
            logger.debug(f"The GRU runs on PyTorch's nn.GRU ({self.device}).")

    @torch.autocast("cpu", enabled=False)  # the kernel has only full precision
    def read_unpadded(self, *inputs: Any) -> Tensor:
        """Takes what `pooled_bigru` takes after the GRUs."""
        return pooled_bigru((self.forwards, self.backwards), *inputs)

    def forward(self, inputs_embeds: Tensor, attention_mask: Tensor, **_: Any) -> BaseModelOutput:
        rows, width, _size = inputs_embeds.shape
        steps = torch.arange(width, device=inputs_embeds.device)[:, None]
        lengths = attention_mask.sum(1)
        mirrored_steps = torch.where(steps < lengths, lengths - 1 - steps, steps)  # (width, rows)
        mirrored = (mirrored_steps * rows + torch.arange(rows, device=steps.device)).flatten()

        def mirror(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirrored).view_as(values)

        inputs = inputs_embeds.transpose(0, 1).contiguous().to(self.dtype)  # (width, rows, embedding)
        # Under any autocast cuDNN would run in fp16, and with bf16 chosen nothing scales the loss.
        with torch.autocast(inputs.device.type, enabled=False):
            states = torch.cat([self.forwards(inputs)[0], mirror(self.backwards(mirror(inputs))[0])], dim=-1)
        return BaseModelOutput(last_hidden_state=states.transpose(0, 1))


AutoConfig.register(GRUEncoderConfig.model_type, GRUEncoderConfig, exist_ok=True)
AutoModel.register(GRUEncoderConfig, GRUEncoder, exist_ok=True)
