"""One run at a time in a folder, and one message when it cannot be written or the run is stopped."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InvRatError
from .checkpoints import last_whole_checkpoint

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
