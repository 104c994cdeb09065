"""Find candidate shortcuts in labelled texts, before any training."""

import logging
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import regex
from datasets import Dataset
from scipy import sparse

from ..data.columns import ENV, LABEL, TEXT
from ..data.cues import Cue, find_cues
from ..data.labels import class_names
from ..data.splits import row_keys
from ..data.spooling import subset, values
from ..data.survey import too_many_environments
from ..errors import InvRatError
from .association import surprise

logger = logging.getLogger(__name__)

MIN_TEXTS = 20
MAX_CHARACTERS = 100_000_000  # more are sampled
MAX_CELLS = 30_000_000  # of all cues' tables together; past it, only the commonest cues are tested
SAME_TEXTS = 0.9  # a phrase stands for a part of itself if it is in this share of that part's texts
EXAMPLES, CONTEXT = 2, 40


def audit(rows: Dataset, top: int, false_discovery_rate: float) -> dict[str, Any]:
    """Of standard rows: the cues whose link to the label differs between environments, or else the strongest."""
    rows = _distinct_sample(rows)
    evidence = _Evidence(rows)
    scores = surprise(evidence.counts, evidence.totals)
    # Benjamini and Hochberg's thresholds, counting only the cues that are listed: the many parts of one phrase
    # would otherwise lower the bar for all others. The list ends at the first cue that misses its threshold.
    bars = np.log(max(len(scores), 1) / false_discovery_rate / np.arange(1, min(top, len(scores)) + 1))
    ranked = [cue for cue in np.argsort(-scores, kind="stable").tolist() if scores[cue] >= bars[-1]]
    suspects, q_value = [], 0.0
    for place, (found, whole) in enumerate(islice(evidence.distinct(ranked, bars), top), start=1):
        if scores[found] < bars[place - 1]:
            break
        q_value = max(q_value, float(np.exp(-scores[found])) * len(scores) / place)
        suspects.append(evidence.describe(whole) | {"q_value": q_value})
    return {
        "suspects": suspects,
        "compares_environments": len(evidence.environments) > 1,
        "rows": len(rows),
        "totals": evidence.named(evidence.totals),
        "cues_tested": len(scores),
        "false_discovery_rate": false_discovery_rate,
    }


def _distinct_sample(rows: Dataset) -> Dataset:
    """A repeated text is no new evidence."""
    has_environment = np.array([name is not None for name in values(rows, ENV)]) if ENV in rows.column_names else None
    if has_environment is not None and has_environment.any() and not has_environment.all():
        logger.warning(f"{(~has_environment).sum()} rows have no environment, and are left out of the audit.")
        rows = subset(rows, has_environment)
    kept = np.zeros(len(rows), dtype=bool)
    kept[np.unique(row_keys(rows), return_index=True)[1]] = True
    if not kept.all():
        logger.info(f"{(~kept).sum()} rows repeat a text, and are left out of the audit.")
    share = MAX_CHARACTERS / max(sum(map(len, values(rows, TEXT))), 1)
    if share < 1:
        kept &= np.random.default_rng(0).random(len(rows)) < share
        logger.warning(f"The texts have over {MAX_CHARACTERS:,} characters: auditing {kept.sum()} of them at random.")
    return subset(rows, kept)


class _Evidence:
    def __init__(self, rows: Dataset) -> None:
        self.rows, labels = rows, list(values(rows, LABEL))
        names = [name or "all" for name in values(rows, ENV)] if ENV in rows.column_names else ["all"] * len(rows)
        self.classes, self.environments = class_names(labels), sorted(set(names))
        if too_many_environments(len(self.environments), len(rows)):
            raise InvRatError(
                f"{len(self.environments):,} environments are too many. Use --env_bins or --env_min_rows."
            )
        self.shape = (len(self.environments), len(self.classes))
        places = [{name: place for place, name in enumerate(own)} for own in (self.environments, self.classes)]
        self.cells = np.ravel_multi_index(
            ([places[0][name] for name in names], [places[1][name] for name in labels]), self.shape
        )
        self.totals = self._table(np.arange(len(rows)))

        self.cues, self.holds = find_cues(values(rows, TEXT), MIN_TEXTS)
        if len(self.cues) * self.totals.size > MAX_CELLS:
            commonest = np.argsort(-np.diff(self.holds.indptr), kind="stable")[: MAX_CELLS // self.totals.size]
            logger.warning(
                f"With so many classes and environments, only the {len(commonest)} commonest cues are tested."
            )
            self.cues, self.holds = [self.cues[cue] for cue in commonest], self.holds[:, commonest]
        membership = sparse.csr_array(
            (np.ones(len(rows), np.int32), (np.arange(len(rows)), self.cells)), (len(rows), self.totals.size)
        )
        self.counts = (self.holds.T @ membership).toarray().reshape(-1, *self.shape)

    def distinct(self, ranked: list[int], bars: np.ndarray) -> Iterator[tuple[int, int]]:
        """Each cue with the whole phrase of which it is part.

        One is left out if it is surprising only in the texts of a better one with which it shares a word.
        """
        listed: list[int] = []
        for candidate in ranked:
            cue = self._whole_phrase(candidate, ranked)
            related = [other for other in listed if set(self.cues[other].tokens) & set(self.cues[cue].tokens)]
            if related:
                told = np.unique(np.concatenate([self._texts(other) for other in related]))
                counts = self._table(np.setdiff1d(self._texts(cue), told))
                if surprise(counts[None], self.totals - self._table(told))[0] < bars[len(listed)]:
                    continue
            listed.append(cue)
            yield candidate, cue

    def describe(self, number: int) -> dict[str, Any]:
        cue, texts = self.cues[number], self._texts(number)
        examples = [_example(cue, self.rows[int(row)]) for row in texts[:EXAMPLES]]
        return {
            "text": cue.text,
            "kind": cue.kind,
            "pattern": cue.pattern,
            "rows": len(texts),
            "counts": self.named(self.counts[number]),
            "examples": examples,
        }

    def named(self, table: np.ndarray) -> dict[str, dict[str, int]]:
        rows = zip(self.environments, table.tolist(), strict=True)
        return {name: dict(zip(self.classes, counts, strict=True)) for name, counts in rows}

    def _whole_phrase(self, number: int, candidates: list[int]) -> int:
        sizes, part = np.diff(self.holds.indptr), "\0".join(["", *self.cues[number].tokens, ""])
        near = np.array(candidates)[sizes[candidates] >= SAME_TEXTS * sizes[number]]
        wholes = [
            cue
            for cue in near.tolist()
            if self.cues[cue].kind == "phrase" and part in "\0".join(["", *self.cues[cue].tokens, ""])
        ]
        if self.cues[number].kind.endswith("token"):  # a phrase elsewhere in the texts is another cue
            wholes = [
                cue
                for cue in wholes
                if np.isin(self._texts(number), self._texts(cue)).mean() >= SAME_TEXTS
                and sizes[number] >= SAME_TEXTS * sizes[cue]
            ]
        return max([number, *wholes], key=lambda cue: len(self.cues[cue].tokens))

    def _texts(self, cue: int) -> np.ndarray:
        return self.holds.indices[self.holds.indptr[cue] : self.holds.indptr[cue + 1]]

    def _table(self, texts: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells[texts], minlength=self.shape[0] * self.shape[1]).reshape(self.shape)


def _example(cue: Cue, row: dict[str, Any]) -> dict[str, Any]:
    text = row[TEXT]
    start, end = found.span() if (found := regex.search(cue.pattern, text, regex.IGNORECASE)) else (0, 0)
    shown = (
        "..." * (start > CONTEXT) + text[max(start - CONTEXT, 0) : end + CONTEXT] + "..." * (end + CONTEXT < len(text))
    )
    return {"text": shown, "label": row[LABEL], "environment": row.get(ENV)}
