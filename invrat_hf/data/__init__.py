"""Reading, checking, splitting and building datasets. Nothing here knows the model."""

from .corpora.aspects import Beer, Hotels
from .corpora.cebab import Cebab
from .corpora.celeba import CelebaSmile
from .corpora.digits import PlantedDigits, SwitchingPanels
from .corpora.planted import PlantedShortcut, PollutedImdb
from .corpora.reviews import MovieRationales, MultiDomain
from .corpora.synthetic import PlantedTable, Synthetic
from .environments import (
    environments_from_column,
    environments_from_ratings,
    environments_from_suspect,
    infer_environments,
    neutral_subset,
)
from .reading import read_rows
from .toys import toy_reviews

__all__ = [
    "Beer",
    "Cebab",
    "CelebaSmile",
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
