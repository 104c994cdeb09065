"""Reading, checking, splitting and building datasets. Nothing here knows the model."""

from .polluted_imdb import PollutedImdb

__all__ = ["PollutedImdb"]
