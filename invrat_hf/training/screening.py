"""Find the words and phrases that are plainly shortcuts, by counting, before training.

The generator can only drop a whole phrase, so a shortcut inside a useful one would come along with it. And counts
show a smaller difference between environments than the game can feel.
"""

from collections.abc import Callable, Mapping
from itertools import takewhile

import numpy as np
import torch
from datasets import Dataset

from ..cues.association import families, neg_log_p, outliers
from ..data.columns import ENV
from ..data.splits import numbered
from ..data.spooling import subset, tables, values
from ..model.inputs.dropped_cues import DroppedCues
from ..model.inputs.segmentation import TokenFlag
from .unit_index import NONE, UnitIndex

MAX_CUES = 50  # of each kind
MIN_TEXTS = 20
MAX_TOKENS = 3_000_000  # more are sampled
MAX_CELLS = 5_000_000  # of all cues' tables together; past it, only the commonest cues are tested
REACH, CONTEXTS, FIXED_SHARE = 8, 500, 0.8


def unstable_cues(
    rows: Dataset, token_flags: torch.Tensor, max_words: Mapping[str, int], in_families: bool = False
) -> DroppedCues:
    """Of encoded rows. `in_families` is for a game that is too short to find many wordings of one shortcut."""
    tokens = sum(len(table[0].chunk(0).flatten()) for table in tables(rows, "input_ids"))
    rows = subset(rows, np.random.default_rng(0).random(len(rows)) * tokens < MAX_TOKENS)
    given, environments = np.array(list(values(rows, "labels"))), numbered(values(rows, ENV))
    labels = [numbered(own) for own in given.reshape(len(rows), -1).T]  # one question, or one for each label
    words, phrases = (UnitIndex(rows, token_flags, unit, max_words) for unit in ("word", "phrase"))

    def is_word(word: int) -> bool:  # without its punctuation no text could be cut into phrases
        return word != NONE and not token_flags[words.spelling(word)[-1]] & TokenFlag.ENDS_PHRASE

    runs: list[list[int]] = []
    for word in filter(is_word, _unstable(words, labels, environments)):
        if not any(word in run for run in runs):
            runs.append(_grow(words.contexts(word, REACH, CONTEXTS), is_word))
    joined = [[token for word in run for token in words.spelling(word)] for run in runs]
    whole = map(phrases.spelling, _unstable(phrases, labels, environments, in_families))
    found = {"phrase": [phrase for phrase in whole if phrase not in joined], "word": joined}
    return {unit: cues for unit, cues in found.items() if cues}


def _grow(contexts: np.ndarray, is_word: Callable[[int], bool]) -> list[int]:
    """A word with the neighbours that it nearly always has. Part of a signature would still give it away."""
    usual = np.sort(contexts, axis=0)[len(contexts) // 2]  # what most contexts hold is also their median
    fixed = np.where((contexts == usual).mean(0) >= FIXED_SHARE, usual, NONE).tolist()
    before, after = (list(takewhile(is_word, side)) for side in (reversed(fixed[:REACH]), fixed[REACH:]))
    return before[::-1] + after


def _unstable(
    units: UnitIndex, questions: list[np.ndarray], environments: np.ndarray, in_families: bool = False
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
        found += [table.cues[place] for place in places[told[places] == question][:MAX_CUES]]
    return found
