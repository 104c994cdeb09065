"""Write in ONNX's own operators what PyTorch's exporter cannot translate, or traces slowly."""

import operator
from typing import Any

import torch
from onnxscript import opset20
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from ..model.encoders.cpu import suits_int8
from ..model.encoders.gru import GRUEncoder

ops: Any = opset20  # its annotations leave out the Python numbers that it takes
OPSET = ops.version
LARGEST_SIZE = 2**62


class _StandIn(nn.Module):
    """Computes an encoder's states from its weights, in the graph."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.original = encoder
        self.config = encoder.config

    def get_input_embeddings(self) -> nn.Module:
        return self.original.get_input_embeddings()


class _Gru(_StandIn):
    """Uses ONNX's GRU. The exporter would unroll `nn.GRU` for the example's length."""

    def forward(self, inputs_embeds: Tensor, attention_mask: Tensor) -> BaseModelOutput:
        rows, width = attention_mask.shape
        hidden = self.original.forwards.hidden_size
        weights = [self._stacked("weight_ih_l0"), self._stacked("weight_hh_l0")]
        biases = torch.cat([self._stacked("bias_ih_l0"), self._stacked("bias_hh_l0")], dim=1)
        states = torch.onnx.ops.symbolic(
            "GRU",
            [inputs_embeds.transpose(0, 1), *weights, biases, attention_mask.sum(1).int()],
            {"direction": "bidirectional", "hidden_size": hidden, "linear_before_reset": 1},
            dtype=torch.float32,
            shape=(width, 2, rows, hidden),
            version=OPSET,
        )
        return BaseModelOutput(last_hidden_state=states.permute(2, 0, 1, 3).flatten(2))

    def _stacked(self, name: str) -> Tensor:
        """Return both directions' weights, with the gates in ONNX's order."""
        both = torch.stack([getattr(self.original.forwards, name), getattr(self.original.backwards, name)])
        reset, update, new = both.chunk(3, 1)
        return torch.cat([update, reset, new], dim=1)


class _Bert(_StandIn):
    """Makes each layer one operator. Tracing their insides takes as long as all the rest of a model."""

    def forward(self, attention_mask: Tensor, **inputs: Tensor) -> BaseModelOutput:
        states = self.original.embeddings(**inputs)
        bias = torch.where(attention_mask[:, None, None] > 0, 0.0, torch.finfo(torch.float32).min)
        for layer in self.original.encoder.layer:
            attention = layer.attention
            parts = [attention.self.query, attention.self.key, attention.self.value, attention.output.dense]
            parts += [attention.output.LayerNorm, layer.intermediate.dense, layer.output.dense, layer.output.LayerNorm]
            weights = [weight for part in parts for weight in (part.weight, part.bias)]
            states = _bert_layer(states, bias, weights, self.config.num_attention_heads, self.config.layer_norm_eps)
        return BaseModelOutput(last_hidden_state=states)


def stand_in_for(encoder: Any) -> nn.Module:
    """Return what is traced in place of a text encoder: mostly the encoder itself."""
    if isinstance(encoder, GRUEncoder):
        return _Gru(encoder)
    if suits_int8(encoder.config) and encoder.config.hidden_act == "gelu":  # a plain BERT
        return _Bert(encoder)
    return encoder


@torch.library.custom_op("invrat::bert_layer", mutates_args=())
def _bert_layer(states: Tensor, bias: Tensor, weights: list[Tensor], heads: int, epsilon: float) -> Tensor:
    raise NotImplementedError("This operator is only ever traced, and then translated.")


@_bert_layer.register_fake
def _bert_layer_shape(states: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(states)


def _translate_bert_layer(states: Any, bias: Any, weights: Any, heads: int, epsilon: float) -> Any:
    query, key, value, mixing, first_norm, widening, narrowing, second_norm = zip(
        weights[::2], weights[1::2], strict=True
    )
    hidden = query[0].shape[0]

    def linear(inputs: Any, layer: Any) -> Any:
        return ops.Add(ops.MatMul(inputs, ops.Transpose(layer[0])), layer[1])

    def by_head(layer: Any, order: list[int]) -> Any:
        split = ops.Reshape(linear(states, layer), [0, 0, heads, hidden // heads])  # (rows, width, heads, size)
        return ops.Transpose(split, perm=order)

    scores = ops.MatMul(by_head(query, [0, 2, 1, 3]), by_head(key, [0, 2, 3, 1]))  # (rows, heads, width, width)
    attention = ops.Softmax(ops.Add(ops.Mul(scores, (hidden // heads) ** -0.5), bias))
    attended = ops.Transpose(ops.MatMul(attention, by_head(value, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    mixed = ops.Add(linear(ops.Reshape(attended, [0, 0, hidden]), mixing), states)
    mixed = ops.LayerNormalization(mixed, *first_norm, epsilon=epsilon)[0]
    output = ops.Add(linear(ops.Gelu(linear(mixed, widening)), narrowing), mixed)
    return ops.LayerNormalization(output, *second_norm, epsilon=epsilon)[0]


def _translate_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """Sort stably with TopK, which breaks ties by position."""
    count = ops.Shape(values, start=dim, end=dim + 1 or None)
    return ops.TopK(values, count, axis=dim, largest=descending, sorted=True)


def _translate_search(ordered: Any, values: Any) -> Any:
    """Count the entries below each value by bisection. The last entry must be below none."""
    last = ordered.shape[-1] - 1
    pick = ops.Gather if len(ordered.shape) == 1 else ops.GatherElements
    below = ops.Expand(0, ops.Shape(values))
    for power in reversed(range(last.bit_length())):
        entries = pick(ordered, ops.Min(ops.Add(below, 2**power - 1), last), axis=-1)
        below = ops.Where(ops.Less(entries, values), ops.Add(below, 2**power), below)
    return below


def _translate_at_most(size: Any, bound: Any) -> Any:
    """Compare a size with a bound. The tracer's own bound would overflow once anything is added to it."""
    if isinstance(bound, int):
        bound = min(bound, LARGEST_SIZE)
    return ops.LessOrEqual(size, bound)


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.invrat.bert_layer.default: _translate_bert_layer,
    torch.ops.aten.sort.stable: _translate_sort,
    torch.ops.aten.searchsorted.Tensor: _translate_search,
    operator.le: _translate_at_most,
}
