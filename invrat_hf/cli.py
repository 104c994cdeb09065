"""The `invrat` command."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence

import datasets
import transformers

from . import __version__
from .commands import audit, build, demo, evaluate, explain, export, inspect, train
from .commands.writing import printable
from .errors import InvRatError

COMMANDS = {
    "inspect": inspect,
    "audit": audit,
    "train": train,
    "explain": explain,
    "evaluate": evaluate,
    "export": export,
    "build": build,
    "demo": demo,
}
USER_MISTAKE = 2


def _printable_lines(message: str) -> str:
    """A message may quote a user's file."""
    return "\n".join(map(printable, message.split("\n")))


class _PlainText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _printable_lines(super().format(record))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, as in `main(["train", "--train_file", ...])`, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="invrat",
        usage="invrat COMMAND [options]",
        description="Train classifiers that show the words they decided on and ignore shortcuts.",
        epilog="\n".join(f"  {name:10}{module.__doc__}" for name, module in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, help="see `invrat COMMAND --help`")
    parser.add_argument("--version", action="version", version=__version__)
    command = COMMANDS[parser.parse_args(arguments[:1]).command]

    logger, handler = logging.getLogger(__package__), logging.StreamHandler()
    handler.setFormatter(_PlainText())
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    try:
        command.main(arguments[1:])
    except InvRatError as error:
        print(f"invrat: error: {_printable_lines(str(error))}", file=sys.stderr)
        return USER_MISTAKE
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 0
