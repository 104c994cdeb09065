"""Save a model so that a kill loses nothing, and with the code that loads it where the package is not installed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files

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
