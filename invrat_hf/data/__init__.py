"""Reading, checking, splitting and building datasets. Nothing here knows the model."""

from .polluted_imdb import PollutedImdb
from .reading import read_rows

__all__ = ["PollutedImdb", "read_rows"]
