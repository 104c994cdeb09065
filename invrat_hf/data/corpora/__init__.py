"""Corpora, as `datasets` builders over files that the user has. Nothing is shipped."""

from .aspects import Beer, Hotels
from .base import Corpus
from .cebab import Cebab
from .planted import PlantedShortcut, PollutedImdb
from .reviews import MovieRationales, MultiDomain

CORPORA: dict[str, type[Corpus]] = {
    "polluted_imdb": PollutedImdb,
    "planted": PlantedShortcut,
    "beer": Beer,
    "hotels": Hotels,
    "multi_domain": MultiDomain,
    "cebab": Cebab,
    "movie_rationales": MovieRationales,
}
