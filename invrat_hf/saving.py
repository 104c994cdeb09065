"""Save a model so that a kill loses nothing, and with the code that loads it where the package is not installed."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import PreTrainedModel
from transformers.dynamic_module_utils import get_relative_import_files

from .errors import InvRatError
from .imputers import stored_rows_notice

logger = logging.getLogger(__name__)

NEEDED_TO_ANSWER = ("generator.", "predictor.", "sampler.", "imputer.", "blinkers.", "token_flags")
AUTO_MAP = {
    "AutoConfig": "configuration.InvRatConfig",
    "AutoModel": "modeling.InvRatModel",
    "AutoModelForSequenceClassification": "modeling.InvRatModel",
}


def code_files(module: str) -> list[Path]:
    """One of the flat files, and all that it imports."""
    start = Path(__file__).with_name(f"{module}.py")
    return sorted({start, *map(Path, get_relative_import_files(start))})


@contextmanager
def staged(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """A place to write files, which replace those in `folder` only once all are whole."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="_saving", dir=folder) as staging:
        yield Path(staging)
        for file in sorted(Path(staging).iterdir(), key=lambda own: own.name == "config.json"):  # it marks a model
            file.replace(Path(folder, file.name))


class SavedModel(PreTrainedModel):
    """The part of the model that is saved, loaded and pushed."""

    tokenizer: Any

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
        return model, info

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Also saves the tokenizer, and the code that `trust_remote_code=True` runs where the package is absent."""
        self.config.auto_map = dict(AUTO_MAP)
        self.config.__dict__.pop("custom_pipelines", None)  # a pushed model's; see hub.py
        push, repository = kwargs.pop("push_to_hub", False), kwargs.pop("repo_id", Path(save_directory).name)
        if not (args[0] if args else kwargs.get("is_main_process", True)):
            return
        with staged(save_directory) as folder:
            if self.tokenizer is not None:
                self.tokenizer.save_pretrained(folder)
            for file in code_files("modeling"):
                shutil.copyfile(file, folder / file.name)
            super().save_pretrained(folder, *args, **kwargs)
        if push:
            self.push_to_hub(repository, **{name: kwargs[name] for name in ("token", "private") if name in kwargs})

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        if notice := stored_rows_notice(self.config):
            logger.warning(notice)
        return super().push_to_hub(*args, **kwargs)
