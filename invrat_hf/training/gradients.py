"""Which weights get a gradient, and where it is kept."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..errors import InvRatError
from ..model.modeling import InvRatModel


@contextmanager
def resting(model: InvRatModel, movers: Collection[str]) -> Iterator[None]:
    """Compute no gradient for the other players. It stays None: on zeros, Adam would still move them."""
    parts = [part for player, modules in model.players().items() if player not in movers for part in modules]
    weights = [weight for part in parts for weight in part.parameters() if weight.requires_grad]
    for weight in weights:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)


def freeze_lower_layers(model: InvRatModel, count: int) -> None:
    """Freeze the embeddings and the first `count` layers of each player's transformer."""
    if not model.config.inputs.has_tokens:
        raise InvRatError("`freeze_layers` is for a pretrained text encoder. Leave it out.")
    for encoder in _encoders(model):
        depth = getattr(encoder.config, "num_hidden_layers", 0)
        stacks = [part for part in encoder.modules() if isinstance(part, nn.ModuleList) and len(part) == depth]
        if not stacks:
            raise InvRatError("This encoder has no stack of layers for `freeze_layers`. Try `freeze_embeddings`.")
        if count > depth:
            raise InvRatError(f"`freeze_layers` is {count}, and the encoder has {depth} layers. Lower it.")
        for part in (getattr(encoder, "embeddings", encoder.get_input_embeddings()), *stacks[0][:count]):
            part.requires_grad_(False)


class TableGradients:
    """Lends each embedding table one gradient for all steps, into which `Trunk` adds a batch's few rows.

    On a CPU a pass over a whole table costs as much as the encoder's products. So only those rows are measured
    and cleared.
    """

    def __init__(self) -> None:
        self._kept: dict[Tensor, Tensor] = {}
        self._touched: dict[Tensor, Tensor] = {}  # (rows,); bool

    @contextmanager
    def lent(self, model: InvRatModel, is_alone: bool) -> Iterator[None]:
        """For one backward pass. `is_alone` is false if anything else may write to the gradients."""
        is_wanted = not model.config.freeze_embeddings and model.device.type == "cpu"
        tables = [encoder.get_input_embeddings().weight for encoder in _encoders(model) if is_wanted]
        self._kept, self._touched = (
            {key: old[key] for key in tables if key in old} for old in (self._kept, self._touched)
        )
        with ExitStack() as hooks:
            for table in (table for table in tables if table.requires_grad):
                if table.grad is None:
                    table.grad = self._cleared(table)
                if is_alone and table in self._touched:
                    hooks.enter_context(table.register_hook(partial(self._note, table)))
                else:
                    self._touched.pop(table, None)
            yield

    def nonzero_part(self, weight: Tensor) -> Tensor:
        """Of its gradient."""
        assert weight.grad is not None
        return weight.grad.index_select(0, self._rows(weight)) if weight in self._touched else weight.grad

    def _cleared(self, table: Tensor) -> Tensor:
        if table in self._touched:
            self._kept[table].index_fill_(0, self._rows(table), 0)
        else:
            self._kept[table] = self._kept[table].zero_() if table in self._kept else torch.zeros_like(table)
        self._touched[table] = torch.zeros(len(table), dtype=torch.bool)
        return self._kept[table]

    def _rows(self, table: Tensor) -> Tensor:
        return self._touched[table].nonzero()[:, 0]

    def _note(self, table: Tensor, gradient: Tensor) -> None:
        if not gradient.is_sparse:
            self._touched.pop(table, None)
        elif table in self._touched:
            self._touched[table][gradient._indices()[0]] = True


def _encoders(model: InvRatModel) -> list[PreTrainedModel]:
    return [trunk.encoder for trunk in model.trunks()]
