"""The texts of an audit, and how many of each label and environment hold each cue."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas
import regex
from datasets import Dataset
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ..cues.ngrams import Cue, find_cues, outside_boilerplate, stretches
from ..cues.table import CueTable
from ..data.cells import with_column
from ..data.columns import ENV, LABEL, TEXT
from ..data.labels import class_names, too_many_environments
from ..data.splits import row_keys
from ..data.spooling import subset, values
from ..errors import InvRatError
from ..model.inputs.bans import deleting
from ..model.inputs.plain_text import WORD_PATTERN

logger = logging.getLogger(__name__)


MIN_TEXTS = 20
MAX_CHARACTERS = 100_000_000  # more are sampled
QUICK_CHARACTERS = 2_000_000  # the same, for the audit within training
MAX_CELLS = 30_000_000  # of all cues' tables together; past it, only the commonest cues are tested
SAMPLED_TEXTS = 20
MOST_WORDINGS = 12
EXAMPLES = 2
CONTEXT = 40
FEW_TEXTS = 10  # from which a share is given
GENDERED = {"he", "him", "his", "himself", "she", "her", "hers", "herself"}  # these say something of their own
FUNCTION_WORDS = ENGLISH_STOP_WORDS - GENDERED  # a ban on one would take the grammar out of every text


def distinct_sample(rows: Dataset) -> Dataset:
    """Keep each text once, since a repeat is no new evidence; and sample them, if they are very many."""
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
    """Sample the rows for an audit that is only a part of training."""
    chosen = np.zeros(len(rows), dtype=bool)
    chosen[np.unique(row_keys(rows), return_index=True)[1]] = True
    characters = sum(map(len, values(rows, TEXT)))
    sample = subset(rows, chosen & (np.random.default_rng(0).random(len(rows)) * characters < QUICK_CHARACTERS))
    if ENV in sample.column_names:
        names = set(values(sample, ENV))
        if None in names or too_many_environments(len(names), len(sample)):
            return sample.remove_columns(ENV)
    return sample


def without_terms(rows: Dataset, terms: Sequence[str] | None) -> Dataset:
    """Delete the terms from the texts, as a model with these bans reads them."""
    if not terms:
        return rows
    return with_column(rows, TEXT, list(map(deleting(terms).normalize_str, values(rows, TEXT))))


class Evidence:
    """The counts that an audit of texts needs, from standard rows. Cues are known by their places in `table`."""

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
        self.own_counts, _ = outside_boilerplate(self.table).counts(self.labels, self.places)  # cues are judged by it
        self.is_word = np.array([cue.kind == "word" for cue in self.cues], dtype=bool)

    def rows_with(self, cues: Sequence[int]) -> np.ndarray:
        """Return the rows that hold any of the cues."""
        return np.unique(np.concatenate([self.table.rows_with(cue) for cue in cues]))

    def tally(self, rows: np.ndarray) -> np.ndarray:
        """Count these rows, as (environments, classes)."""
        counts = np.zeros_like(self.totals)
        np.add.at(counts, (self.places[rows], self.labels[rows]), 1)
        return counts

    def accuracy_by_environment(self, rows: np.ndarray, label: int) -> dict[str, float]:
        """Return the balanced accuracy, in each environment that has the label, of giving it to just these rows.

        Where an environment has hardly any other label, the other labels' rows of all environments stand in.
        """
        counts, totals = self.tally(rows), self.totals
        wrong, others = counts.sum(1) - counts[:, label], totals.sum(1) - totals[:, label]
        false_alarms = np.where(others >= FEW_TEXTS, wrong / others.clip(1), wrong.sum() / max(others.sum(), 1))
        accuracies = (1 + counts[:, label] / totals[:, label].clip(1) - false_alarms) / 2
        has_label = np.flatnonzero(totals[:, label] >= FEW_TEXTS)
        return {self.environments[place]: float(accuracies[place]) for place in has_label}

    def named(self, table: np.ndarray) -> dict[str, dict[str, int]]:
        rows = zip(self.environments, table.tolist(), strict=True)
        return {name: dict(zip(self.classes, counts, strict=True)) for name, counts in rows}

    def text(self, row: int) -> str:
        return str(self.rows[row][TEXT])

    def examples(self, pattern: str | None, rows: np.ndarray) -> list[dict[str, Any]]:
        """Return one of each of the commonest labels among these rows, or else several of the one."""
        labels = self.labels[rows]
        firsts = [rows[labels == label][0] for label, _ in Counter(labels.tolist()).most_common(EXAMPLES)]
        chosen = (self.rows[int(row)] for row in list(dict.fromkeys([*firsts, *rows[:EXAMPLES]]))[:EXAMPLES])
        return [excerpt(row[TEXT], pattern) | {"label": row[LABEL], "environment": row.get(ENV)} for row in chosen]


def wordings_of(table: CueTable, cue: int, text_of: Callable[[int], str]) -> list[str]:
    """Return a cue as people wrote it, with all that comes with it: a whole footer, or the lines of a template."""
    own, rows = table.cues[cue], table.rows_with(cue)
    texts = [text_of(row) for row in rows[:: len(rows) // SAMPLED_TEXTS + 1].tolist()]
    others = [table.cues[other] for other in table.companions(cue).tolist()]
    whole = stretches([other for other in others if not (other.is_placed or other.is_bare)], texts)
    if own.is_placed and len(whole) == 0:
        return [own.text]
    # A single word is named only where it is the cue, since it has other uses.
    named = [run for run in whole if run == own.text or " " in run or own.text in run]
    named = sorted(named[:MOST_WORDINGS], key=lambda run: own.text not in run)
    is_left = any(regex.search(own.pattern, deleting(named).normalize_str(text), regex.IGNORECASE) for text in texts)
    # Where the cue also stands alone, a ban on its usual company would leave it there.
    alone = stretches([own], texts[:1])[:1] or [own.text]
    return list(dict.fromkeys(named + alone)) if is_left and not (named and own.is_placed) else named or alone


def can_be_banned(cue: Cue, wordings: Sequence[str]) -> bool:
    """Say whether a ban suits. It deletes everywhere, which is too much for a mark, for "in", or for a first word."""
    return not (cue.is_placed and wordings[0] == cue.text) and all(map(has_content, wordings))


def has_content(wording: str) -> bool:
    """Say whether a wording is more than marks and English function words."""
    return any(map(str.isalnum, wording)) and not is_grammar(wording)


def is_grammar(wording: str) -> bool:
    """Say whether a wording has words, and all are English function words."""
    words = [word for word in regex.findall(WORD_PATTERN, wording.lower()) if any(map(str.isalnum, word))]
    return bool(words) and FUNCTION_WORDS.issuperset(words)


def excerpt(text: str, pattern: str | None) -> dict[str, Any]:
    """Return the `text` around the pattern's first match, and the `spans` of that match in it."""
    first, last = found.span() if pattern and (found := regex.search(pattern, text, regex.IGNORECASE)) else (0, 0)
    start, end = max(first - CONTEXT, 0), max(last, 2 * CONTEXT) + CONTEXT
    opening = "..." if start > 0 else ""
    closing = "..." if end < len(text) else ""
    spans = [[first - start + len(opening), last - start + len(opening)]] if last > first else []
    return {"text": opening + text[start:end] + closing, "spans": spans}
