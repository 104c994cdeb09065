"""Find the words and phrases that are plainly shortcuts, by counting, before training.

The generator can only drop a whole phrase, so a shortcut inside a useful one would come along with it. And counts
show a smaller difference between environments than the game can feel.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise, takewhile

import numpy as np
import torch
from datasets import Dataset

from ..data.columns import ENV
from ..data.splits import numbered
from ..data.spooling import subset, tables, values
from ..dropped_cues import Cues, number_units
from ..evaluation.association import outliers
from ..segmentation import TokenFlag

MAX_CUES = 50  # of each kind
MIN_TEXTS = 20
MAX_TOKENS = 3_000_000  # more are sampled
MAX_CELLS = 5_000_000  # of all cues' tables together; past it, only the commonest cues are tested
REACH, CONTEXTS, FIXED_SHARE = 8, 500, 0.8
ID_TYPE = np.dtype(np.int32)


def unstable_cues(rows: Dataset, token_flags: torch.Tensor) -> Cues:
    """Of encoded rows."""
    tokens = sum(len(table[0].chunk(0).flatten()) for table in tables(rows, "input_ids"))
    rows = subset(rows, np.random.default_rng(0).random(len(rows)) * tokens < MAX_TOKENS)
    words, phrases = (_unstable(rows, token_flags, unit) for unit in ("word", "phrase"))

    def is_word(word: bytes) -> bool:  # without its punctuation no text could be cut into phrases
        return not token_flags[np.frombuffer(word, ID_TYPE)[-1]] & TokenFlag.ENDS_PHRASE

    runs: list[list[bytes]] = []
    for word, contexts in _contexts(rows, token_flags, list(filter(is_word, words))).items():
        if not any(word in run for run in runs):
            runs.append(_grow(contexts, is_word))
    joined = [b"".join(run) for run in runs]
    found = {"phrase": [phrase for phrase in phrases if phrase not in joined], "word": joined}
    return {unit: [np.frombuffer(cue, ID_TYPE).tolist() for cue in own] for unit, own in found.items() if own}


def _contexts(rows: Dataset, token_flags: torch.Tensor, words: list[bytes]) -> dict[bytes, list[list[bytes]]]:
    """Some of each word's occurrences, in the middle of `REACH` words on either side."""
    contexts: dict[bytes, list[list[bytes]]] = {word: [] for word in words}
    for text in _texts(rows, token_flags, "word") if words else ():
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


def _unstable(rows: Dataset, token_flags: torch.Tensor, unit: str) -> list[bytes]:
    """Each is spelled by the bytes of its token ids. The clearest come first."""
    cells = np.stack([numbered(values(rows, name)) for name in (ENV, "labels")], axis=1)
    totals = np.zeros(cells.max(0) + 1, dtype=int)
    tallies: defaultdict[tuple[int, int], Counter[bytes]] = defaultdict(Counter)
    seen = set()
    for (environment, label), text in zip(cells.tolist(), _texts(rows, token_flags, unit), strict=True):
        if (key := hash(tuple(text))) not in seen:  # a repeated text is no new evidence
            seen.add(key)
            totals[environment, label] += 1
            tallies[environment, label].update(set(text))

    overall = Counter[bytes]()
    for tally in tallies.values():
        overall.update(tally)
    tested = sorted((cue for cue in overall if overall[cue] >= MIN_TEXTS), key=lambda cue: (-overall[cue], cue))
    tested = tested[: MAX_CELLS // totals.size]
    counts = np.zeros((len(tested), *totals.shape), dtype=int)
    for (environment, label), tally in tallies.items():
        counts[:, environment, label] = [tally[cue] for cue in tested]
    return [tested[at] for at in outliers(counts, totals)[:MAX_CUES]]


def _texts(rows: Dataset, token_flags: torch.Tensor, unit: str) -> Iterator[list[bytes]]:
    for table in tables(rows, "input_ids"):
        # A table's texts are cut up as one, with a token of padding behind each.
        column = table[0].chunk(0)
        ids = np.insert(column.flatten().to_numpy().astype(ID_TYPE), np.cumsum(column.value_lengths()), -1)
        joined = torch.from_numpy(ids)[None].long()
        unit_of = number_units(joined.clamp(min=0), joined >= 0, token_flags, unit)[0].numpy()
        edges = np.flatnonzero(np.diff(unit_of, prepend=-1, append=-1))
        bounds = np.stack([edges[:-1], edges[1:]], axis=1)[unit_of[edges[:-1]] >= 0]
        spelled = ids.tobytes()
        cues = [spelled[start:end] for start, end in (bounds * ID_TYPE.itemsize).tolist()]
        cuts = [0, *np.searchsorted(bounds[:, 0], np.flatnonzero(ids < 0)).tolist()]
        yield from (cues[first:last] for first, last in pairwise(cuts))
