"""Where the `invrat` command starts. While this module is loaded, `invrat_hf` puts off its slow imports."""

from invrat_hf.cli import main

__all__ = ["main"]
