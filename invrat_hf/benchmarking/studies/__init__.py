"""A study is a function that has a `Bench` measure its runs, and returns its tables and plots."""

from collections.abc import Callable, Sequence

from ..bench import Bench
from ..exhibits import Exhibit
from . import aspects, chunks, lex, planted, rivals

Study = Callable[[Bench], Sequence[Exhibit]]
STUDIES: dict[str, Study] = {
    "imdb": planted.imdb,
    "shortcuts": planted.shortcuts,
    "differences": planted.differences,
    "transformers": planted.transformers,
    "environments": planted.environments,
    "rivals": rivals.rivals,
    "paper": rivals.paper,
    "hotels": aspects.hotels,
    "aspects": chunks.hotel_chunks,
    "composed": chunks.composed,
    "chunk_factors": chunks.chunk_factors,
    "beer": chunks.beer_chunks,
    "synthetic": lex.synthetic,
    "panels": lex.panels,
    "plants": lex.plants,
    "post_hoc": lex.post_hoc,
}
