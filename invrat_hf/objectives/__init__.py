"""One class per training method. Subclassing `Objective` with a `name` makes it available as `--objective`."""

from .base import OBJECTIVES, Losses, Objective, Round
from .invrat import InvRat
from .rnp import RNP
from .three_player import ThreePlayer

__all__ = ["OBJECTIVES", "RNP", "InvRat", "Losses", "Objective", "Round", "ThreePlayer"]
