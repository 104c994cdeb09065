"""Reading, checking, splitting and building datasets. Nothing here knows the model."""

from importlib import import_module
from typing import Any

from .environments import environments_from_column, environments_from_ratings
from .planting import toy_reviews
from .reading import read_rows
from .suspects import environments_from_suspect, infer_environments, neutral_subset

__all__ = [
    "Beer",
    "Cebab",
    "CelebaSmile",
    "ComposedReviews",
    "Hotels",
    "MovieRationales",
    "MultiDomain",
    "PlantedDigits",
    "PlantedShortcut",
    "PlantedTable",
    "PollutedImdb",
    "SwitchingPanels",
    "Synthetic",
    "environments_from_column",
    "environments_from_ratings",
    "environments_from_suspect",
    "infer_environments",
    "neutral_subset",
    "read_rows",
    "toy_reviews",
]


def __getattr__(name: str) -> Any:
    """The corpora are imported when one is asked for, since only studies and `invrat build` use them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".corpora", __name__), name)
