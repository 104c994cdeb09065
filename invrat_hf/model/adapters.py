"""Save PEFT's adapters merged into the weights, so that the model loads where PEFT is not installed."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

UNMERGED = "adapters."  # the prefix of their own weights, which only a resumed run reads
BASE = "base_layer."


def adapted_layers(module: nn.Module) -> dict[str, Any]:
    """Return the layers that PEFT has wrapped, by the prefix of their weights' names."""
    return {f"{name}.": layer for name, layer in module.named_modules() if hasattr(layer, "get_base_layer")}


def merged_state(module: nn.Module) -> dict[str, Tensor]:
    """Return the state of a module that has no adapters, and computes what this one does with them."""
    state = module.state_dict()
    for prefix, layer in adapted_layers(module).items():
        for name in layer.state_dict(prefix=prefix):
            del state[name]
        merged = copy.deepcopy(layer)
        if not merged.merged:
            merged.merge()
        state |= merged.get_base_layer().state_dict(prefix=prefix)
    return state


def adapter_state(module: nn.Module) -> dict[str, Tensor]:
    """Return the adapters' own weights, under names that loading passes over."""
    layers = adapted_layers(module).items()
    states = (layer.state_dict(prefix=UNMERGED + prefix) for prefix, layer in layers)
    return {name: value for state in states for name, value in state.items() if BASE not in name}


def unmerged_state(module: nn.Module, saved: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Turn what was saved of this same module back into its state. The weights under its adapters have not changed."""
    state = {name.removeprefix(UNMERGED): value for name, value in saved.items()}
    for prefix, layer in adapted_layers(module).items():
        for name, value in layer.get_base_layer().state_dict().items():
            state.pop(prefix + name, None)
            state.setdefault(prefix + BASE + name, value)
    return state
