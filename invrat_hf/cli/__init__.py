"""The `invrat` command."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from .. import __version__
from . import commands
from .parsing import COMMANDS, parse
from .running import run_command

WITHOUT_MODELS = ("inspect", "build")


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
