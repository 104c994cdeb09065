"""Run a command with its log on standard error, and turn a user's mistake into one message."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from ..errors import InvRatError
from ..reporting.flags import as_flags
from ..reporting.terminal import printable

USER_MISTAKE, SIGNALLED = 2, 128  # a shell adds the signal's number to the second


def _for_the_shell(message: str) -> str:
    """A message names keywords, and may quote a user's file."""
    return "\n".join(map(printable, as_flags(message).split("\n")))


class _PlainText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _for_the_shell(super().format(record))


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """Let a command that is terminated, or whose terminal closes, clean up as it does after Ctrl-C."""

    def interrupt(number: int, _: Any) -> NoReturn:
        raise KeyboardInterrupt(number)

    with ExitStack() as undo:
        for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
            if signal.getsignal(number) == signal.SIG_DFL and threading.current_thread() is threading.main_thread():
                undo.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


def run_command(command: Callable[[], int | None]) -> int:
    """The exit status."""
    logger, handler = logging.getLogger(__name__.partition(".")[0]), logging.StreamHandler()
    handler.setFormatter(_PlainText())
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a character
    try:
        with _signals_as_interrupts():
            return command() or 0
    except InvRatError as error:
        print(f"invrat: error: {_for_the_shell(str(error))}", file=sys.stderr)
        return USER_MISTAKE
    except KeyboardInterrupt as stop:
        print(_for_the_shell(" ".join(["\ninvrat: stopped.", *getattr(stop, "__notes__", ())])), file=sys.stderr)
        return SIGNALLED + (stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 0
