"""How a pretrained encoder's states become one vector of a sentence: its poolings, and any dense layers after them."""

import hashlib
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, NoReturn

import torch
import yaml
from huggingface_hub import hf_hub_download, is_offline_mode, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError, RemoteEntryNotFoundError
from torch import Tensor, nn
from transformers.modeling_utils import load_state_dict

from ...errors import InvRatError

logger = logging.getLogger(__name__)


ACTIVATIONS = {cls.__name__: cls for cls in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)}
_SNAPSHOT = re.compile(r"(?:^|/)models--([^/]+)/snapshots/(\w+)$")  # in the Hub's cache
# These say only on their cards that they need a prefix. Those that take instructions want another.
_E5 = re.compile(r"(^|[-_])e5[-_](small|base|large)(?![a-z])(?!.*instruct)", re.IGNORECASE)
_OLD_POOLING_KEYS = (
    "cls_token",
    "max_tokens",
    "mean_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
)


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights).sum(1) / weights.sum(1)


# From (rows, width, hidden) states and (rows, width, 1) flags of those that are pooled. Sentence Transformers' names.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, pooled: _weighted_mean(states, pooled & (pooled.cumsum(1) == 1)),
    "max": lambda states, pooled: states.masked_fill(~pooled, -torch.inf).amax(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda states, pooled: (states * pooled).sum(1) / pooled.sum(1).sqrt(),
    "weightedmean": lambda states, pooled: _weighted_mean(states, pooled * torch.ones_like(pooled).cumsum(1)),
    "lasttoken": lambda states, pooled: _weighted_mean(states, pooled & (pooled.cumsum(1) == pooled.sum(1, True))),
}


class Dense(nn.Module):
    """Sentence Transformers' module of that name, with the same names for its weights."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self.linear = nn.Linear(settings["in_features"], settings["out_features"], settings["bias"])
        self.activation = ACTIVATIONS[settings["activation"]]()

    def forward(self, vectors: Tensor) -> Tensor:
        return self.activation(self.linear(vectors.to(self.linear.weight.dtype))).float()


def weights_digest(encoder: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, weight in sorted(encoder.named_parameters()):
        if "pooler" not in name.split("."):  # never used, and made up where a checkpoint lacks it
            digest.update(weight.detach().cpu().float().contiguous().numpy().data)
    return digest.hexdigest()


class Repository:
    """The files beside a loaded model. One that was built in memory has none."""

    def __init__(self, model: Any) -> None:
        name, self.revision = model.name_or_path, getattr(model.config, "_commit_hash", None)
        self.folder = Path(name).absolute() if name and Path(name).is_dir() else None
        self.hub_id = None if self.folder or Path(name).is_absolute() else name or None
        if self.folder and (found := _SNAPSHOT.search(self.folder.as_posix())):
            self.hub_id, self.revision = found[1].replace("--", "/"), found[2]
        self.name = self.hub_id or (self.folder.name if self.folder else "")
        self.unknown: list[str] = []  # files that may exist, and could not be asked for

    def file(self, name: str) -> Path | None:
        if self.folder or not self.hub_id:
            return self.folder / name if self.folder and (self.folder / name).is_file() else None
        if (cached := try_to_load_from_cache(self.hub_id, name, revision=self.revision)) is not None:
            return Path(cached) if isinstance(cached, str) else None  # the cache also knows what is absent
        try:
            return Path(hf_hub_download(self.hub_id, name, revision=self.revision))
        except (RemoteEntryNotFoundError, HFValidationError):
            return None
        except OSError as error:
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            if status == HTTPStatus.NOT_FOUND:  # a mirror's, without the Hub's own error code
                return None
            is_settled = is_offline_mode() or status == HTTPStatus.FORBIDDEN  # a mirror may refuse what it lacks
            if not (isinstance(error, LocalEntryNotFoundError) and is_settled):
                raise InvRatError(
                    f"Could not fetch {name} of {self.hub_id} ({error.__cause__ or error}). Try again, or set "
                    "HF_HUB_OFFLINE=1 to use only what is on disk."
                ) from error
        self.unknown.append(name)
        return None

    def json(self, name: str) -> Any:
        try:
            return json.loads(path.read_bytes()) if (path := self.file(name)) else {}
        except json.JSONDecodeError as error:
            raise InvRatError(f"The file {name} of {self.name} is damaged ({error}). Copy it again.") from error

    def licence(self) -> str | None:
        with suppress(Exception):  # a card that cannot be had or parsed only leaves ours without a licence
            header = Path(self.file("README.md") or "").read_text(encoding="utf-8-sig").split("\n---", 1)[0]
            # Only this entry is parsed, since a header may list thousands of scores.
            return str(yaml.safe_load(re.findall(r"^license:.*(?:\n[ -].*)*", header, re.MULTILINE)[0])["license"])
        return None


@dataclass
class SentenceRecipe:
    poolings: list[str]
    pools_prompt: bool
    prompt: str
    is_lower_case: bool
    dense_layers: list[dict[str, Any]]
    dense_weights: dict[str, Tensor]


def sentence_recipe(repository: Repository) -> SentenceRecipe:
    """Follow a Sentence Transformers model's files, or refuse them. Without any, take the mean and no prompt."""
    modules = [(module["type"].rpartition(".")[2], module["path"]) for module in repository.json("modules.json")]
    if modules and not re.fullmatch("Transformer Pooling( Dense)*( Normalize)?", " ".join(kind for kind, _ in modules)):
        _refuse(repository, f"the modules {', '.join(kind for kind, _ in modules)}")
    pooling = repository.json(f"{dict(modules).get('Pooling', '1_Pooling')}/config.json")
    chosen = [mode for mode, key in zip(POOLINGS, _OLD_POOLING_KEYS, strict=True) if pooling.get(f"pooling_mode_{key}")]
    modes = pooling.get("pooling_mode") or chosen or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    if not set(modes) <= set(POOLINGS):
        _refuse(repository, f"the pooling {modes}")
    layers, weights = [], dict[str, Tensor]()
    for place, path in enumerate(path for kind, path in modules if kind == "Dense"):
        layer, own = _dense_layer(repository, path)
        layers.append(layer)
        weights |= {f"{place}.{name}": weight for name, weight in own.items()}
    is_lower_case = bool(repository.json("sentence_bert_config.json").get("do_lower_case"))
    recipe = SentenceRecipe(
        modes, pooling.get("include_prompt", True), _prompt(repository), is_lower_case, layers, weights
    )
    if repository.unknown:
        logger.warning(
            f"Could not ask whether {repository.name} has {', '.join(repository.unknown)}. So its pooling is "
            f"taken to be {' and '.join(modes)}, and its prompt {recipe.prompt!r}."
        )
    return recipe


def _prompt(repository: Repository) -> str:
    settings = repository.json("config_sentence_transformers.json")
    prompts = {kind.casefold(): prompt for kind, prompt in (settings.get("prompts") or {}).items()}
    prompt = prompts.get("classification") or prompts.get(str(settings.get("default_prompt_name")).casefold())
    return prompt or ("query: " if _E5.search(repository.name.rpartition("/")[2]) else "")


def _dense_layer(repository: Repository, path: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    settings = repository.json(f"{path}/config.json")
    file = repository.file(f"{path}/model.safetensors") or repository.file(f"{path}/pytorch_model.bin")
    if not (settings and file):
        raise InvRatError(f"The Dense module {path} of {repository.name} lacks a file. Download the whole model.")
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    takes_sentence = settings.get("module_input_name", "sentence_embedding") == "sentence_embedding"
    if activation not in ACTIVATIONS or settings.get("use_residual") or not takes_sentence:
        _refuse(repository, f"a Dense module with the settings {settings}")
    sizes = {name: settings[name] for name in ("in_features", "out_features")}
    return sizes | {"bias": settings.get("bias", True), "activation": activation}, load_state_dict(str(file))


def _refuse(repository: Repository, what: str) -> NoReturn:
    raise InvRatError(
        f"{repository.name} makes its vectors with {what}, which a frozen encoder here cannot follow. Name another "
        "`encoder`, or fine-tune this one without `freeze_encoder`."
    )
