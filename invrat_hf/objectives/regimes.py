"""Whose answers are learned, and whether the predictor is the user's own."""

from typing import NamedTuple


class Regime(NamedTuple):
    imitates: bool  # the labels are the classifier's answers: post-hoc, as against in-situ
    freezes: bool  # the classifier is the predictor

    @property
    def needs_classifier(self) -> bool:
        return self.imitates or self.freezes


REGIMES = {
    "free": Regime(imitates=False, freezes=False),
    "fixed": Regime(imitates=False, freezes=True),
    "self": Regime(imitates=True, freezes=True),
    "surrogate": Regime(imitates=True, freezes=False),
}
