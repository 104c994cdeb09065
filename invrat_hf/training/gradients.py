"""Which weights get a gradient, and where it is kept."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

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

    On a CPU, touching a fresh table-sized gradient for the first time can cost more than the rest of a step.
    """

    def __init__(self) -> None:
        self._kept: dict[int, Tensor] = {}

    def lend(self, model: InvRatModel) -> None:
        if model.config.freeze_embeddings or model.device.type != "cpu":
            return
        for place, encoder in enumerate(_encoders(model)):
            table = encoder.get_input_embeddings().weight
            if table.requires_grad and table.grad is None:
                if place not in self._kept or self._kept[place].shape != table.shape:
                    self._kept[place] = torch.empty_like(table)
                table.grad = self._kept[place].zero_()


def _encoders(model: InvRatModel) -> list[PreTrainedModel]:
    return [trunk.encoder for trunk in model.trunks()]
