"""Run a command with its log on standard error, and turn a user's mistake into one message."""

import logging
import os
import sys
from collections.abc import Callable

import datasets
import transformers

from ..errors import InvRatError
from ..reporting.highlights import printable

USER_MISTAKE = 2


def _printable_lines(message: str) -> str:
    """A message may quote a user's file."""
    return "\n".join(map(printable, message.split("\n")))


class _PlainText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _printable_lines(super().format(record))


def run_command(command: Callable[[], None]) -> int:
    """The exit status."""
    logger, handler = logging.getLogger(__name__.partition(".")[0]), logging.StreamHandler()
    handler.setFormatter(_PlainText())
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    try:
        command()
    except InvRatError as error:
        print(f"invrat: error: {_printable_lines(str(error))}", file=sys.stderr)
        return USER_MISTAKE
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 0
