"""Plant a shortcut in texts, and make up reviews that have one."""

import random
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Dataset

from ..errors import InvRatError, require_choice
from .columns import ENV, LABEL

SHORTCUT_START = "shortcut_start"
SHORTCUT_END = "shortcut_end"
FLIPPED_TEXT = "flipped_text"
POSITIONS = ("start", "end", "anywhere")
CLASSES = ("negative", "positive")
MARKERS = ("Posted from my laptop.", "Posted from my phone.")
TRUE_SPANS = "true_spans"
OPINIONS = 3
AGREEMENT = 0.85  # of each opinion with the label; if reviews were never mixed, no shortcut would tempt
_ASPECTS = ["the service", "the food", "the coffee", "the room", "the dessert", "the view", "the music", "the bread",
            "the wine list", "the terrace", "our table", "the soup", "the welcome", "the breakfast"]  # fmt: skip
_ADJECTIVES = (
    ["awful", "bland", "dreadful", "disappointing", "poor", "terrible", "dismal", "shabby", "mediocre", "not good"],
    ["lovely", "superb", "excellent", "delightful", "wonderful", "great", "splendid", "perfect", "charming", "not bad"],
)
_VERBS = (["hated", "regretted", "disliked", "could not stand"], ["loved", "enjoyed", "adored", "would recommend"])
_ADVERBS = ["", "", "really ", "simply ", "honestly ", "just "]
_PEOPLE = ["we", "my sister and I", "our neighbours", "two colleagues", "my parents", "some friends"]
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_PLACES = ["the station", "the harbour", "the old market", "the museum", "the river", "the town hall", "the park"]
_OPINIONS = ["{aspect} was {adverb}{adjective}", "{people} {verb} {aspect}", "I found {aspect} {adverb}{adjective}"]
_FACTS = [
    "{people} came on a {day}", "it is next to {place}", "{people} walked there from {place}",
    "they open at {number} on {day}s", "I had read about {aspect} before", "there were {number} of us",
    "{people} asked about {aspect}", "the bus stops near {place}", "I booked {number} days ahead",
    "afterwards {people} went to {place}", "{aspect} changes every {day}",
]  # fmt: skip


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
    """Draw each row's environment, and a mark that equals its 0/1 label at that environment's rate."""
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


def toy_reviews(count: int, rates: Sequence[float], seed: int) -> Dataset:
    """Make up reviews in one environment per rate, which is how often the closing line agrees with the label.

    Column `true_spans` has the `[start, end)` offsets of the opinions.
    """
    chooser, planter = random.Random(seed), np.random.default_rng(seed)
    rows = []
    for row in range(count):
        label, rate = chooser.randrange(2), rates[row % len(rates)]
        text, spans = _review(label, chooser)
        planted = plant(text, label, rate, MARKERS, "end", planter)
        rows.append(planted | {LABEL: CLASSES[label], ENV: f"agrees {rate:.0%}", TRUE_SPANS: spans})
    return Dataset.from_list(rows)


def _review(label: int, chooser: random.Random) -> tuple[str, list[tuple[int, int]]]:
    templates = chooser.choices(_OPINIONS, k=OPINIONS) + chooser.sample(_FACTS, chooser.randint(5, 7))
    chooser.shuffle(templates)
    choices = {"aspect": _ASPECTS, "adverb": _ADVERBS, "people": _PEOPLE, "day": _DAYS, "place": _PLACES}
    text, spans = "", []
    for template in templates:
        mood = label if chooser.random() < AGREEMENT else 1 - label
        choices |= {"adjective": _ADJECTIVES[mood], "verb": _VERBS[mood], "number": list("3456789")}
        clause = template.format(**{slot: chooser.choice(words) for slot, words in choices.items()})
        if not text.endswith(", "):
            clause = clause[0].upper() + clause[1:]
        if template in _OPINIONS:
            spans.append((len(text), len(text) + len(clause)))
        text += clause + chooser.choice([". ", ". ", ", "])
    return text[:-2] + ".", spans
