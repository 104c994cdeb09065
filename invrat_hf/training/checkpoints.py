"""Find the checkpoint to resume from, when the last one may have been cut short."""

import json
import logging
import re
import zipfile
from pathlib import Path

from safetensors import SafetensorError

from ..errors import InvRatError
from ..model.saving import WEIGHTS, check_weights
from ..model.staging import STAGING, saved_format

logger = logging.getLogger(__name__)

STATE = "trainer_state.json"  # the trainer writes it last


def checkpoints_in(folder: str | Path) -> list[Path]:
    """Return them, the latest first."""
    found = [path for path in Path(folder).glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(found, key=lambda path: -int(path.name.partition("-")[2]))


def require_own_checkpoints(folder: str | Path) -> None:
    """Refuse a folder with another program's checkpoints, which `Trainer` would replace or delete as it rotates."""
    for path in Path(folder).glob("checkpoint-[0-9]*"):
        if saved_format(path) is None and path.is_dir() and set(path.iterdir()) - set(path.glob(f"{STAGING}*")):
            raise InvRatError(
                f"{path} is no checkpoint of ours, and training could delete it. Use another `output_dir`."
            )


def last_whole_checkpoint(folder: str | Path, quiet: bool = False) -> str | None:
    for path in checkpoints_in(folder):
        if not (damaged := _damaged_file(path)):
            return str(path)
        if not quiet:
            logger.warning(f"Passing over {path}, whose {damaged} is missing or damaged.")
    return None


def checkpoint_in(folder: str | Path) -> str:
    """Of a checkpoint, or of a folder of them."""
    if latest := last_whole_checkpoint(folder):
        return latest
    if not (Path(folder).name.startswith("checkpoint-") or Path(folder, "optimizer.pt").exists()):
        raise InvRatError(
            f"There is no checkpoint in {folder} that is whole. Give `resume_from_checkpoint` an earlier "
            "`output_dir`, or start again in a new one."
        )
    if damaged := _damaged_file(Path(folder)):
        raise InvRatError(f"{Path(folder, damaged)} is missing or damaged. Resume from an earlier checkpoint.")
    return str(folder)


def _damaged_file(checkpoint: Path) -> str | None:
    try:
        json.loads((checkpoint / STATE).read_bytes())
    except (OSError, ValueError):
        return STATE
    try:
        check_weights(checkpoint / WEIGHTS)
    except (OSError, SafetensorError):
        return WEIGHTS
    return next((file.name for file in checkpoint.glob("*.pt*") if not zipfile.is_zipfile(file)), None)
