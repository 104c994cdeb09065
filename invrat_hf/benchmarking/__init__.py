"""The studies of the papers. Each has a `Bench` measure its runs, and returns its tables and plots."""

from collections.abc import Callable, Sequence

from . import aspects, lex, planted
from .bench import Bench
from .exhibits import Exhibit

Study = Callable[[Bench], Sequence[Exhibit]]
STUDIES: dict[str, Study] = {
    "imdb": planted.imdb,
    "shortcuts": planted.shortcuts,
    "differences": planted.differences,
    "transformers": planted.transformers,
    "environments": planted.environments,
    "rivals": planted.rivals,
    "paper": planted.paper,
    "hotels": aspects.hotels,
    "aspects": aspects.hotel_chunks,
    "composed": aspects.composed,
    "chunk_factors": aspects.chunk_factors,
    "beer": aspects.beer_chunks,
    "synthetic": lex.synthetic,
    "panels": lex.panels,
    "plants": lex.plants,
    "post_hoc": lex.post_hoc,
}
