"""Where each distinct word or phrase of encoded rows occurs. All is kept in arrays, since there are millions."""

from collections.abc import Mapping

import numpy as np
import pandas
import torch
from datasets import Dataset
from scipy import sparse

from ..cues.table import CueTable
from ..data.spooling import tables
from ..model.inputs.dropped_cues import number_units

NONE = -1
TOKENS_AT_ONCE = 50_000  # so that the work stays in the processor's cache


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
        """Of the chosen texts, and the units that at least `min_rows` of them hold."""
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
