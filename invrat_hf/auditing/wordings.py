"""The words and phrases that may be shortcuts: how far meaning explains each link, and which belong together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np
import regex
import torch
from scipy.stats import false_discovery_control
from sklearn.preprocessing import normalize

from ..cues.ngrams import Cue
from ..cues.table import LEVEL, neg_log_p, outliers
from ..model.inputs.plain_text import WORD_PATTERN
from ..model.modeling import InvRatModel
from .edits import Wording, any_of
from .evidence import GENDERED, Evidence, can_be_banned, has_content, is_grammar, wordings_of

Meanings = Callable[[Sequence[str]], np.ndarray]  # a vector for each word or phrase

WORDS = 2000  # the commonest, that are encoded
CANDIDATES = 300  # the strongest cues, that are encoded too
MIN_WORDS = 10
RIDGE = 5.0
LEAST_VARIANCE = 0.02  # of a cue's log-odds, so that in a large file a faint link does not count as a strong one
UNKNOWN = 0.55  # the share that is taken to be unexplained where there are no meanings
GIVES_AWAY = 0.9  # no cause is in this much more of one class's texts than of the others'
# A cue stands out if it sets this share of the texts apart, in a way that its meaning does not explain.
STANDS_OUT = 0.15
BLATANT = 0.5  # the same for a function word, which otherwise only goes with a text's length or style
FEW_CLASSES = 4  # more are usually topics, each with words of its own, and the bar rises with their number
# Bounds on `Links.expected` and `Links.unexplained`, within which a cue is taken for a cause.
CAUSE_EXPECTED = 1.5
CAUSE_UNEXPLAINED = 0.7
PLAINLY_EXPECTED = 2.2
ALIKE = 0.55  # the cosine from which two words are of like meaning
MOST_RELATED = 7
RELATED_STRENGTH = 0.4  # as a share of the first cue's
INSIDE = 0.5  # the share of a cue's texts, from which it comes with a finding
TOKEN = regex.compile(WORD_PATTERN)
MOST_TRIED = 500  # of the ranked candidates
# In any language, a word is taken for a function word if it is short, and every label's texts often hold it.
SHORT_WORD = 4  # letters
OFTEN = 0.25  # of its share in the label that has it most


def meanings_by(model: InvRatModel) -> Meanings | None:
    """Return the function that gives wordings their vectors, if the model has a frozen encoder of single texts."""
    trunk: Any = getattr(model.predictor, "trunk", None)
    if not getattr(trunk, "knows_meanings", False):
        return None

    def vectors(wordings: Sequence[str]) -> np.ndarray:
        ids = [row or [0] for row in model.processor.bare_ids(wordings)]
        tokens = torch.from_numpy(np.concatenate(ids)).to(model.device)
        numbers = torch.repeat_interleave(tokens.new_tensor([len(row) for row in ids]))
        return trunk.vectors(tokens, numbers, len(ids))[0].cpu().numpy()

    return vectors


@dataclass
class Links:
    """Each array is (cues,), and about the class to which the cue leans."""

    leaning: np.ndarray
    strength: np.ndarray  # the log-odds ratio, in standard errors
    lead: np.ndarray  # the share of that class's texts that hold it, less that of the others
    unexplained: np.ndarray  # the share of the log-odds ratio that meaning does not predict
    expected: np.ndarray  # what meaning predicts, in standard deviations of its predictions for words
    vectors: dict[int, np.ndarray]  # centred and of length 1, for the cues that were encoded


def links(evidence: Evidence, meanings: Meanings | None, scores: np.ndarray) -> Links:
    """Weigh the cues with the best `scores` against their meaning. The others count as explained."""
    counts, totals = evidence.own_counts.sum(1), evidence.totals.sum(0)
    elsewhere, others = counts.sum(1, keepdims=True) - counts, totals.sum() - totals
    cells = np.stack([counts, others - elsewhere, elsewhere, totals - counts]) + 0.5  # (4, cues, classes)
    odds, variance = np.log(cells[0] * cells[1] / cells[2] / cells[3]), (1 / cells).sum(0)
    strengths = odds / np.sqrt(variance + LEAST_VARIANCE)
    leaning = strengths.argmax(1)
    leaning_cells = np.arange(len(counts)), leaning
    lead = np.minimum(*(_leads(own.sum(1), totals)[leaning_cells] for own in (evidence.counts, evidence.own_counts)))
    found = Links(leaning, strengths[leaning_cells], lead, np.full(len(counts), UNKNOWN), np.zeros(len(counts)), {})

    words, is_copied = np.flatnonzero(evidence.is_word), np.array([cue.is_boilerplate for cue in evidence.cues], bool)
    if meanings is None or len(words) < MIN_WORDS:
        found.unexplained[[cue.is_placed and not cue.text.isalnum() for cue in evidence.cues]] = 1
    else:
        commonest = words[np.argsort(-evidence.table.sizes[words], kind="stable")[:WORDS]]
        best = (_best(scores, among) for among in (evidence.is_word, ~evidence.is_word & ~is_copied))
        read = np.unique(np.concatenate([commonest, *best]))
        vectors = meanings([evidence.cues[cue].text for cue in read]).astype(float)
        vectors = normalize(vectors - vectors[evidence.is_word[read]].mean(0))
        weights = evidence.is_word[read] / (variance[read].mean(1) + 0.1)
        predicted = _from_other_words(vectors, odds[read], weights)
        centred = predicted - np.average(predicted, 0, weights)
        centred /= np.sqrt(np.average(centred**2, 0, weights)) + 1e-9
        at = np.arange(len(read)), leaning[read]
        found.unexplained[:] = 0
        found.unexplained[read] = (1 - predicted[at] / odds[read][at].clip(1e-9)).clip(0, 1)
        found.expected[read], found.vectors = centred[at], dict(zip(read.tolist(), vectors, strict=True))
        _no_stranger_than_their_words(evidence, found)
    found.unexplained[(lead >= GIVES_AWAY) | is_copied] = 1
    return found


def _leads(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.asarray(counts / totals - (counts.sum(1, keepdims=True) - counts) / (totals.sum() - totals))


def _best(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(among)
    return places[np.argsort(-scores[places], kind="stable")[:CANDIDATES]]


def _from_other_words(vectors: np.ndarray, odds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Predict each word's log-odds from the other words' vectors, by weighted leave-one-out ridge regression."""
    features = np.c_[vectors, np.ones(len(vectors))]
    inverse = np.linalg.inv(features.T * weights @ features + RIDGE * np.eye(features.shape[1]))
    residuals = odds - features @ inverse @ (features.T * weights @ odds)
    return odds - residuals / (1 - weights * ((features @ inverse) * features).sum(1))[:, None]


def _no_stranger_than_their_words(evidence: Evidence, found: Links) -> None:
    """Let "waste" explain "waste of time" too, since a phrase's vector is unlike any word's."""
    words = {evidence.cues[cue].text: cue for cue in found.vectors if evidence.is_word[cue]}
    for cue in found.vectors.keys() - words.values():
        parts = [words[token] for token in evidence.cues[cue].tokens if token in words]
        for part in parts:
            if found.leaning[part] == found.leaning[cue] and found.strength[part] >= found.strength[cue] / 2:
                found.unexplained[cue] = min(found.unexplained[cue], found.unexplained[part])
                found.expected[cue] = max(found.expected[cue], found.expected[part])


@dataclass
class Finding:
    cues: list[int]  # the first, and the words of like meaning that lean its way
    wordings: list[str]  # the first as it is written, with what comes with it; and those words
    q_value: float
    stands_out: bool
    opposites: list[int]  # the words of like meaning that lean another way, as "she" may beside "he"
    environment: str | None = None  # the one to which the words belong, if that is what was found


class Wordings:
    def __init__(self, evidence: Evidence, meanings: Meanings | None, false_discovery_rate: float = LEVEL) -> None:
        self.evidence, self.rate = evidence, false_discovery_rate
        self.compares_environments = len(evidence.environments) > 1
        counts, totals = evidence.own_counts, evidence.totals
        self.pooled = self._surprise(lambda own: neg_log_p(own.sum(1, keepdims=True), totals.sum(0, keepdims=True)))
        self.scores = self._surprise(partial(neg_log_p, totals=totals)) if self.compares_environments else self.pooled
        priority = self.scores + self.pooled / 10 if self.compares_environments else self.scores
        self.links: Links = links(evidence, meanings, priority)
        # A cue's surprise is the loss that it saves a classifier, which grows with its odds and with its texts.
        self.unexplained_gain = self.links.unexplained**2 * self.pooled
        oddness = self.links.unexplained**2 * self.links.lead * min(FEW_CLASSES / len(evidence.classes), 1)
        self.is_plain_cause = (self.links.expected >= PLAINLY_EXPECTED) & (self.links.unexplained < 1)
        self.is_odd = (oddness >= STANDS_OUT) & ~self.is_plain_cause
        self.stands_out = self.is_odd.copy()
        if self.compares_environments:
            self.stands_out[outliers(counts, totals)] = True
        is_explained = (self.links.expected >= CAUSE_EXPECTED) & (self.links.unexplained <= CAUSE_UNEXPLAINED)
        self.is_explained = self.is_plain_cause | (is_explained & ~self.stands_out)
        self.is_cause = self.is_explained & (not self.compares_environments)  # no meaning excuses a link that differs
        for place in np.flatnonzero(self.stands_out & (self.links.lead < BLATANT)).tolist():
            cue = evidence.cues[place]
            self.stands_out[place] = cue.is_placed or not is_grammar(cue.text)

    def _surprise(self, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Test each cue twice and take the lower: in all its texts, and in those where it is outside boilerplate."""
        scores, differs = test(self.evidence.counts), (self.evidence.counts != self.evidence.own_counts).any((1, 2))
        scores[differs] = np.minimum(scores[differs], test(self.evidence.own_counts[differs]))
        return scores

    def suspects(self, top: int) -> list[Finding]:
        """Rank the cues whose link differs between environments; without environments, those that have a link."""
        return list(islice(self._suspects(), top))

    def _suspects(self) -> Iterator[Finding]:
        rank = self.scores if self.compares_environments else self.unexplained_gain
        return self._findings(self.scores, rank, ~self.is_cause)

    def the_same_everywhere(self, listed: list[Finding], top: int) -> list[Finding]:
        """Rank the cues that stand out though no difference between the environments shows them."""
        if not self.compares_environments:
            return []
        allowed = self.is_odd & (self.q_values(self.scores) > self.rate)
        told = [finding for finding in listed if finding.stands_out]  # a faint word must not hide its template
        return list(islice(self._findings(self.pooled, self.unexplained_gain, allowed, told), top))

    def count_standing_out(self) -> int:
        """Return a `top` under which no finding that stands out is left off a list."""
        leading = list(takewhile(lambda finding: finding.stands_out, self._suspects()))
        return max(len(leading), len(self.the_same_everywhere(leading, MOST_TRIED)))

    def causes(self, top: int) -> list[str]:
        """List the strongest candidates that their meaning explains."""
        words = np.flatnonzero(self.is_cause & self.evidence.is_word & (self.q_values(self.scores) <= self.rate))
        return [self.evidence.cues[cue].text for cue in words[np.argsort(-self.scores[words], kind="stable")[:top]]]

    def describe(self, finding: Finding) -> dict[str, Any]:
        """Return a finding as the audit's JSON has it."""
        evidence, first = self.evidence, finding.cues[0]
        cue = evidence.cues[first]
        pattern, rows = self._holders(finding)
        counts, totals, leaning = evidence.tally(rows), evidence.totals.sum(0), self.links.leaning[first]
        shares = counts.sum(0) / totals.clip(1)
        described = {
            "text": finding.wordings[0],
            "kind": cue.kind if finding.wordings[0] == cue.text else "phrase",
            "pattern": pattern,
            "rows": len(rows),
            "counts": evidence.named(counts),
            "shares": dict(zip(evidence.classes, shares.tolist(), strict=True)),
            "examples": evidence.examples(pattern, rows),
            "q_value": finding.q_value,
            "label": evidence.classes[leaning],
            "accuracy_alone": float(1 + _leads(counts.sum(0)[None], totals)[0, leaning]) / 2,
            "accuracy_of_guessing": 0.5,
            "related": finding.wordings[1:],
            "opposites": [evidence.cues[other].text for other in finding.opposites],
            "stands_out": finding.stands_out,
            "repair": self._repair(finding),
        }
        if self.compares_environments:
            described["accuracy_by_environment"] = evidence.accuracy_by_environment(rows, leaning)
        if finding.environment is not None:
            described["environment"] = finding.environment
        return described

    def may_be_banned(self, cue: int) -> bool:
        """Say whether a cue is more than a function word, such as "in" or "und"."""
        evidence, text = self.evidence, self.evidence.cues[cue].text
        shares = evidence.counts[cue].sum(0) / evidence.totals.sum(0).clip(1)
        is_in_all_labels = shares.min() >= OFTEN * shares.max()
        return has_content(text) and not (len(text) <= SHORT_WORD and is_in_all_labels and text not in GENDERED)

    def _repair(self, finding: Finding) -> dict[str, Any]:
        """Ban a finding's wordings, apart from function words. If the first cannot be banned, it is a suspect."""
        cues = self.evidence.cues
        spared = {cues[cue].text for cue in finding.cues if not self.may_be_banned(cue)}
        terms = [wording for wording in finding.wordings if has_content(wording) and wording not in spared]
        if terms[:1] == finding.wordings[:1] and can_be_banned(cues[finding.cues[0]], terms):
            return {"ban": terms}
        cue = cues[finding.cues[0]]
        if cue.is_placed and ")" not in cue.text and "\\" not in cue.text:  # which would end or escape the comment
            return {"suspect": f"(?#the {cue.kind} {cue.text}){cue.pattern}"}
        return {"suspect": cue.pattern}

    def _holders(self, finding: Finding) -> tuple[str, np.ndarray]:
        """Return a pattern that finds any of a finding's wordings, and the rows in which it does."""
        evidence = self.evidence
        cues = [evidence.cues[cue] for cue in finding.cues]
        others = [wording for wording in finding.wordings if wording not in {cue.text for cue in cues}]
        cues += [Cue("phrase", tuple(TOKEN.findall(wording))) for wording in others]
        wording = any_of(list(map(Wording.of, cues)))
        rows = evidence.rows_with(finding.cues)
        if others:  # they are made of the first cue's companions, so no other row can hold one
            possible = np.setdiff1d(evidence.rows_with(evidence.table.companions(finding.cues[0]).tolist()), rows)
            holds = [bool(wording.finder.search(evidence.text(row))) for row in possible.tolist()]
            rows = np.union1d(rows, possible[holds])
        return wording.pattern, rows

    @staticmethod
    def q_values(scores: np.ndarray) -> np.ndarray:
        """Turn each cue's -log p into its q-value, by Benjamini and Hochberg's rule."""
        return false_discovery_control(np.exp(-scores.clip(0))) if len(scores) else scores

    def _findings(
        self, scores: np.ndarray, rank: np.ndarray, allowed: np.ndarray, told: list[Finding] | None = None
    ) -> Iterator[Finding]:
        q_values, evidence, table = self.q_values(scores), self.evidence, self.evidence.table
        candidates = np.flatnonzero((q_values <= self.rate) & ~np.array([cue.is_bare for cue in evidence.cues], bool))
        # A template goes before its words, so that those are listed only if they say more.
        is_template = self.stands_out & np.array([cue.is_boilerplate for cue in evidence.cues], bool)
        ranked = candidates[allowed[candidates]]
        ranked = ranked[np.lexsort((-scores[ranked], -rank[ranked], ~is_template[ranked], ~self.stands_out[ranked]))][
            :MOST_TRIED
        ]
        findings = list(told or ())
        listed = {other for finding in findings for cue in finding.cues for other in table.companions(cue).tolist()}
        for cue in ranked.tolist():
            if cue in listed or not self._is_news(cue, findings, scores is self.pooled):
                continue
            alike = self._with_related(cue, [other for other in candidates.tolist() if other not in listed])
            group = [other for other in alike if self.links.leaning[other] == self.links.leaning[cue]]
            opposites = [other for other in alike if other not in group]
            wordings = [*wordings_of(table, cue, evidence.text), *(evidence.cues[other].text for other in group[1:])]
            listed.update(group, table.companions(cue).tolist())
            stands_out = bool(self.stands_out[cue])
            finding = Finding(group, list(dict.fromkeys(wordings)), float(q_values[cue]), stands_out, opposites)
            finding.wordings += self._strays(finding, scores is self.pooled)
            findings.append(finding)
            yield finding

    def _strays(self, finding: Finding, is_pooled: bool) -> list[str]:
        """Return the words of a template that also tell the label outside it, where its ban would leave them."""
        inside = set(TOKEN.findall(" ".join(finding.wordings))) - set(finding.wordings)
        others = self.evidence.table.companions(finding.cues[0]).tolist()
        words = {self.evidence.cues[cue].text: cue for cue in others if self.evidence.is_word[cue]}
        return [word for word, cue in words.items() if word in inside and self._is_news(cue, [finding], is_pooled)]

    def _is_news(self, cue: int, listed: list[Finding], is_pooled: bool) -> bool:
        """Say whether a cue still surprises outside the texts of the listed findings that it comes with."""
        evidence, own = self.evidence, self.evidence.table.rows_with(cue)
        tokens, leaning = set(filter(str.isalnum, evidence.cues[cue].tokens)), self.links.leaning

        def goes_with(finding: Finding) -> bool:
            rows = evidence.table.rows_with(finding.cues[0])
            is_inside = np.isin(own, rows).mean() >= max(INSIDE, 2 * len(rows) / len(evidence.labels))
            is_bystander = not is_pooled and finding.stands_out and not self.stands_out[cue]
            has_word = tokens & set(TOKEN.findall(" ".join(finding.wordings)))
            return bool(has_word or is_bystander or (is_inside and leaning[cue] == leaning[finding.cues[0]]))

        if not (sharing := [other for finding in filter(goes_with, listed) for other in finding.cues]):
            return True
        told = evidence.rows_with(sharing)
        counts, totals = evidence.tally(np.setdiff1d(own, told)), evidence.totals - evidence.tally(told)
        if is_pooled:
            counts, totals = counts.sum(0, keepdims=True), totals.sum(0, keepdims=True)
        return bool(neg_log_p(counts[None], totals)[0] >= np.log(len(evidence.cues) / self.rate))

    def _with_related(self, first: int, candidates: list[int]) -> list[int]:
        """Add the words of like meaning that are linked to a label nearly as strongly, and those like them."""
        vectors, strength, group = self.links.vectors, self.links.strength, [first]

        def has_meaning(cue: int) -> bool:
            text = self.evidence.cues[cue].text
            return cue in vectors and bool(self.evidence.is_word[cue]) and text.isalpha() and len(text) > 1

        if not has_meaning(first) or self.is_explained[first]:
            return group
        rest = [
            cue
            for cue in sorted(candidates, key=lambda cue: -strength[cue])
            if cue != first and has_meaning(cue) and not self.is_explained[cue]
            if strength[cue] >= RELATED_STRENGTH * strength[first]
        ]
        for _ in range(2):
            near = [
                cue for cue in rest if cue not in group and max(vectors[cue] @ vectors[at] for at in group) >= ALIKE
            ]
            group += near
        return group[: 1 + MOST_RELATED]
