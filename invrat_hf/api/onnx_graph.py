"""Write a model as one ONNX graph, from token ids or a table's values to labels and rationales."""

import copy
import json
import logging
import operator
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onnxscript import opset20 as ops
from onnxscript import optimizer
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers.modeling_outputs import BaseModelOutput

from ..model.encoders.gru import GRUEncoder
from ..model.encoders.ngrams import NgramTable
from ..model.inputs.table import BinnedTableProcessor
from ..model.modeling import InvRatModel
from ..model.networks.frozen_trunks import FrozenTrunk, SketchTrunk
from ..model.networks.trunk import Trunk

logger = logging.getLogger(__name__)


def export_onnx(model: InvRatModel, path: str | os.PathLike[str]) -> None:
    """The graph takes the model's inputs in a batch of any shape, and gives the fields of `InvRatOutput`."""
    table = model.additive_part
    example, shapes = {}, []
    if model.config.inputs.has_tokens:
        example = {
            "input_ids": torch.zeros(3, 7, dtype=torch.long),
            "attention_mask": torch.ones(3, 7, dtype=torch.long),
        }
        shapes = [{0: "batch", 1: "tokens"}] * 2
    if table is not None:
        example["input_values"] = table.processor.edges.new_zeros(3, *table.processor.shape)
        shapes.append({0: "batch"})
    graph = _Graph(model) if model.config.inputs.has_tokens else _TableGraph(model)
    with torch.no_grad(), _quiet():
        program: Any = torch.onnx.export(
            graph.eval(),
            tuple(example.values()),
            input_names=list(example),
            output_names=list(model(**{name: tensor.to(model.device) for name, tensor in example.items()})),
            dynamic_shapes=tuple(shapes),
            opset_version=ops.version,
            custom_translation_table={torch.ops.aten.sort.stable: _stable_sort, operator.le: _at_most},
            optimize=False,  # its rewriting is slow, and a runtime does that as it loads
            verbose=False,
        )
    logger.info("Simplifying the graph.")
    with _quiet():
        optimizer.fold_constants(program.model)
        optimizer.remove_unused_nodes(program.model)
    program.model.metadata_props["labels"] = json.dumps(
        [model.config.id2label[at] for at in range(model.config.num_labels)]
    )
    if model.tokenizer is not None:
        program.model.metadata_props.update(_tokenizing(model))
    if model.config.thresholds:
        program.model.metadata_props["thresholds"] = json.dumps(model.config.thresholds)
    if table is not None:
        known = ("name", "categories", "is_date")
        features = [{key: column[key] for key in known if key in column} for column in table.processor.columns]
        program.model.metadata_props["features"] = json.dumps(features)
    program.save(path)


def _tokenizing(model: InvRatModel) -> dict[str, str]:
    """Return all that a server needs to get from a text to token ids, and back to spans."""
    backend = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    return {
        "tokenizer": backend.to_str(),
        "encode_special_tokens": json.dumps(model.tokenizer.split_special_tokens),  # which that JSON lacks
        "banned_terms": json.dumps(model.config.banned_terms or []),
    }


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's remarks are about its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """Sort stably in ONNX, whose TopK breaks ties by position."""
    return ops.TopK(
        values, ops.Shape(values, start=dim, end=dim + 1 or None), axis=dim, largest=descending, sorted=True
    )


def _at_most(size: Any, bound: Any) -> Any:
    """The tracer's own bound on a size overflows once anything is added to it."""
    bound = min(bound, 2**62) if isinstance(bound, int) else bound
    return ops.LessOrEqual(size, bound)


class _Graph(nn.Module):
    def __init__(self, model: InvRatModel) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).to("cpu", torch.float32)
        for part in self.model.modules():
            if isinstance(part, SketchTrunk):
                part.__class__ = _NeverEmptySketchTrunk
            elif isinstance(part, NgramTable):
                part.__class__ = _BisectingTable
            elif isinstance(part, FrozenTrunk):
                part.__class__ = _OneGridFrozenTrunk
            elif isinstance(part, Trunk):
                part.__class__ = _OneGridTrunk
            elif isinstance(part, GRUEncoder):
                part.__class__ = _OnnxGRU
        if self.model.table_head is not None:
            _make_traceable(self.model.table_head)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, input_values: Tensor | None = None) -> tuple[Any, ...]:
        # One more column of padding stands in for the model's own care of a batch of empty texts.
        output = self.model(pad(input_ids, (0, 1)), pad(attention_mask, (0, 1)), input_values=input_values)
        return tuple(
            values if name.startswith(("logits", "column")) else values[:, :-1] for name, values in output.items()
        )


def _make_traceable(table: Any) -> None:
    table.processor.__class__ = _CountingProcessor
    table(input_values=torch.zeros(1, *table.processor.shape))  # what the processor caches must not be traced


class _TableGraph(nn.Module):
    def __init__(self, model: InvRatModel) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).to("cpu", torch.float32).eval()
        _make_traceable(self.model)

    def forward(self, input_values: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model(input_values=input_values).values())


class _CountingProcessor(BinnedTableProcessor):
    def ranges(self, values: Tensor, edges: Tensor) -> Tensor:
        return (values[..., None] > edges).long().sum(2)


class _OneGridTrunk(Trunk):
    """A graph cannot choose how many calls to make, so all windows are padded to the longest."""

    def forward(
        self,
        tokens: Tensor,
        sequences: Tensor,
        pools: Tensor,
        pool_count: int,
        keep: Tensor | None = None,
        fills: Tensor | None = None,
    ) -> Tensor:
        torch._check(tokens.shape[0] < 2**40)  # the bound assumed otherwise overflows when anything is added
        # Two idle sequences go last, so that no tensor is ever empty.
        tokens, pools = pad(tokens, (0, 2)), pad(pools, (0, 2), value=-1)
        sequences = torch.cat([sequences, sequences.new_tensor([-2, -3])])
        return self._read(tokens, sequences, pools, pool_count, None if keep is None else pad(keep, (0, 2)))

    def _layout(self, starts: Tensor, lengths: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
        longest = lengths.max().clamp(min=2).item()
        torch._check(longest >= 2)
        torch._check(starts.shape[0] >= 2)
        return [self._grid(starts, lengths, longest, count)]  # type: ignore[arg-type]


class _OneGridFrozenTrunk(FrozenTrunk):
    runs_int8 = False
    _layout = _OneGridTrunk._layout  # type: ignore[assignment]

    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        return _never_empty(self.encode, tokens, numbers, count)


class _NeverEmptySketchTrunk(SketchTrunk):
    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        return _never_empty(super().vectors, tokens, numbers, count)


def _never_empty(encode: Any, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
    torch._check(tokens.shape[0] < 2**40)
    idle = torch.arange(2) + count  # two more units, of one token each
    vectors, parts = encode(pad(tokens, (0, 2)), torch.cat([numbers, idle]), count + 2)
    return vectors[:-2], None if parts is None else parts[:-2]


class _BisectingTable(NgramTable):
    """ONNX has no search in sorted values."""

    def search(self, keys: Tensor) -> Tensor:
        below, last = torch.zeros_like(keys), len(self.keys) - 1  # how many are known to be smaller
        for power in reversed(range(last.bit_length())):
            below = below + 2**power * (self.keys[(below + 2**power - 1).clamp(max=last)] < keys)
        return below


class _OnnxGRU(GRUEncoder):
    """ONNX's own operator. The exporter would unroll `nn.GRU` for the example's length."""

    reads_unpadded = False

    def forward(self, inputs_embeds: Tensor, attention_mask: Tensor, **_: Any) -> BaseModelOutput:
        (rows, width), hidden = attention_mask.shape, self.forwards.hidden_size

        def stacked(name: str) -> Tensor:
            reset, update, new = torch.stack([getattr(gru, name) for gru in (self.forwards, self.backwards)]).chunk(
                3, 1
            )
            return torch.cat([update, reset, new], dim=1)

        biases = torch.cat([stacked("bias_ih_l0"), stacked("bias_hh_l0")], dim=1)
        states = torch.onnx.ops.symbolic(
            "GRU",
            [
                inputs_embeds.transpose(0, 1),
                stacked("weight_ih_l0"),
                stacked("weight_hh_l0"),
                biases,
                attention_mask.sum(1).int(),
            ],
            {"direction": "bidirectional", "hidden_size": hidden, "linear_before_reset": 1},
            dtype=torch.float32,
            shape=(width, 2, rows, hidden),
            version=ops.version,
        )
        return BaseModelOutput(last_hidden_state=states.permute(2, 0, 1, 3).flatten(2))
