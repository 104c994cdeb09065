"""Find the checkpoint to resume from, when the last one may have been cut short."""

import json
import logging
import re
import zipfile
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ..errors import InvRatError

logger = logging.getLogger(__name__)

STATE = "trainer_state.json"  # the trainer writes it last


def last_whole_checkpoint(folder: str | Path, quiet: bool = False) -> str | None:
    found = [path for path in Path(folder).glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    for path in sorted(found, key=lambda entry: -int(entry.name.partition("-")[2])):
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
        with safe_open(checkpoint / "model.safetensors", "pt"):
            pass
    except (OSError, SafetensorError):
        return "model.safetensors"
    return next((file.name for file in checkpoint.glob("*.pt*") if not zipfile.is_zipfile(file)), None)
