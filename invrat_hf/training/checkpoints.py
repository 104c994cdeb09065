"""Look after `output_dir`: one run at a time, none of the user's files replaced, and resuming only the same run."""

import hashlib
import json
import logging
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from datasets import Dataset
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from ..data.columns import ENV, INPUTS, LABEL, RECORD, SUSPECT, WEIGHT
from ..data.spans import RATIONALE
from ..data.spooling import values
from ..errors import InvRatError
from ..model.migration import FORMAT_VERSION
from ..model.saving import STAGING, WEIGHTS, check_weights, flat_sources, require_free_names, saved_format
from ..reporting.hub import CARD, UPLOADED
from .plan import Plan
from .rows import Rows

logger = logging.getLogger(__name__)


STATE = "trainer_state.json"  # the trainer writes it last
ORIGIN = "invrat_origin.json"
MAY_CHANGE = ("num_train_epochs", "max_steps")
OF_THE_MODEL = ("banned_terms", "encoder_digest", "patch_size", "fill_value", "shared_trunk", "dropout", "sample_masks")
OF_THE_RUN = ("gradient_accumulation_steps", "weight_classes", "balance_labels", "data_seed", "validation_share")
PARTS = dict.fromkeys(INPUTS, "inputs") | {
    RECORD: "columns",
    LABEL: "labels",
    ENV: "environments",
    SUSPECT: "suspect",
    RATIONALE: "marks",
    WEIGHT: "weights",
}
SHOWN = 4  # of the settings that differ
LOCK = ".invrat.lock"
# How safetensors, tokenizers and torch.save word a failed write. None of them raises an OSError.
_FAILED_WRITE = re.compile(r"os error \d+|PytorchStreamWriter|unexpected pos|iostream error")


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
    """Find the checkpoint, given it or a folder of them."""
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


def origin_of(rows: Rows, plan: Plan) -> dict[str, Any]:
    """Record a run's settings and digests of its rows, never their contents. Of a stream, it knows the first pool."""
    settings = {name: value for name, value in plan.run_settings.items() if name not in MAY_CHANGE}
    settings |= {name: getattr(plan.config, name) for name in OF_THE_MODEL if plan.has_effect(name)}
    settings |= {name: getattr(plan.args, name) for name in OF_THE_RUN if plan.has_effect(name)}
    return {"rows": {} if rows.train is None else _digests(rows.train), "settings": settings}


def require_this_format(checkpoint: str) -> None:
    """Refuse to resume an earlier release's run, whose players, vocabulary and scales were others."""
    if saved_format(checkpoint) != FORMAT_VERSION:
        raise InvRatError(
            f"{checkpoint} is of an earlier release, so it cannot be resumed. It still loads and answers. To finish "
            "training, start again in another `output_dir`."
        )


def require_same_origin(checkpoint: str, origin: dict[str, Any]) -> None:
    try:
        saved = json.loads(Path(checkpoint, ORIGIN).read_bytes())
    except (OSError, ValueError):
        logger.warning(f"{checkpoint} does not know its data. If the rows or the settings have changed, stop this run.")
        return
    now, then = origin["settings"], saved["settings"]
    differences = [f"`{name}` was {then.get(name)} and is {now.get(name)}" for name in _differing(now, then)]
    if not differences and (parts := _differing(origin["rows"], saved["rows"])):
        counts = f"there were {saved['rows'].get('count')} training rows, and now {origin['rows'].get('count')}"
        differences = [counts if "count" in parts else f"the training rows' {', '.join(parts)} differ"]
    if differences:
        raise InvRatError(
            f"{checkpoint} is of another run: {'; '.join(differences[:SHOWN])}. Resume with the same data and "
            "settings, or start again in another `output_dir`."
        )


def _differing(now: dict[str, Any], then: dict[str, Any]) -> list[str]:
    return [name for name in now | then if now.get(name) != then.get(name)]


def _digests(rows: Dataset) -> dict[str, Any]:
    found: dict[str, Any] = {"count": len(rows)}
    for column in PARTS.keys() & set(rows.column_names):
        digest = hashlib.sha256()
        for cell in values(rows, column):
            digest.update(ascii(_wherever_it_is(cell)).encode())
        found[PARTS[column]] = digest.hexdigest()[:32]
    return dict(sorted(found.items()))


def _wherever_it_is(cell: Any) -> Any:
    """An image is known by its contents, so that its folder may be moved."""
    if isinstance(cell, dict) and set(cell) == {"bytes", "path"}:
        return hashlib.sha256(cell["bytes"] or Path(cell["path"]).read_bytes()).digest()
    return cell


@contextmanager
def lock_output_dir(folder: str | Path, is_main_process: bool) -> Iterator[None]:
    """Around a run. One run may take it several times over."""
    if not is_main_process:
        yield
        return
    lock = FileLock(Path(folder, LOCK).resolve(), blocking=False, is_singleton=True)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InvRatError(f"Another run is using {folder}. Wait for it, or choose another `output_dir`.") from error
    except OSError as error:
        raise InvRatError(f"Cannot write to {folder}: {error.strerror}. Choose another `output_dir`.") from error
    try:
        require_own_checkpoints(folder)
        for left in Path(folder).glob(f"{STAGING}*"):  # by a run that was killed outright
            shutil.rmtree(left, ignore_errors=True)
        yield
    except KeyboardInterrupt as stop:
        if lock.lock_counter == 1:
            stop.add_note(_how_to_go_on(folder))
        raise
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()


def require_room(folder: str | Path) -> None:
    """Refuse now a folder in which the finished model, or its card, could not be saved."""
    require_free_names(folder, ["config.json", CARD, STATE, ORIGIN, *UPLOADED, *flat_sources()])
    require_own_card(folder)


def signed(card: str) -> str:
    """Add a checksum, by which a card that nobody has edited is known."""
    return f"{card}<!-- {zlib.crc32(card.encode()):08x} -->\n"


def require_own_card(folder: str | Path) -> None:
    if (path := Path(folder, CARD)).exists():
        text = path.read_text(encoding="utf-8", errors="replace")
        if text != signed(text.rpartition("<!--")[0]):
            raise InvRatError(f"A new card would replace {path}, which may hold your own words. Move or delete it.")


@contextmanager
def writing_to(folder: str | Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, InvRatError) or not (isinstance(error, OSError) or _FAILED_WRITE.search(str(error))):
            raise
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InvRatError(
            f"Could not save to {folder} ({reason}). If the disk is full, make room. {_how_to_go_on(folder)}"
        ) from error


def _how_to_go_on(folder: str | Path) -> str:
    if (checkpoint := last_whole_checkpoint(folder, quiet=True)) is None:
        return "No checkpoint was finished, so start again."
    return f"{checkpoint} is whole: to go on, run the same with `resume_from_checkpoint={str(folder)!r}`."
