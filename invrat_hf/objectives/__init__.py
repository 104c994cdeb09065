"""One class per training method. Subclassing `Objective` with a `name` makes it available as `objective`."""

from . import full_text, lex, selective  # noqa: F401  # defining an objective registers it
from .base import OBJECTIVES as OBJECTIVES
from .base import Objective
from .rounds import Losses, Round

__all__ = ["Losses", "Objective", "Round"]
