"""The `invrat` command."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

from . import __version__
from .commands import audit, benchmark, build, demo, evaluate, explain, export, inspect, push, report, train
from .commands.running import run_command

COMMANDS = {
    "inspect": inspect,
    "audit": audit,
    "train": train,
    "explain": explain,
    "evaluate": evaluate,
    "report": report,
    "push": push,
    "export": export,
    "build": build,
    "benchmark": benchmark,
    "demo": demo,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, as in `main(["train", "--train_file", ...])`, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="invrat",
        usage="invrat COMMAND [options]",
        description="Train classifiers that show the words, columns or pixels they decided on and ignore shortcuts.",
        epilog="\n".join(f"  {name:11}{module.__doc__}" for name, module in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, help="see `invrat COMMAND --help`")
    parser.add_argument("--version", action="version", version=__version__)
    command = COMMANDS[parser.parse_args(arguments[:1]).command]
    return run_command(partial(command.main, arguments[1:]))
