"""Name the repairs that findings suggest, and rank them by their answers to old and new rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from ..evaluation.balanced import Estimate, balanced_mean, mean_of
from ..options import joined_keywords
from .causes import Finding

AS_IT_IS = "none"
ENVIRONMENTS = "environments"
ADAPT = "adapt"
TITLES = {
    AS_IT_IS: "train on the old rows as they are",
    "ban": "ban the wordings that were found",
    "ignore": "leave out the columns that were found",
    "suspect": "take what was found for a suspect",
    ENVIRONMENTS: "add the new rows, as an environment of their own",
    ADAPT: "adapt the model to the new rows",
}
MOST_SUSPECTS = 3


@dataclass
class Repair:
    name: str
    keywords: dict[str, Any] = field(default_factory=dict)  # of `train`, that its findings add


def repairs_for(findings: Sequence[Finding]) -> Iterator[Repair]:
    offered = list(chain.from_iterable([own["repairs"], *own.get("repairs_of_rarer", ())] for own in findings))
    for name, most in (("ban", None), ("ignore", MOST_SUSPECTS), ("suspect", MOST_SUSPECTS)):
        if each := [own[name] for own in offered if name in own][:most]:
            yield Repair(name, joined_keywords(*each))
    yield from map(Repair, (ENVIRONMENTS, ADAPT))


@dataclass
class Scoring:
    """Scores answers by their balanced accuracy on the old rows that are held out, and on the new rows."""

    labels: np.ndarray  # (rows,)
    sides: dict[str, np.ndarray]  # the places of the old and the new

    def scores(self, answers: np.ndarray) -> dict[str, float]:
        each = self._on_each_side(answers == self.labels)
        found: dict[str, float] = {}
        for name, estimate in (each | {"score": mean_of(list(each.values()))}).items():
            found |= {name: estimate.value, f"{name}_margin": estimate.margin}
        return found

    def lead(self, answers: np.ndarray, others: np.ndarray) -> Estimate:
        """Compare two sets of answers row by row, which gives a narrower interval than either has."""
        differences = (answers == self.labels).astype(float) - (others == self.labels)
        return mean_of(list(self._on_each_side(differences).values()))

    def commonest(self) -> np.ndarray:
        """Return the answers of always giving the old rows' commonest label."""
        return np.full_like(self.labels, np.bincount(self.labels[self.sides["old"]]).argmax())

    def serves_both(self, answers: np.ndarray) -> bool:
        """Say whether the answers clearly beat the commonest label, and are behind it on neither side."""
        own, guessed = (self._on_each_side(each == self.labels) for each in (answers, self.commonest()))
        is_ahead = all(own[side].value > guessed[side].value for side in self.sides)
        return is_ahead and self.lead(answers, self.commonest()).is_above_zero

    def _on_each_side(self, hits: np.ndarray) -> dict[str, Estimate]:
        return {name: balanced_mean(hits[places], self.labels[places]) for name, places in self.sides.items()}


def ranked(answers: Mapping[str, np.ndarray], scoring: Scoring) -> list[dict[str, Any]]:
    """Score each repair's answers, and put the best first. One that does not serve both sides comes behind none."""
    repairs: list[dict[str, Any]] = []
    for name, own in answers.items():
        gain = scoring.lead(own, answers[AS_IT_IS])
        repairs.append({"name": name, "text": TITLES[name], **scoring.scores(own)})
        repairs[-1] |= {"gain": gain.value, "gain_margin": gain.margin, "serves_both": scoring.serves_both(own)}
    repairs.sort(key=lambda repair: (not repair["serves_both"] and repair["name"] != AS_IT_IS, -repair["score"]))
    best = answers[repairs[0]["name"]]
    for repair in repairs[1:]:
        is_close = not scoring.lead(best, answers[repair["name"]]).is_above_zero
        repair["tied"] = is_close and (repair["serves_both"] or repair["name"] == AS_IT_IS)
    repairs[0]["tied"] = any(repair["tied"] for repair in repairs[1:])
    return repairs
