"""Write files so that a stop loses nothing, and no file of the user's is replaced or made more public."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InvRatError
from .configuration import InvRatConfig

STAGING = ".invrat-saving-"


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
            f"{folder} holds {', '.join(taken[:5])}{', ...' * (len(taken) > 5)}, which saving a model there would "
            "replace. Choose a folder of its own for the model."
        )
