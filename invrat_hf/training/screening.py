"""Find the words and phrases that are plainly shortcuts, by counting, before training.

The generator can only drop a whole phrase, so a shortcut inside a useful one would come along with it. And counts
show a smaller difference between environments than the game can feel.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise, takewhile

import numpy as np
import torch
from datasets import Dataset

from ..cues.association import families, outliers
from ..cues.table import CueTable
from ..data.columns import ENV
from ..data.splits import numbered
from ..data.spooling import subset, tables, values
from ..model.inputs.dropped_cues import DroppedCues, number_units
from ..model.inputs.segmentation import TokenFlag

MAX_CUES = 50  # of each kind
MIN_TEXTS = 20
MAX_TOKENS = 3_000_000  # more are sampled
MAX_CELLS = 5_000_000  # of all cues' tables together; past it, only the commonest cues are tested
REACH, CONTEXTS, FIXED_SHARE = 8, 500, 0.8
ID_TYPE = np.dtype(np.int32)
Cutter = Callable[[str], Iterator[list[bytes]]]  # from the name of a unit to each text's units


def unstable_cues(
    rows: Dataset, token_flags: torch.Tensor, max_words: Mapping[str, int], in_families: bool = False
) -> DroppedCues:
    """Of encoded rows. `in_families` is for a game that is too short to find many wordings of one shortcut."""
    tokens = sum(len(table[0].chunk(0).flatten()) for table in tables(rows, "input_ids"))
    rows = subset(rows, np.random.default_rng(0).random(len(rows)) * tokens < MAX_TOKENS)
    cut = partial(_texts, rows, token_flags, max_words)
    labels, environments = (numbered(values(rows, name)) for name in ("labels", ENV))
    words, phrases = (
        _unstable(cut, "word", labels, environments),
        _unstable(cut, "phrase", labels, environments, in_families),
    )

    def is_word(word: bytes) -> bool:  # without its punctuation no text could be cut into phrases
        return not token_flags[np.frombuffer(word, ID_TYPE)[-1]] & TokenFlag.ENDS_PHRASE

    runs: list[list[bytes]] = []
    for word, contexts in _contexts(cut, list(filter(is_word, words))).items():
        if not any(word in run for run in runs):
            runs.append(_grow(contexts, is_word))
    joined = [b"".join(run) for run in runs]
    found = {"phrase": [phrase for phrase in phrases if phrase not in joined], "word": joined}
    return {unit: [np.frombuffer(cue, ID_TYPE).tolist() for cue in cues] for unit, cues in found.items() if cues}


def _contexts(cut: Cutter, words: list[bytes]) -> dict[bytes, list[list[bytes]]]:
    """Some of each word's occurrences, in the middle of `REACH` words on either side."""
    contexts: dict[bytes, list[list[bytes]]] = {word: [] for word in words}
    for text in cut("word") if words else ():
        padded = [b""] * REACH + text + [b""] * REACH
        for place, word in enumerate(text):
            if word in contexts and len(contexts[word]) < CONTEXTS:
                contexts[word].append(padded[place : place + 2 * REACH + 1])
    return contexts


def _grow(contexts: list[list[bytes]], is_word: Callable[[bytes], bool]) -> list[bytes]:
    """A word with the neighbours that it nearly always has. Part of a signature would still give it away."""
    usual = [Counter(column).most_common(1)[0] for column in zip(*contexts, strict=True)]
    fixed = [word if count >= FIXED_SHARE * len(contexts) and word and is_word(word) else b"" for word, count in usual]
    before, after = (list(takewhile(bool, side)) for side in (reversed(fixed[:REACH]), fixed[REACH:]))
    return before[::-1] + after


def _unstable(
    cut: Cutter, unit: str, labels: np.ndarray, environments: np.ndarray, in_families: bool = False
) -> list[bytes]:
    """Each is spelled by the bytes of its token ids. The clearest come first."""
    is_new: list[bool] = []  # a repeated text is no new evidence

    def distinct(texts: Iterator[list[bytes]]) -> Iterator[list[bytes]]:
        seen = set()
        for text in texts:
            is_new.append((key := hash(tuple(text))) not in seen)
            seen.add(key)
            yield from [text] * is_new[-1]

    table = CueTable.of(distinct(cut(unit)), MIN_TEXTS)
    table = table.commonest(MAX_CELLS // (labels.max() + 1) // (environments.max() + 1))
    counts, totals = table.counts(labels[is_new], environments[is_new])
    places = outliers(counts, totals)
    if in_families:
        others = np.setdiff1d(np.arange(len(counts)), places)
        places = np.append(places, others[families(counts[others], totals)])
    return [table.cues[place] for place in places[:MAX_CUES]]


def _texts(rows: Dataset, token_flags: torch.Tensor, max_words: Mapping[str, int], unit: str) -> Iterator[list[bytes]]:
    for table in tables(rows, "input_ids"):
        # A table's texts are cut up as one, with a token of padding behind each.
        column = table[0].chunk(0)
        ids = np.insert(column.flatten().to_numpy().astype(ID_TYPE), np.cumsum(column.value_lengths()), -1)
        joined = torch.from_numpy(ids)[None].long()
        unit_of = number_units(joined.clamp(min=0), joined >= 0, token_flags, unit, max_words)[0].numpy()
        edges = np.flatnonzero(np.diff(unit_of, prepend=-1, append=-1))
        bounds = np.stack([edges[:-1], edges[1:]], axis=1)[unit_of[edges[:-1]] >= 0]
        spelled = ids.tobytes()
        cues = [spelled[start:end] for start, end in (bounds * ID_TYPE.itemsize).tolist()]
        cuts = [0, *np.searchsorted(bounds[:, 0], np.flatnonzero(ids < 0)).tolist()]
        yield from (cues[first:last] for first, last in pairwise(cuts))
