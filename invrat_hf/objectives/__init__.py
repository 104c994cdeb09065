"""One class per training method. Subclassing `Objective` with a `name` makes it available as `objective`."""

from .base import OBJECTIVES as OBJECTIVES
from .base import Objective
from .rounds import Losses, Round

__all__ = ["Losses", "Objective", "Round"]
