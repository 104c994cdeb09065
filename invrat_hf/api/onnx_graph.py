"""Write a model as one ONNX graph, from token ids or a table's values to labels and rationales."""

import copy
import io
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any
from unittest.mock import patch

import torch
import torch.fx.config
from onnxscript import optimizer
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import pad

from ..model.modeling import InvRatModel
from ..model.networks.frozen_trunks import FrozenTrunk, SketchTrunk
from ..model.networks.trunk import Trunk
from .onnx_ops import OPSET, TRANSLATIONS, stand_in_for

NOISY_LIBRARIES = ("torch", "torch.export", "torch.onnx", "onnx_ir", "onnxscript", "transformers")
TOKEN_INPUTS = ("input_ids", "attention_mask")
TOKEN_OUTPUTS = ("rationale_mask", "rationale_scores", "unit_ids", "contributions", "shares")


def in_floats(model: InvRatModel) -> InvRatModel:
    """Return a copy that computes as its graph will: in float32, on a CPU."""
    exact = copy.deepcopy(model, {id(model.tokenizer): model.tokenizer}).to("cpu", torch.float32).eval()
    exact.config.int8 = False
    return exact


def export_onnx(model: InvRatModel, path: str | os.PathLike[str], begin: Callable[[str], None]) -> None:
    """Write a graph that takes the model's inputs in a batch of any shape, and gives the fields of `InvRatOutput`.

    Args:
        model: From `in_floats`.
        begin: Is told of each of the three stages as it starts.
    """
    example, axes = {}, {}
    if model.token_flags is not None:
        for name in TOKEN_INPUTS:
            example[name] = torch.ones(3, 7, dtype=torch.long)
            axes[name] = {0: "batch", 1: "tokens"}
    if model.additive_part is not None:
        processor = model.additive_part.processor
        example["input_values"] = processor.edges.new_zeros(3, *processor.shape)
        axes["input_values"] = {0: "batch"}
    with torch.no_grad(), _quick_and_quiet():
        begin("Tracing")
        names = list(model(**example, output_details=True))  # this also fills the caches, which must not be traced
        graph = _Graph(model).eval()
        graph.register_forward_hook(lambda *_: begin("Translating"))
        program: Any = torch.onnx.export(
            graph,
            kwargs=example,
            input_names=list(example),
            output_names=names,
            dynamic_shapes=axes,
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            optimize=False,  # its rewriting is slow, and a runtime does that as it loads
            verbose=False,
        )
        begin("Writing")
        optimizer.fold_constants(program.model)
        optimizer.remove_unused_nodes(program.model)
        program.model.metadata_props.update(_metadata(model))
        program.save(path)


def _metadata(model: InvRatModel) -> dict[str, str]:
    """Return all that a server needs to make the graph's inputs, and to read its outputs."""
    config = model.config
    stored = {"labels": json.dumps([config.id2label[at] for at in range(config.num_labels)])}
    if config.thresholds:
        stored["thresholds"] = json.dumps(config.thresholds)
    if model.tokenizer is not None:
        backend = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
        backend.no_truncation()
        backend.no_padding()
        stored["tokenizer"] = backend.to_str()
        stored["encode_special_tokens"] = json.dumps(model.tokenizer.split_special_tokens)  # which that JSON lacks
        stored["banned_terms"] = json.dumps(config.banned_terms or [])
    if columns := model.processor.columns:
        known = ("name", "categories", "is_date")
        stored["features"] = json.dumps([{key: column[key] for key in known if key in column} for column in columns])
    return stored


@contextmanager
def _quick_and_quiet() -> Iterator[None]:
    """Hide the exporter's remarks on its own workings, and spare it work that the graph does not need."""
    with ExitStack() as undo:
        for library in map(logging.getLogger, NOISY_LIBRARIES):
            undo.callback(library.setLevel, library.level)
            library.setLevel(logging.ERROR)
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        undo.enter_context(redirect_stderr(io.StringIO()))  # where it fails, it prints the whole graph so far
        # Each node would also name the files of the machine that it was traced on.
        undo.enter_context(patch.object(torch.fx.config, "do_not_emit_stack_traces", True))
        yield


class _Graph(nn.Module):
    """A copy of the model in which no tensor's size decides what is called."""

    def __init__(self, model: InvRatModel) -> None:
        super().__init__()
        shared = [model.tokenizer, *model.parameters()]
        self.model = copy.deepcopy(model, {id(part): part for part in shared})
        for trunk in self.model.trunks():
            trunk.encoder = stand_in_for(trunk.encoder)
        for part in self.model.modules():
            if type(part) in _TRACEABLE_TRUNKS:
                part.__class__ = _TRACEABLE_TRUNKS[type(part)]

    def forward(
        self, input_ids: Tensor | None = None, attention_mask: Tensor | None = None, input_values: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        if input_ids is None or attention_mask is None:
            return tuple(self.model(input_values=input_values, output_details=True).values())
        # One more column of padding stands in for the model's own care of a batch of empty texts.
        input_ids, attention_mask = pad(input_ids, (0, 1)), pad(attention_mask, (0, 1))
        output = self.model(input_ids, attention_mask, input_values=input_values, output_details=True)
        return tuple(values[:, :-1] if name in TOKEN_OUTPUTS else values for name, values in output.items())


class _OneGridTrunk(Trunk):
    """Pads all windows to the longest, since a graph cannot choose how many calls to make."""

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


_TRACEABLE_TRUNKS: dict[type, type] = {
    Trunk: _OneGridTrunk,
    FrozenTrunk: _OneGridFrozenTrunk,
    SketchTrunk: _NeverEmptySketchTrunk,
}
