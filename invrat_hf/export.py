"""Write a model as one ONNX graph, from token ids to labels and rationales."""

import copy
import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onnxscript import opset20 as ops
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers.modeling_outputs import BaseModelOutput

from .encoders import GRUEncoder
from .modeling import InvRatModel
from .trunk import Trunk

INPUTS = ("input_ids", "attention_mask")


def export_onnx(model: InvRatModel, path: str | os.PathLike[str]) -> None:
    """The graph takes `input_ids` and `attention_mask` of any shape, and gives the fields of `InvRatOutput`."""
    example = (torch.zeros(3, 7, dtype=torch.long), torch.ones(3, 7, dtype=torch.long))
    shape = {0: "batch", 1: "tokens"}
    with torch.no_grad(), _quiet():
        program: Any = torch.onnx.export(
            _Graph(model).eval(),
            example,
            input_names=INPUTS,
            output_names=list(model(*(tensor.to(model.device) for tensor in example))),
            dynamic_shapes=(shape, shape),
            opset_version=ops.version,
            custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
            verbose=False,
        )
    program.model.metadata_props["labels"] = json.dumps(
        [model.config.id2label[at] for at in range(model.config.num_labels)]
    )
    program.save(path)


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
    """ONNX's TopK breaks ties by position."""
    return ops.TopK(
        values, ops.Shape(values, start=dim, end=dim + 1 or None), axis=dim, largest=descending, sorted=True
    )


class _Graph(nn.Module):
    def __init__(self, model: InvRatModel) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).to("cpu", torch.float32)
        for part in self.model.modules():
            if isinstance(part, Trunk):
                part.__class__ = _OneGridTrunk
            elif isinstance(part, GRUEncoder):
                part.__class__ = _OnnxGRU

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        # One more column of padding stands in for the model's own care of a batch of empty texts.
        logits, *per_token = self.model(pad(input_ids, (0, 1)), pad(attention_mask, (0, 1))).values()
        return (logits, *(values[:, :-1] for values in per_token))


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
