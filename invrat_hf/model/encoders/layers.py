"""Cut a transformer's upper layers off."""

import copy
from typing import Any

from torch import nn

from ...errors import InvRatError


def depth_of(config: Any) -> int:
    """Return the number of an encoder's layers, or 0 if it has no stack of them."""
    return int(getattr(config, "num_hidden_layers", 0))


def cut_config(config: Any, depth: int) -> None:
    """Make an encoder's config describe its lowest `depth` layers."""
    whole = depth_of(config)
    if not 1 <= depth <= whole:
        raise InvRatError(f"`encoder_layers` is {depth}, and this encoder has {whole} layers. Give 1 to {whole}.")
    for name, value in list(vars(config).items()):
        if name != "architectures" and isinstance(value, list | tuple) and len(value) == whole:
            setattr(config, name, value[:depth])  # an entry for each layer, such as the width of its attention
    config.num_hidden_layers = depth


def lower_layers(encoder: Any, depth: int) -> Any:
    """Return an encoder of the lowest `depth` layers. It shares their weights with the whole one."""
    shared = {id(weight): weight for weight in encoder.parameters()}
    lower = copy.deepcopy(encoder, shared)
    for part in list(lower.modules()):
        if isinstance(part, nn.ModuleList) and len(part) == depth_of(encoder.config):
            del part[depth:]
    cut_config(lower.config, depth)
    return lower
