"""Ways to give rows their environments. Each takes a dataset, and returns one with an environment column."""

from .binning import environments_from_column
from .inferred import infer_environments
from .ratings import environments_from_ratings
from .suspects import environments_from_suspect, neutral_subset

__all__ = [
    "environments_from_column",
    "environments_from_ratings",
    "environments_from_suspect",
    "infer_environments",
    "neutral_subset",
]
