"""Corpora, as `datasets` builders over files that the user has. Nothing is shipped."""

from .aspects import Beer, Hotels
from .base import Corpus
from .cebab import Cebab
from .celeba import CelebaSmile
from .composed import ComposedReviews
from .digits import PlantedDigits, SwitchingPanels
from .planted import PlantedShortcut, PollutedImdb
from .reviews import MovieRationales, MultiDomain
from .synthetic import PlantedTable, Synthetic

CORPORA: dict[str, type[Corpus]] = {
    "polluted_imdb": PollutedImdb,
    "planted": PlantedShortcut,
    "beer": Beer,
    "hotels": Hotels,
    "composed": ComposedReviews,
    "multi_domain": MultiDomain,
    "cebab": Cebab,
    "movie_rationales": MovieRationales,
    "synthetic": Synthetic,
    "planted_table": PlantedTable,
    "panels": SwitchingPanels,
    "planted_digits": PlantedDigits,
    "celeba": CelebaSmile,
}
