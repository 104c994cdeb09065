"""How a pretrained encoder makes one vector of a sentence: its pooling, and the words that it expects first."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import cached_file

# From (rows, width, hidden) states and (rows, width, 1) attention.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": lambda states, attended: (states * attended).sum(1) / attended.sum(1),
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, attended: states.masked_fill(~attended, -torch.inf).amax(1),
    "lasttoken": lambda states, attended: (states * (attended.cumsum(1) == attended.sum(1, True)) * attended).sum(1),
}
E5 = re.compile(r"\be5\b", re.IGNORECASE)  # these say only on their cards that they need a prefix


def pooling_of(name: str) -> str:
    """As its Sentence Transformers files give it, in their older spelling or their newer. Without any, the mean."""
    settings = _settings(name, "1_Pooling/config.json")
    modes = [key.removeprefix("pooling_mode_").partition("_")[0] for key, chosen in settings.items() if chosen is True]
    return next((mode for mode in (str(settings.get("pooling_mode")), *modes) if mode in POOLINGS), "mean")


def prefix_of(name: str) -> str:
    settings = _settings(name, "config_sentence_transformers.json")
    prompts = {kind.casefold(): prompt for kind, prompt in (settings.get("prompts") or {}).items()}
    prompt = prompts.get("classification") or prompts.get(str(settings.get("default_prompt_name")).casefold())
    return prompt or "query: " * bool(E5.search(name))


def weights_digest(encoder: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, weight in sorted(encoder.named_parameters()):
        if not name.startswith("pooler."):  # never used, and made up where a checkpoint lacks it
            digest.update(weight.detach().cpu().float().contiguous().numpy().data)
    return digest.hexdigest()


def _settings(name: str, file: str) -> dict[str, Any]:
    lenient = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    path = name and cached_file(name, file, **lenient)
    return json.loads(Path(path).read_bytes()) if path else {}
