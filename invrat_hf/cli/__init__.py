"""The `invrat` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from .help_pages import answer_from_page
from .running import run_command

# Each is a module with `main(arguments)`, which is imported only when it is run.
COMMANDS = {
    "inspect": "Show what is read from a file, and what in it would trouble training.",
    "audit": "Find the shortcuts in a labelled file, and test whether a model uses them.",
    "diagnose": "Say why a classifier does worse on new rows than on old ones, and try the repairs.",
    "train": "Train a model on a labelled file, and save it.",
    "explain": "Write each row's label and rationale beside its own columns, or highlight them.",
    "evaluate": "Score a saved model on a labelled file: the metrics as JSON, and a verdict in words.",
    "report": "Write one HTML page of a model's rationales and scores, or of two models' side by side.",
    "push": "Upload a saved model to the Hub, with its card and results, and say what it holds of your rows.",
    "export": "Write a saved model as an ONNX graph, and check it under onnxruntime.",
    "build": "Build a corpus from data that you have, as Parquet files with a dataset card.",
    "benchmark": "Run a named study, or go on with one, and write its results, tables and plots.",
    "demo": "Train RNP and InvRat on made-up reviews with a planted shortcut, and compare them.",
}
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
    if "torch" not in sys.modules and answer_from_page(name, arguments):  # or there is no time to be saved
        return None
    if name not in WITHOUT_MODELS:
        import_module("..api.registration", __name__)
    with import_module("..api.keywords", __name__).without_library_bars():
        status: int | None = import_module(f".{name}", __name__).main(arguments)
    return status
