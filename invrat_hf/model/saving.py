"""Save a model so that a kill loses nothing, with the code that loads it where the package is not installed.

Transformers follows imports between sibling files only. So `inputs/text.py` is saved as `inputs_text.py`, with its
relative imports rewritten.
"""

import json
import logging
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.utils import cached_file

from ..errors import InvRatError, some_of
from .adapters import adapted_layers, adapter_state, merged_state, unmerged_state
from .configuration import InvRatConfig
from .inputs.privacy import RULE
from .masking.imputers import stored_rows_notice
from .migration import FORMAT_VERSION, RENAMED_WEIGHTS

logger = logging.getLogger(__name__)


STAGING = ".invrat-saving-"
AUTO_MAP = {
    "AutoConfig": "configuration.InvRatConfig",
    "AutoModel": "modeling.InvRatModel",
    "AutoModelForSequenceClassification": "modeling.InvRatModel",
}
_HERE = Path(__file__).parent
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]+) import", re.MULTILINE)
NEEDED_TO_ANSWER = ("generator.", "predictor.", "sampler.", "imputer.", "unit_filter.", "table_head.", "token_flags")
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
WEIGHTS = "model.safetensors"
CHECKSUM = "crc32"


@contextmanager
def staged(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a place to write files, which replace those in `folder` only once all are whole."""
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as staging:
        yield Path(staging)
        mode = _usual_mode(Path(staging))
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == "config.json"):  # it marks a model
            if (old := Path(folder, file.name)).exists():
                _copy_access(old, file)
            elif file.is_file():
                file.chmod(mode)  # safetensors makes its files private
            file.replace(old)


def _copy_access(old: Path, new: Path) -> None:
    for owner in ({"group": old.stat().st_gid}, {"user": old.stat().st_uid}):
        with suppress(OSError, AttributeError):  # only root may give a file away, and Windows has no such call
            shutil.chown(new, **owner)
    shutil.copymode(old, new)


def _usual_mode(folder: Path) -> int:
    """Return what the umask gives a new file. Asking for the umask itself would change it for other threads."""
    (probe := folder / "_mode").touch()
    mode = probe.stat().st_mode & 0o777
    probe.unlink()
    return mode


def saved_format(folder: str | os.PathLike[str]) -> int | None:
    """Return the format of the `InvRatModel` in a folder, or None if it holds none."""
    with suppress(OSError, ValueError, AttributeError):
        config = json.loads(Path(folder, "config.json").read_bytes())
        if config.get("model_type") == InvRatConfig.model_type:
            return int(config.get("format_version", 1))
    return None


def require_free_names(folder: str | os.PathLike[str], names: Iterable[str]) -> None:
    """Refuse to save a model over files that do not belong to an earlier one."""
    if saved_format(folder) is None and (taken := sorted(n for n in names if os.path.lexists(Path(folder, n)))):
        raise InvRatError(
            f"{folder} holds {some_of(taken)}, which saving a model there would "
            "replace. Choose a folder of its own for the model."
        )


def flat_sources() -> dict[str, bytes]:
    """The model, the pipeline and all that they import, by file name."""
    sources: dict[str, bytes] = {}
    # A model that was itself loaded as remote code has its pipeline only if that was loaded too.
    waiting = [path for name in ("modeling.py", "pipeline.py") if (path := _HERE / name).exists()]

    def flatten_import(found: re.Match[str]) -> str:
        waiting.append(path.parents[len(found[1]) - 1].joinpath(*found[2].split(".")).with_suffix(".py"))
        return f"from .{_flat_name(waiting[-1]).removesuffix('.py')} import"

    while waiting:
        if _flat_name(path := waiting.pop()) not in sources:
            sources[_flat_name(path)] = _RELATIVE_IMPORT.sub(flatten_import, path.read_text(encoding="utf-8")).encode()
    return sources


def _flat_name(path: Path) -> str:
    return "_".join(path.relative_to(_HERE).parts) if path.is_relative_to(_HERE) else path.name


def what_it_holds(config: Any) -> list[str]:
    """Return a sentence for each kind of thing that whoever has the model can read in it."""
    kinds = []
    if config.inputs.has_tokens:
        kinds.append("words and pairs of words")
    if config.inputs.has_features or config.table_config is not None:
        kinds.append("categories and ranges of numbers")
    lines = [
        "It names its classes, its columns and the settings that it was given"
        + (", and its banned terms." if config.banned_terms else ".")
    ]
    if config.stores_rare_values:
        lines.append(
            "It was started before format 3, so it may list a word or a cell of one single training row, and name its "
            "environments. Train it again to be rid of those."
        )
    elif kinds:
        lines.append(f"It can list the {', and the '.join(kinds)} that are in {RULE}, and no rarer ones.")
    if notice := stored_rows_notice(config):
        lines.append(notice)
    return [*lines, "Its weights were learned from the rows, and like any model's can give away something of them."]


def announce_upload(config: Any) -> None:
    level = logging.WARNING if config.stores_rare_values or stored_rows_notice(config) else logging.INFO
    logger.log(level, " ".join(["Whoever gets the model learns this much of your rows.", *what_it_holds(config)]))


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
            options = {"output_loading_info": True, "key_mapping": RENAMED_WEIGHTS} | kwargs
            model, info = super().from_pretrained(name, *args, **options)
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
        """Do nothing: saving always writes the code, flattened. Upstream's own copying cannot follow its imports."""

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the model, its tokenizer, and the code that `trust_remote_code=True` runs without the package."""
        self.config.auto_map, self.config.format_version = dict(AUTO_MAP), FORMAT_VERSION
        self.config.__dict__.pop("custom_pipelines", None)  # a pushed model's; see reporting/hub.py
        push, repository = kwargs.pop("push_to_hub", False), kwargs.pop("repo_id", Path(save_directory).name)
        if not (args[0] if args else kwargs.get("is_main_process", True)):
            return
        if adapted_layers(self):
            kwargs["state_dict"] = merged_state(self) | adapter_state(self)
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        with staged(save_directory) as folder:
            if self.tokenizer is not None:
                self.tokenizer.save_pretrained(folder)
            for name, source in flat_sources().items():
                (folder / name).write_bytes(source)
            super().save_pretrained(folder, *args, **kwargs | {"save_original_format": False})  # with no old names
            if (folder / WEIGHTS).exists():  # unless the caller has asked for shards
                _add_checksum(folder / WEIGHTS)
            require_free_names(save_directory, [file.name for file in folder.iterdir()])
        if push:
            self.push_to_hub(repository, **{name: kwargs[name] for name in ("token", "private") if name in kwargs})

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        """Load weights as `Trainer` does from a checkpoint, in which any adapters are merged."""
        state = unmerged_state(self, state_dict) if adapted_layers(self) else state_dict
        return super().load_state_dict(state, *args, **kwargs)

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        announce_upload(self.config)
        return super().push_to_hub(*args, **kwargs)
