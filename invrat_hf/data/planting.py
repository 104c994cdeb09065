"""Plant a shortcut, and record what the shortcut metrics need."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InvRatError, require_choice

SHORTCUT_START, SHORTCUT_END, FLIPPED_TEXT = "shortcut_start", "shortcut_end", "flipped_text"
POSITIONS = ("start", "end", "anywhere")


def check_shortcut(markers: Sequence[str], classes: Sequence[str], position: str) -> None:
    require_choice("position", position, POSITIONS)
    if not len(markers) == len(set(markers)) == len(classes) or not all(marker.strip() for marker in markers):
        raise InvRatError(f"Give `markers` a different one for each of the classes {list(classes)}, not {markers!r}.")


def check_rates(rates: Sequence[float]) -> Sequence[float]:
    if not (rates and all(0 <= rate <= 1 for rate in rates)):
        raise InvRatError(f"A rate is how often the marker agrees with the label, from 0 to 1; got {list(rates)}.")
    return rates


def agreeing_marks(
    labels: np.ndarray, rates: Sequence[float], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For labels of 0 and 1: each row's environment, and a mark that equals its label at that environment's rate."""
    environments = random.permutation(len(labels)) % len(rates)
    return environments, np.where(random.random(len(labels)) < np.array(rates)[environments], labels, 1 - labels)


def plant(
    text: str, label: int, rate: float, markers: Sequence[str], position: str, random: np.random.Generator
) -> dict[str, Any]:
    """Insert `markers[label]` with probability `rate`, and otherwise another class's marker."""
    draw, others = random.random(), len(markers) - 1
    shown = label if draw < rate else (label + 1 + int((draw - rate) / (1 - rate) * others)) % len(markers)
    if position == "end":
        before, after = f"{text} ", ""
    else:
        word_starts = [word.start() for word in re.finditer(r"\S+", text)] or [0]
        cut = 0 if position == "start" else int(random.choice(word_starts))
        before, after = text[:cut], f" {text[cut:]}"
    return {
        "text": before + markers[shown] + after,
        SHORTCUT_START: len(before),
        SHORTCUT_END: len(before) + len(markers[shown]),
        FLIPPED_TEXT: before + markers[(shown + 1) % len(markers)] + after,
    }
