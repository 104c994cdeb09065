"""Look after `output_dir`: one run at a time, none of the user's files replaced, and one message if it fails."""

import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InvRatError
from ..model.remote_code import flat_sources
from ..model.staging import STAGING, require_free_names
from ..reporting.hub import CARD, UPLOADED
from .checkpoints import STATE, last_whole_checkpoint, require_own_checkpoints
from .origin import ORIGIN

LOCK = ".invrat.lock"
# How safetensors, tokenizers and torch.save word a failed write. None of them raises an OSError.
_FAILED_WRITE = re.compile(r"os error \d+|PytorchStreamWriter|unexpected pos|iostream error")


@contextmanager
def holding(folder: str | Path, is_main_process: bool) -> Iterator[None]:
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
