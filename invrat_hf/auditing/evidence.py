"""The texts of an audit, and how many of each label and environment hold each cue."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas
import regex
from datasets import Dataset

from ..cues.ngrams import Cue, find_cues
from ..data.cells import with_column
from ..data.columns import ENV, LABEL, TEXT
from ..data.label_checks import too_many_environments
from ..data.labels import class_names
from ..data.splits import row_keys
from ..data.spooling import subset, values
from ..errors import InvRatError
from ..model.inputs.bans import deleting

logger = logging.getLogger(__name__)

MIN_TEXTS = 20
MAX_CHARACTERS, QUICK_CHARACTERS = 100_000_000, 2_000_000  # more are sampled
MAX_CELLS = 30_000_000  # of all cues' tables together; past it, only the commonest cues are tested
SAME_TEXTS = 0.9  # a phrase stands for a part of itself if it is in this share of that part's texts
EXAMPLES, CONTEXT = 2, 40


def distinct_sample(rows: Dataset) -> Dataset:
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


def quick_sample(rows: Dataset) -> Dataset:
    """For an audit that is only a part of training."""
    chosen = np.zeros(len(rows), dtype=bool)
    chosen[np.unique(row_keys(rows), return_index=True)[1]] = True
    characters = sum(map(len, values(rows, TEXT)))
    sample = subset(rows, chosen & (np.random.default_rng(0).random(len(rows)) * characters < QUICK_CHARACTERS))
    if ENV in sample.column_names and (names := set(values(sample, ENV))):
        return sample.remove_columns([ENV] * (None in names or too_many_environments(len(names), len(sample))))
    return sample


def without_terms(rows: Dataset, terms: Sequence[str] | None) -> Dataset:
    """As a model with these bans reads them."""
    if not terms:
        return rows
    return with_column(rows, TEXT, list(map(deleting(terms).normalize_str, values(rows, TEXT))))


class Evidence:
    """Of standard rows. Cues are known by their places in `table`."""

    def __init__(self, rows: Dataset) -> None:
        self.rows, labels = rows, list(values(rows, LABEL))
        names = [name or "all" for name in values(rows, ENV)] if ENV in rows.column_names else ["all"] * len(rows)
        self.classes, self.environments = class_names(labels, may_be_lists=False), sorted(set(names))
        if too_many_environments(len(self.environments), len(rows)):
            raise InvRatError(
                f"{len(self.environments):,} environments are too many. Use `env_bins` or `env_min_rows`."
            )
        self.labels = pandas.Index(self.classes).get_indexer(labels)
        self.places = pandas.Index(self.environments).get_indexer(names)
        self.table = find_cues(values(rows, TEXT), MIN_TEXTS)
        if len(self.table.cues) > (most := MAX_CELLS // (len(self.environments) * len(self.classes))):
            logger.warning(f"With so many classes and environments, only the {most} commonest cues are tested.")
            self.table = self.table.commonest(most)
        self.cues: Sequence[Cue] = self.table.cues
        self.counts, self.totals = self.table.counts(self.labels, self.places)
        self.is_word = np.array([cue.kind == "word" for cue in self.cues], dtype=bool)

    def rows_with(self, cues: Sequence[int]) -> np.ndarray:
        """Those that hold any of them."""
        return np.unique(np.concatenate([self.table.rows_with(cue) for cue in cues]))

    def tally(self, rows: np.ndarray) -> np.ndarray:
        """(environments, classes)."""
        counts = np.zeros_like(self.totals)
        np.add.at(counts, (self.places[rows], self.labels[rows]), 1)
        return counts

    def named(self, table: np.ndarray) -> dict[str, dict[str, int]]:
        rows = zip(self.environments, table.tolist(), strict=True)
        return {name: dict(zip(self.classes, counts, strict=True)) for name, counts in rows}

    def whole_phrase(self, number: int, candidates: np.ndarray) -> int:
        """The longest of the candidates that this cue is nearly always part of."""
        sizes, part = self.table.sizes, "\0".join(["", *self.cues[number].tokens, ""])
        wholes = [
            cue
            for cue in candidates[sizes[candidates] >= SAME_TEXTS * sizes[number]].tolist()
            if self.cues[cue].kind == "phrase" and part in "\0".join(["", *self.cues[cue].tokens, ""])
        ]
        if self.cues[number].is_placed:  # a phrase elsewhere in the texts is another cue
            wholes = [
                cue
                for cue in wholes
                if np.isin(self.table.rows_with(number), self.table.rows_with(cue)).mean() >= SAME_TEXTS
                and sizes[number] >= SAME_TEXTS * sizes[cue]
            ]
        return max([number, *wholes], key=lambda cue: len(self.cues[cue].tokens))

    def spelling(self, number: int) -> str:
        """In lower case, and spaced as in the first text that holds it."""
        cue, text = self.cues[number], self.rows[int(self.table.rows_with(number)[0])][TEXT]
        return " ".join(found[0].lower().split()) if (found := regex.search(cue.pattern, text, regex.I)) else cue.text

    def examples(self, pattern: str | None, rows: np.ndarray) -> list[dict[str, Any]]:
        return [_example(pattern, self.rows[int(row)]) for row in rows[:EXAMPLES]]


def _example(pattern: str | None, row: dict[str, Any]) -> dict[str, Any]:
    text = row[TEXT]
    start, end = found.span() if pattern and (found := regex.search(pattern, text, regex.IGNORECASE)) else (0, 0)
    start, end = max(start - CONTEXT, 0), max(end, CONTEXT) + CONTEXT
    shown = "..." * (start > 0) + text[start:end] + "..." * (end < len(text))
    return {"text": shown, "label": row[LABEL], "environment": row.get(ENV)}
