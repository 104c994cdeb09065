"""Try repairs: train with each, and score it on new rows that neither it nor its findings have seen."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas
from pandas import DataFrame
from tqdm.auto import tqdm

from ..errors import InvRatError
from ..evaluation.answer_checks import Z
from ..options import joined_keywords
from .causes import Finding

logger = logging.getLogger(__name__)

AS_IT_IS = "none"
MOST_SUSPECTS = 3
TITLES = {
    AS_IT_IS: "train on the old rows as they are",
    "ban": "ban the wordings that were found",
    "ignore": "leave out the columns that were found",
    "suspect": "take what was found for a suspect",
    "environments": "add the new rows, with old and new as environments",
    "weighted": "add the new rows, with as much weight as all the old",
    "new only": "train on the new rows alone",
}


@dataclass
class Repair:
    name: str
    rows: DataFrame  # to train on
    keywords: dict[str, Any] = field(default_factory=dict)  # of `train`


def repairs_for(findings: Sequence[Finding], old: DataFrame, new: DataFrame) -> Iterator[Repair]:
    offered = list(chain.from_iterable([own["repairs"], *own.get("repairs_of_rarer", ())] for own in findings))
    for name, most in (("ban", None), ("ignore", MOST_SUSPECTS), ("suspect", MOST_SUSPECTS)):
        if each := [own[name] for own in offered if name in own][:most]:
            yield Repair(name, old, joined_keywords(*each))
    both, sizes = pandas.concat([old, new], ignore_index=True), [len(old), len(new)]
    env, weight = (free_name(name, both) for name in ("period", "weight"))
    yield Repair("environments", both.assign(**{env: np.repeat(["old", "new"], sizes)}), {"env_column": env})
    weights = np.repeat([1.0, round(max(len(old) / len(new), 1), 2)], sizes)
    yield Repair("weighted", both.assign(**{weight: weights}), {"weight_column": weight})
    yield Repair("new only", new)


def free_name(name: str, rows: DataFrame) -> str:
    taken = {str(column).strip().casefold() for column in rows.columns}
    return next(own for count in range(len(taken) + 1) if (own := "new_" * count + name) not in taken)


def try_repairs(
    halves: Sequence[tuple[np.ndarray, list[Repair]]],
    hits: Callable[[Repair, np.ndarray], np.ndarray],
    unrepaired: np.ndarray,
) -> list[dict[str, Any]]:
    """Return each repair's score, the best first.

    Each half has its new rows, and the repairs that were made from the other. `hits` trains one, and says which of
    those rows it gets right. Where a half has no such repair, its rows keep their `unrepaired` answers.
    """
    right, refused = {AS_IT_IS: unrepaired}, set[str]()
    trials = [(rows, repair) for rows, repairs in halves for repair in repairs]
    for rows, repair in tqdm(trials, desc="Trying repairs", unit=" runs", disable=None, leave=False):
        try:
            right.setdefault(repair.name, unrepaired.copy())[rows] = hits(repair, rows)
        except InvRatError as error:
            logger.info(f"It was not possible to {TITLES[repair.name]}: {error}")
            refused.add(repair.name)
    scored = [_scored(name, own, unrepaired) for name, own in right.items() if name not in refused]
    return sorted(scored, key=lambda repair: -repair["score"])


def _scored(name: str, right: np.ndarray, unrepaired: np.ndarray) -> dict[str, Any]:
    """The gain's interval is the narrower, since it compares answers to the same rows."""
    found: dict[str, Any] = {"name": name, "text": TITLES[name]}
    for key, values in (("score", right.astype(float)), ("gain", right.astype(float) - unrepaired)):
        found |= {key: float(values.mean()), f"{key}_margin": float(Z * values.std() / len(values) ** 0.5)}
    return found
