"""Test suspects on a model: edit them in real rows, and count the answers that change."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ..errors import InvRatError
from .edits import Wording, any_of, deleted, exchanged, inserted, swapped
from .evidence import CONTEXT

Answer = tuple[str, float]  # a label, and its probability
Answerer = Callable[[list[str]], list[Answer]]
Pair = tuple[str, str]  # a text, and the same after an edit

FEWEST_PAIRS, MOST_PAIRS, PAIRS_SHOWN = 5, 300, 3
FEW_HOLDERS = 20
SWAP_WEIGHT = 4  # terms that the user lists get this many times the pairs of one edit


@dataclass
class Trial:
    """One edit of one suspect. It has more pairs than a budget may allow."""

    edit: str
    pairs: Iterable[Pair]
    weight: int = 1


def trials_of(texts: Sequence[str], wordings: Sequence[Wording], opposites: Sequence[Wording] = ()) -> list[Trial]:
    """Of a finding's wordings. The `opposites` are of the same finding or the same place, and go with another label."""
    first, anywhere, random = wordings[0], any_of(wordings), np.random.default_rng(0)
    holds = anywhere.finder.search
    trials = [
        Trial("delete", ((text, deleted(text, anywhere)) for text in texts if holds(text))),
        Trial("insert", ((text, inserted(text, first, random)) for text in texts if not holds(text))),
    ]
    if opposites:
        pairs = ((text, swapped(text, first, opposites[0])) for text in texts if first.finder.search(text))
        trials.append(Trial("swap", pairs))
    return trials


def swap_trial(texts: Sequence[str], terms: Sequence[Wording]) -> Trial:
    """Each row that has terms, with others in their places. Where few have one, others are given one first."""
    anywhere, random = any_of(terms), np.random.default_rng(0)

    def pairs(rows: Sequence[str]) -> Iterator[Pair]:
        turns = random.integers(len(terms) - 1, size=len(rows))
        for step in range(len(terms) - 1):
            for text, turn in zip(rows, turns, strict=True):
                if (edited := exchanged(text, terms, 1 + (turn + step) % (len(terms) - 1))) != text:
                    yield text, edited

    holders = [text for text in texts if anywhere.finder.search(text)]
    others = (text for text in texts if not anywhere.finder.search(text))
    made = (inserted(text, terms[row % len(terms)], random) for row, text in enumerate(others))
    return Trial("swap", pairs(holders + list(islice(made, MOST_PAIRS * (len(holders) < FEW_HOLDERS)))), SWAP_WEIGHT)


def carry_out(
    suspects: Sequence[Sequence[Trial]], answerer: Answerer, max_calls: int
) -> tuple[list[dict[str, Any]], int]:
    """What each suspect's trials found, and how many texts the model was asked about."""
    weight = sum(trial.weight for trials in suspects for trial in trials)
    count = min(max_calls // (2 * max(weight, 1)), MOST_PAIRS)
    if count < FEWEST_PAIRS:
        raise InvRatError(
            f"These tests need `max_calls={2 * FEWEST_PAIRS * weight}` or more. Raise it, or lower `top`."
        )
    chosen = [{trial.edit: list(islice(trial.pairs, count * trial.weight)) for trial in trials} for trials in suspects]
    texts = {text for edits in chosen for pairs in edits.values() for pair in pairs for text in pair}
    ordered = sorted(texts, key=lambda text: (len(text), text))
    answers = dict(zip(ordered, answerer(ordered), strict=True))
    return [_outcome(edits, answers) for edits in chosen], len(ordered)


def _outcome(edits: dict[str, list[Pair]], answers: dict[str, Answer]) -> dict[str, Any]:
    """`changed` is the share for the edit that changes most."""
    turned = {
        edit: [pair for pair in pairs if answers[pair[0]][0] != answers[pair[1]][0]] for edit, pairs in edits.items()
    }
    tests = {edit: {"rows": len(pairs), "changed": len(turned[edit])} for edit, pairs in edits.items() if pairs}
    surest = sorted(
        ((edit, pair) for edit, pairs in turned.items() for pair in pairs),
        key=lambda found: -sum(answers[text][1] for text in found[1]),
    )
    return {
        "changed": max((test["changed"] / test["rows"] for test in tests.values()), default=0.0),
        "tests": tests,
        "pairs": [_shown(edit, pair, answers) for edit, pair in surest[:PAIRS_SHOWN]],
    }


def _shown(edit: str, pair: Pair, answers: dict[str, Answer]) -> dict[str, Any]:
    """Both texts, around the first place where they differ."""
    same = next((at for at, (one, other) in enumerate(zip(*pair, strict=False)) if one != other), min(map(len, pair)))
    start = max(same - 2 * CONTEXT, 0)
    end = start + 5 * CONTEXT
    sides = (
        {"text": "..." * (start > 0) + text[start:end] + "..." * (end < len(text)), "label": answers[text][0]}
        | {"score": answers[text][1]}
        for text in pair
    )
    return {"edit": edit} | dict(zip(("before", "after"), sides, strict=True))
