"""The words or columns that carry most weight for each class, with the rows in which they do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

CLASSES, WORDS = 8, 8
CLEARLY = 2.0  # standard errors, by which a word must weigh more for one class than for the others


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


def weighty_words(answers: Sequence[Said], rival: Sequence[Said] | None, filters: bool) -> list[dict[str, Any]]:
    """With `filters`, what weighs alike for all classes is filler."""
    weights: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    for place, answer in enumerate(answers):
        for part in answer.parts:
            weights[part.name][place] += part.weight
    of_rival = None if rival is None else {(answer.row, part.name) for answer in rival for part in answer.parts}
    groups = []
    for label, _ in sorted(Counter(answer.label for answer in answers).most_common(CLASSES)):
        inside = np.array([answer.label == label for answer in answers])
        leads = {name: _lead(by_answer, inside, filters) for name, by_answer in weights.items()}
        names = sorted((name for name in leads if leads[name] > 0), key=lambda name: (-leads[name], name))[:WORDS]
        words = [_listed(name, [answers[at] for at in weights[name] if inside[at]], of_rival) for name in names]
        groups += [{"label": label, "words": words}] * bool(words)
    return groups


def _lead(by_row: dict[int, float], inside: np.ndarray, filters: bool) -> float:
    """Its mean weight in the rows with that answer, less that in the others; or 0 if that could be chance."""
    is_inside, weights, count = inside[list(by_row)], np.array(list(by_row.values())), int(inside.sum())
    terms = weights * np.where(is_inside, 1 / count, -filters / max(len(inside) - count, 1))
    is_clear = weights[is_inside].sum() > 0 and (not filters or terms.sum() > CLEARLY * np.sqrt((terms**2).sum()))
    return float(terms.sum()) * bool(is_clear)


def _listed(name: str, answers: list[Said], of_rival: set[tuple[int, str]] | None) -> dict[str, Any]:
    places = {answer.row: [part.place for part in answer.parts if part.name == name] for answer in answers}
    also = None if of_rival is None else sum((row, name) in of_rival for row in places)
    return {"word": name, "rows": places, "also": also}
