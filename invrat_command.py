"""Where the `invrat` command starts. While this module is loaded, `invrat_hf` puts off its slow imports."""

import gc
from collections.abc import Sequence

from invrat_hf import cli

NEW_OBJECTS_PER_SWEEP = 100_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. At Python's defaults, sweeping the libraries' objects takes a third of a short one's time."""
    gc.set_threshold(NEW_OBJECTS_PER_SWEEP)
    try:
        return cli.main(arguments)
    finally:
        gc.freeze()  # or they are all swept once more at exit
