"""Save a model so that a kill loses nothing, and with the code that loads it where the package is not installed."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.utils import cached_file

from ..errors import InvRatError
from .configuration import FORMAT_VERSION
from .masking.imputers import stored_rows_notice
from .remote_code import AUTO_MAP, flat_sources

logger = logging.getLogger(__name__)

NEEDED_TO_ANSWER = ("generator.", "predictor.", "sampler.", "imputer.", "blinkers.", "beside.", "token_flags")
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")


@contextmanager
def staged(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """A place to write files, which replace those in `folder` only once all are whole."""
    with tempfile.TemporaryDirectory(prefix="_saving", dir=folder) as staging:
        yield Path(staging)
        mode = _usual_mode(Path(staging))
        for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == "config.json"):  # it marks a model
            if file.is_file():
                file.chmod(mode)  # safetensors makes its files private
            file.replace(Path(folder, file.name))


def _usual_mode(folder: Path) -> int:
    """What the umask gives a new file. Asking for the umask itself would change it for other threads."""
    (probe := folder / "_mode").touch()
    mode = probe.stat().st_mode & 0o777
    probe.unlink()
    return mode


class SavedModel(PreTrainedModel):
    """The part of the model that is saved, loaded and pushed."""

    tokenizer: Any
    results: dict[str, Any] | None = None  # of a model that `train()` returned: what `all_results.json` holds

    @classmethod
    def _load_whole(cls, name: Any, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        repair = "Copy or download it again, or use one of its checkpoint folders."
        try:
            model, info = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        except SafetensorError as error:
            raise InvRatError(f"The weights of {name} are damaged ({error}). {repair}") from error
        # Upstream would only warn, and answer from random weights.
        if missing := sorted(key for key in info["missing_keys"] if key.startswith(NEEDED_TO_ANSWER)):
            raise InvRatError(f"The weights of {name} are damaged: {missing[0]} is missing. {repair}")
        where = {option: kwargs[option] for option in HUB_OPTIONS if option in kwargs}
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
        if push:
            self.push_to_hub(repository, **{name: kwargs[name] for name in ("token", "private") if name in kwargs})

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        if notice := stored_rows_notice(self.config):
            logger.warning(notice)
        return super().push_to_hub(*args, **kwargs)
