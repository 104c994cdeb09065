"""Find the words or columns that weigh most for each of a model's answers."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

WORDS = 8  # that are listed for a label
CLEARLY = 2.0  # standard errors, by which a word must weigh more for one label than for the others
ROUNDING = 1e-9  # a smaller lead is none


class Part(NamedTuple):
    """One occurrence of a word or a column in a rationale."""

    name: str
    weight: float  # for the row's answer
    place: list[int]  # as the page marks it


class Said(NamedTuple):
    """One answer. A row has any number where it may have several labels."""

    row: int
    label: str
    parts: Sequence[Part]


def weighty_words(answers: Sequence[Said], rival: Sequence[Said] | None, drops_filler: bool) -> list[dict[str, Any]]:
    """List the weightiest words of every label that was given.

    Args:
        answers: A model's answers to all rows.
        rival: Another model's, whose rationales are searched for the same words.
        drops_filler: Leave out what weighs alike for all labels. Words whose lead could be chance then come last,
            and their `isClear` is false.
    """
    names = sorted({part.name for answer in answers for part in answer.parts})
    if not names:
        return []
    weights, labels = _weights(answers, names), np.array([answer.label for answer in answers])
    squares = weights.power(2)
    of_rival = None if rival is None else {(answer.row, part.name) for answer in rival for part in answer.parts}
    groups = []
    for label in sorted({answer.label for answer in answers}):
        is_inside = labels == label
        # A word's lead is its mean weight in the answers with this label, less that in the others.
        contrast = is_inside / is_inside.sum()
        if drops_filler:
            contrast -= ~is_inside / max((~is_inside).sum(), 1)
        leads = contrast @ weights
        is_clear = leads > (CLEARLY * np.sqrt(contrast**2 @ squares) if drops_filler else 0)
        candidates = np.flatnonzero((leads > ROUNDING) & (is_inside @ weights > 0))
        best = candidates[np.lexsort((-leads[candidates], ~is_clear[candidates]))[:WORDS]]
        words = _listed([names[at] for at in best], list(compress(answers, is_inside)), of_rival)
        for word, at in zip(words, best, strict=True):
            word["isClear"] = bool(is_clear[at])
        groups.append({"label": label, "words": words})
    return groups


def _weights(answers: Sequence[Said], names: Sequence[str]) -> sparse.csr_array:
    """Sum each word's weight in each answer: (answers, names)."""
    columns = {name: column for column, name in enumerate(names)}
    parts = [(row, columns[part.name], part.weight) for row, answer in enumerate(answers) for part in answer.parts]
    rows, places, weights = zip(*parts, strict=True)
    return sparse.csr_array((weights, (rows, places)), shape=(len(answers), len(names)))


def _listed(names: list[str], answers: list[Said], of_rival: set[tuple[int, str]] | None) -> list[dict[str, Any]]:
    """Give each word its places in each row, and count those rows in which the rival keeps it too."""
    places: dict[str, defaultdict[int, list[list[int]]]] = {name: defaultdict(list) for name in names}
    for answer in answers:
        for part in answer.parts:
            if part.name in places:
                places[part.name][answer.row].append(part.place)
    return [
        {"word": name, "rows": rows, "also": None if of_rival is None else sum((row, name) in of_rival for row in rows)}
        for name, rows in places.items()
    ]
