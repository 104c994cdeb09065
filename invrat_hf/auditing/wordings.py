"""The words and phrases that may be shortcuts: which are candidates, in what order, and which belong together."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from ..cues.association import LEVEL, neg_log_p, outliers
from .evidence import Evidence
from .meanings import Links, Meanings, links

# A cue stands out if it sets this share of the texts apart, in a way that its meaning does not explain.
STANDS_OUT = 0.15
FEW_CLASSES = 4  # more are usually topics, each with words of its own, and the bar rises with their number
CAUSE_EXPECTED, CAUSE_UNEXPLAINED, PLAINLY_EXPECTED = 1.5, 0.7, 2.2  # see `Links`
ALIKE, MOST_RELATED, RELATED_STRENGTH = 0.55, 7, 0.4  # a cosine; a count; a share of the first cue's strength
MOST_TRIED = 500  # of the ranked candidates


@dataclass
class Finding:
    cues: list[int]  # the first, and those related to it
    q_value: float
    stands_out: bool


class Wordings:
    def __init__(self, evidence: Evidence, meanings: Meanings | None, false_discovery_rate: float = LEVEL) -> None:
        self.evidence, self.rate = evidence, false_discovery_rate
        self.compares_environments = len(evidence.environments) > 1
        counts, totals = evidence.counts, evidence.totals
        self.pooled = neg_log_p(counts.sum(1, keepdims=True), totals.sum(0, keepdims=True))
        self.scores = neg_log_p(counts, totals) if self.compares_environments else self.pooled
        self.links: Links = links(evidence, meanings, self.scores + self.pooled * self.compares_environments / 10)
        oddness = self.links.unexplained**2 * self.links.lead * min(FEW_CLASSES / len(evidence.classes), 1)
        self.is_plain_cause = (self.links.expected >= PLAINLY_EXPECTED) & (self.links.unexplained < 1)
        self.is_odd = (oddness >= STANDS_OUT) & ~self.is_plain_cause
        self.stands_out = self.is_odd.copy()
        if self.compares_environments:
            unstable = outliers(counts, totals)
            self.stands_out[unstable] = ~self.is_plain_cause[unstable]
        is_explained = (self.links.expected >= CAUSE_EXPECTED) & (self.links.unexplained <= CAUSE_UNEXPLAINED)
        self.is_cause = is_explained & ~self.stands_out

    def suspects(self, top: int) -> list[Finding]:
        """Of the cues whose link differs between environments; without environments, of those that have a link."""
        return list(islice(self._suspects(), top))

    def _suspects(self) -> Iterator[Finding]:
        strength = np.sqrt(2 * self.scores) if self.compares_environments else self.links.strength
        return self._findings(self.scores, strength, ~self.is_cause)

    def the_same_everywhere(self, listed: list[Finding], top: int) -> list[Finding]:
        """Those that stand out though no difference between the environments shows them."""
        if not self.compares_environments:
            return []
        allowed = self.is_odd & (self._q_values(self.scores) > self.rate)
        return list(islice(self._findings(self.pooled, self.links.strength, allowed, listed), top))

    def count_standing_out(self) -> int:
        """Return a `top` under which no finding that stands out is left off a list."""
        leading = list(takewhile(lambda finding: finding.stands_out, self._suspects()))
        return max(len(leading), len(self.the_same_everywhere(leading, MOST_TRIED)))

    def causes(self, top: int) -> list[str]:
        """The strongest candidates that their meaning explains."""
        words = np.flatnonzero(self.is_cause & self.evidence.is_word & (self._q_values(self.scores) <= self.rate))
        return [self.evidence.cues[cue].text for cue in words[np.argsort(-self.scores[words], kind="stable")[:top]]]

    def describe(self, finding: Finding) -> dict[str, Any]:
        evidence, (first, *related) = self.evidence, finding.cues
        cue, rows = evidence.cues[first], evidence.table.rows_with(first)
        return {
            "text": evidence.spelling(first),
            "kind": cue.kind,
            "pattern": cue.pattern,
            "rows": len(rows),
            "counts": evidence.named(evidence.counts[first]),
            "examples": evidence.examples(cue.pattern, rows),
            "q_value": finding.q_value,
            "label": evidence.classes[self.links.leaning[first]],
            "accuracy_alone": float(1 + self.links.lead[first]) / 2,
            "related": [evidence.cues[other].text for other in related],
            "stands_out": finding.stands_out,
            "repair": self._repair(finding),
        }

    def _repair(self, finding: Finding) -> dict[str, Any]:
        """Keywords of `train`. A ban deletes a wording everywhere, which is too much for a mark or for one place."""
        cues = [self.evidence.cues[cue] for cue in finding.cues]
        if all(not cue.is_placed and any(map(str.isalnum, cue.text)) for cue in cues):
            return {"ban": list(map(self.evidence.spelling, finding.cues))}
        return {"suspect": "|".join(cue.pattern for cue in cues)}

    @staticmethod
    def _q_values(scores: np.ndarray) -> np.ndarray:
        return false_discovery_control(np.exp(-scores.clip(0))) if len(scores) else scores

    def _findings(
        self, scores: np.ndarray, strength: np.ndarray, allowed: np.ndarray, told: list[Finding] | None = None
    ) -> Iterator[Finding]:
        q_values, evidence = self._q_values(scores), self.evidence
        candidates = np.flatnonzero(q_values <= self.rate)
        ranked = candidates[allowed[candidates]]
        ranked = ranked[np.lexsort((-scores[ranked], -(self.links.unexplained * strength)[ranked]))]
        ranked = ranked[np.argsort(~self.stands_out[ranked], kind="stable")][:MOST_TRIED]
        listed = [cue for finding in told or () for cue in finding.cues]
        for candidate in ranked.tolist():
            cue = evidence.whole_phrase(candidate, candidates)
            if self.is_cause[cue] or {cue, candidate} & set(listed):
                continue
            if self._is_news(cue, listed, scores is self.pooled):
                group = self._with_related(cue, [other for other in candidates.tolist() if other not in listed])
                listed += group
                yield Finding(group, float(q_values[candidate]), bool(self.stands_out[candidate]))

    def _is_news(self, cue: int, listed: list[int], is_pooled: bool) -> bool:
        """Not if it is surprising only in the texts of a listed cue with which it shares a word."""
        evidence, tokens = self.evidence, set(self.evidence.cues[cue].tokens)
        sharing = [other for other in listed if tokens & set(evidence.cues[other].tokens)]
        if not sharing:
            return True
        told = evidence.rows_with(sharing)
        counts = evidence.tally(np.setdiff1d(evidence.table.rows_with(cue), told))
        totals = evidence.totals - evidence.tally(told)
        if is_pooled:
            counts, totals = counts.sum(0, keepdims=True), totals.sum(0, keepdims=True)
        return bool(neg_log_p(counts[None], totals)[0] >= np.log(len(evidence.cues) / self.rate))

    def _with_related(self, first: int, candidates: list[int]) -> list[int]:
        """The words of like meaning that are linked to a label nearly as strongly, and those like them."""
        vectors, strength, group = self.links.vectors, self.links.strength, [first]

        def has_meaning(cue: int) -> bool:
            text = self.evidence.cues[cue].text
            return cue in vectors and bool(self.evidence.is_word[cue]) and text.isalpha() and len(text) > 1

        if not has_meaning(first):
            return group
        rest = [
            cue
            for cue in sorted(candidates, key=lambda cue: -strength[cue])
            if cue != first and has_meaning(cue) and not self.is_cause[cue]
            if strength[cue] >= RELATED_STRENGTH * strength[first]
        ]
        for _ in range(2):
            near = [
                cue for cue in rest if cue not in group and max(vectors[cue] @ vectors[at] for at in group) >= ALIKE
            ]
            group += near
        return group[: 1 + MOST_RELATED]
