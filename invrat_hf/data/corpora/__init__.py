"""Corpora, as `datasets` builders over files that the user has. Nothing is shipped."""

from .aspects import Beer, Hotels
from .base import Corpus
from .images import CelebaSmile, PlantedDigits, SwitchingPanels
from .planted import PlantedShortcut, PlantedTable, PollutedImdb, Synthetic
from .reviews import Cebab, ComposedReviews, MovieRationales, MultiDomain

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
