"""The `invrat` command. Its log goes to standard error, and a user's mistake becomes one message."""

import argparse
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from .. import __version__
from ..errors import InvRatError
from ..reporting.terminal import as_flags, printable
from . import commands
from .parsing import COMMANDS, parse

USER_MISTAKE = 2
SIGNALLED = 128  # a shell adds the signal's number to it
WITHOUT_MODELS = ("inspect", "build")


def _for_the_shell(message: str) -> str:
    """Respell a message's keywords as flags, and defuse whatever it quotes of a user's file."""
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
    """Run a command with its log on standard error, and return its exit status."""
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


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, as in `main(["train", "--train_file", ...])`, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="invrat",
        usage="invrat COMMAND [options]",
        description="Train classifiers that show the words, columns or pixels they decided on and ignore shortcuts.",
        epilog="\n".join(f"  {name:11}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, help="see `invrat COMMAND --help`")
    parser.add_argument("--version", action="version", version=__version__)
    name = parser.parse_args(arguments[:1]).command
    return run_command(lambda: _run(name, arguments[1:]))


def _run(name: str, arguments: list[str]) -> int | None:
    if hasattr(commands, name):
        command = partial(getattr(commands, name), **parse(name, arguments))
    else:  # its flags depend on what it builds
        command = partial(import_module(f".{name}", __name__).main, arguments)
    if name not in WITHOUT_MODELS:
        import_module("..api.registration", __name__)
    with import_module("..api.keywords", __name__).without_library_bars():
        return command()
