"""Find the words and phrases that are plainly shortcuts, by counting, before training.

The generator can only drop a whole phrase, so a shortcut inside a useful one would come along with it. And counts
show a smaller difference between environments than the game can feel.
"""

import logging
from collections.abc import Callable, Mapping
from itertools import compress, takewhile

import numpy as np
import pandas
import torch
from datasets import Dataset
from scipy import sparse

from ..auditing.evidence import Evidence, quick_sample, without_terms
from ..auditing.wordings import Meanings, Wordings
from ..cues.table import CueTable, families, neg_log_p, outliers
from ..data.columns import ENV, TEXT
from ..data.splits import numbered
from ..data.spooling import subset, tables, values
from ..model.inputs.privacy import MIN_ROWS
from ..model.inputs.segmentation import DroppedCues, TokenFlag, number_units
from ..model.modeling import InvRatModel
from .job import Job

logger = logging.getLogger(__name__)

NONE = -1
TOKENS_AT_ONCE = 50_000  # so that the work stays in the processor's cache
MAX_CUES = 50  # of each kind
MIN_TEXTS = 20
MAX_TOKENS = 3_000_000  # more are sampled
MAX_CELLS = 5_000_000  # of all cues' tables together; past it, only the commonest cues are tested
REACH = 8  # words on each side, that a cue may grow by
CONTEXTS = 500  # of its occurrences, that are looked at
FIXED_SHARE = 0.8  # of those, in which a neighbour is the same


def drop_cues(model: InvRatModel, job: Job, meanings: Meanings | None = None, in_families: bool = True) -> None:
    """Have the model never read the words and phrases whose link to the label differs between environments.

    Args:
        meanings: By which a plain cause is spared. The link of "excellent" differs too, where it praises other things.
        in_families: As for `unstable_cues`.
    """
    if not job.drops_cues or model.token_flags is None:
        return
    config = model.config
    found = unstable_cues(job.encoded, model.token_flags.cpu(), config.max_words, in_families, job.private_groups)
    if "word" in found and meanings is not None and TEXT in job.train.column_names:
        wordings = Wordings(Evidence(without_terms(quick_sample(job.train), config.banned_terms)), meanings)
        causes = {cue.text for cue in compress(wordings.evidence.cues, wordings.is_explained)}
        found["word"] = [ids for ids in found["word"] if model.tokenizer.decode(ids).strip().lower() not in causes]
    config.dropped_cues = {unit: cues for unit, cues in found.items() if cues}
    for unit, cues in config.dropped_cues.items():
        spelled = ", ".join(repr(model.tokenizer.decode(ids).strip()) for ids in cues)
        logger.info(f"Never read as a {unit}, since the link to the label differs between environments: {spelled}")


class UnitIndex:
    """Units that have the same tokens get the same number."""

    def __init__(self, rows: Dataset, token_flags: torch.Tensor, unit: str, max_words: Mapping[str, int]) -> None:
        texts = [table[0].chunk(0) for table in tables(rows, "input_ids")]
        ends = np.concatenate([part.value_lengths() for part in texts]).cumsum()
        # The texts are laid end to end, with a token of padding behind each.
        self._ids = np.insert(np.concatenate([part.flatten() for part in texts]).astype(np.int32), ends, NONE)
        text_starts = np.append(0, ends + np.arange(1, len(ends) + 1))
        cuts = text_starts[np.unique(text_starts // TOKENS_AT_ONCE, return_index=True)[1]]
        parts = []
        for offset, ids in zip(cuts, np.split(self._ids, cuts[1:]), strict=True):
            row = torch.from_numpy(np.append(ids, NONE))[None]
            unit_of = number_units(row.clamp(min=0), row >= 0, token_flags, unit, max_words)[0].numpy()
            edges = np.flatnonzero(np.diff(unit_of, prepend=NONE - 1))  # the last one starts the final padding
            edges, is_unit = np.append(edges, len(unit_of)), unit_of[edges] >= 0
            hashes = _hashes(row[0].numpy(), edges)
            parts.append((edges[:-1][is_unit] + offset, edges[1:][is_unit] + offset, hashes[is_unit]))
        self._starts, self._ends, hashes = map(np.concatenate, zip(*parts, strict=True))  # (occurrences,)
        self._numbers = pandas.factorize(hashes)[0]
        # Units that follow each other with no special token between them. The last entry is for beyond the ends.
        self._runs = np.append((self._starts != np.roll(self._ends, 1)).cumsum(dtype=np.int32), NONE)
        self._bounds = np.searchsorted(self._starts, text_starts)  # (texts + 1,); in the occurrences
        self.is_new_text = ~pandas.Index(_hashes(self._numbers, self._bounds)).duplicated()

    def spelling(self, number: int) -> list[int]:
        first = np.argmax(self._numbers == number)
        return self._ids[self._starts[first] : self._ends[first]].tolist()

    def contexts(self, number: int, reach: int, most: int) -> np.ndarray:
        """(occurrences, 2 * reach + 1): the unit in the middle of its neighbours, or of `NONE` beyond any gap."""
        places = np.flatnonzero(self._numbers == number)[:most, None]
        around = (places + np.arange(-reach, reach + 1)).clip(-1, len(self._numbers))
        return np.where(self._runs[around] == self._runs[places], self._numbers.take(around, mode="clip"), NONE)

    def table(self, texts: np.ndarray, min_rows: int) -> CueTable:
        """Build the table of the chosen texts, and of the units that at least `min_rows` of them hold."""
        shape = (len(texts), self._numbers.max(initial=NONE) + 1)
        holds = sparse.csr_array((np.ones(len(self._numbers), bool), self._numbers, self._bounds), shape)[texts].tocsc()
        holds.sum_duplicates()
        table = CueTable(range(shape[1]), holds)
        return table.take(np.flatnonzero(table.sizes >= min_rows))


def _hashes(items: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each run of numbers from one bound to the next."""
    places = np.arange(len(items)) - np.repeat(bounds[:-1], np.diff(bounds))
    sums = pandas.util.hash_array(items.astype(np.int64) + 1 + (places << 32)).cumsum()
    return np.diff(np.insert(sums, 0, 0)[bounds])


def unstable_cues(
    rows: Dataset,
    token_flags: torch.Tensor,
    max_words: Mapping[str, int],
    in_families: bool = False,
    groups: np.ndarray | None = None,
) -> DroppedCues:
    """Find the cues to drop.

    Args:
        in_families: Also test phrases together. It is for a game too short to find many wordings of one shortcut.
        groups: (rows,). A cue is stored, so it must be in several.
    """
    tokens = sum(len(table[0].chunk(0).flatten()) for table in tables(rows, "input_ids"))
    chosen = np.random.default_rng(0).random(len(rows)) * tokens < MAX_TOKENS
    groups = (np.arange(len(rows)) if groups is None else groups)[chosen]
    rows = subset(rows, chosen)
    given, environments = np.array(list(values(rows, "labels"))), numbered(values(rows, ENV))
    labels = [numbered(own) for own in given.reshape(len(rows), -1).T]  # one question, or one for each label
    words, phrases = (UnitIndex(rows, token_flags, unit, max_words) for unit in ("word", "phrase"))

    def is_word(word: int) -> bool:  # without its punctuation no text could be cut into phrases
        return word != NONE and not token_flags[words.spelling(word)[-1]] & TokenFlag.ENDS_PHRASE

    runs: list[list[int]] = []
    for word in filter(is_word, _unstable(words, labels, environments, groups)):
        if not any(word in run for run in runs):
            runs.append(_grow(words.contexts(word, REACH, CONTEXTS), is_word))
    joined = [[token for word in run for token in words.spelling(word)] for run in runs]
    whole = map(phrases.spelling, _unstable(phrases, labels, environments, groups, in_families))
    found = {"phrase": [phrase for phrase in whole if phrase not in joined], "word": joined}
    return {unit: cues for unit, cues in found.items() if cues}


def _grow(contexts: np.ndarray, is_word: Callable[[int], bool]) -> list[int]:
    """A word with the neighbours that it nearly always has. Part of a signature would still give it away."""
    usual = np.sort(contexts, axis=0)[len(contexts) // 2]  # what most contexts hold is also their median
    fixed = np.where((contexts == usual).mean(0) >= FIXED_SHARE, usual, NONE).tolist()
    before, after = (list(takewhile(is_word, side)) for side in (reversed(fixed[:REACH]), fixed[REACH:]))
    return before[::-1] + after


def _unstable(
    units: UnitIndex,
    questions: list[np.ndarray],
    environments: np.ndarray,
    groups: np.ndarray,
    in_families: bool = False,
) -> list[int]:
    """Return the units whose link differs to the question that they tell most of. The clearest come first."""
    is_new, classes = units.is_new_text, max(labels.max() for labels in questions) + 1  # a copy is no new evidence
    table = units.table(is_new, MIN_TEXTS).commonest(MAX_CELLS // classes // (environments.max() + 1))
    tallies = [table.counts(labels[is_new], environments[is_new]) for labels in questions]
    # A word that is one label's cause also goes with the labels that come with it, in some places more than in others.
    told = np.argmax([neg_log_p(counts.sum(1, keepdims=True), totals.sum(0)[None]) for counts, totals in tallies], 0)
    found = []
    for question, (counts, totals) in enumerate(tallies):
        places = outliers(counts, totals)
        if in_families:
            others = np.setdiff1d(np.arange(len(counts)), places)
            places = np.append(places, others[families(counts[others], totals)])
        for place in places[told[places] == question][:MAX_CUES]:
            if len(set(groups[is_new][table.rows_with(place)])) >= MIN_ROWS:
                found.append(table.cues[place])
    return found
