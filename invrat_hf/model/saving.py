"""Save a model so that a kill loses nothing, and with the code that loads it where the package is not installed."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.utils import cached_file

from ..errors import InvRatError
from .configuration import FORMAT_VERSION
from .disclosure import announce_upload
from .remote_code import AUTO_MAP, flat_sources
from .staging import require_free_names, staged

NEEDED_TO_ANSWER = ("generator.", "predictor.", "sampler.", "imputer.", "blinkers.", "beside.", "token_flags")
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
WEIGHTS, CHECKSUM = "model.safetensors", "crc32"


def check_weights(file: str | os.PathLike[str]) -> None:
    """Raise `SafetensorError` if a file's tensors are not those that were saved. Formats 1 and 2 have no checksum."""
    with safe_open(file, "pt") as opened:
        saved = (opened.metadata() or {}).get(CHECKSUM)
        if saved and saved != _checksum(map(opened.get_tensor, sorted(opened.keys()))):
            raise SafetensorError("they do not match their checksum")


def _add_checksum(file: Path) -> None:
    tensors, checked = load_file(file), file.with_suffix(".checked")
    save_file(tensors, checked, {"format": "pt", CHECKSUM: _checksum(tensors[name] for name in sorted(tensors))})
    del tensors  # Windows replaces no file that is mapped
    checked.replace(file)


def _checksum(tensors: Iterable[torch.Tensor]) -> str:
    checksum = 0
    for tensor in tensors:
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"


class SavedModel(PreTrainedModel):
    """The part of the model that is saved, loaded and pushed."""

    tokenizer: Any
    results: dict[str, Any] | None = None  # of a model that `train()` returned: what `all_results.json` holds

    @classmethod
    def _load_whole(cls, name: Any, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        repair = "Copy or download it again, or use one of its checkpoint folders."
        where = {option: kwargs[option] for option in HUB_OPTIONS if option in kwargs}
        try:
            model, info = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
            if weights := name and cached_file(name, WEIGHTS, _raise_exceptions_for_missing_entries=False, **where):
                check_weights(weights)
        except SafetensorError as error:
            raise InvRatError(f"The weights of {name} are damaged ({error}). {repair}") from error
        # Upstream would only warn, and answer from random weights.
        if missing := sorted(key for key in info["missing_keys"] if key.startswith(NEEDED_TO_ANSWER)):
            raise InvRatError(f"The weights of {name} are damaged: {missing[0]} is missing. {repair}")
        if name and cached_file(name, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False, **where):
            try:
                # Our config would only send AutoTokenizer looking for remote code.
                model.tokenizer = AutoTokenizer.from_pretrained(
                    name, config=PreTrainedConfig(), trust_remote_code=False, **where
                )
            except (OSError, ValueError) as error:
                raise InvRatError(f"The tokenizer of {name} is damaged ({error}). {repair}") from error
        return model, info

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Saving always writes the code, and flattens it. Upstream's own copying could not follow its imports."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Also saves the tokenizer, and the code that `trust_remote_code=True` runs where the package is absent."""
        self.config.auto_map, self.config.format_version = dict(AUTO_MAP), FORMAT_VERSION
        self.config.__dict__.pop("custom_pipelines", None)  # a pushed model's; see reporting/hub.py
        push, repository = kwargs.pop("push_to_hub", False), kwargs.pop("repo_id", Path(save_directory).name)
        if not (args[0] if args else kwargs.get("is_main_process", True)):
            return
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        with staged(save_directory) as folder:
            if self.tokenizer is not None:
                self.tokenizer.save_pretrained(folder)
            for name, source in flat_sources().items():
                (folder / name).write_bytes(source)
            super().save_pretrained(folder, *args, **kwargs)
            if (folder / WEIGHTS).exists():  # unless the caller has asked for shards
                _add_checksum(folder / WEIGHTS)
            require_free_names(save_directory, [file.name for file in folder.iterdir()])
        if push:
            self.push_to_hub(repository, **{name: kwargs[name] for name in ("token", "private") if name in kwargs})

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        announce_upload(self.config)
        return super().push_to_hub(*args, **kwargs)
