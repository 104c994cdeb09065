"""How much of a simple classifier's accuracy rests on some cues."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from ..cues.tfidf import linear_fit
from .evidence import Evidence

MAX_ROWS = 20_000
PART = 0.5  # a word goes with a finding that accounts for this share of its texts


def accuracy_resting(evidence: Evidence, findings: Sequence[Sequence[int]]) -> list[float]:
    """For each: what TF-IDF loses, on rows that it has not seen, when these cues are dealt out to them at random."""
    rows = np.random.default_rng(0).permutation(len(evidence.labels))[:MAX_ROWS]
    halves = np.array_split(rows, 2)
    if not findings or min(len(set(evidence.labels[half])) for half in halves) < 2:
        return [0.0] * len(findings)
    columns = np.union1d(np.flatnonzero(evidence.is_word), np.concatenate(findings))
    holds = sparse.csr_matrix(evidence.table.holds[:, columns], dtype=float)
    holds.indices, holds.indptr = sparse.safely_cast_index_arrays(holds)  # as liblinear needs them
    moved = [np.isin(columns, [*cues, *_parts(evidence, cues)]) for cues in findings]
    lost = np.zeros(len(findings))
    for seen, held in (halves, halves[::-1]):
        weigh = TfidfTransformer().fit(holds[seen])
        learner = linear_fit(weigh.transform(holds[seen]), evidence.labels[seen])
        dealt = [holds[held].multiply(~chosen) + holds[np.roll(held, 1)].multiply(chosen) for chosen in moved]
        right = [
            (learner.predict(weigh.transform(way)) == evidence.labels[held]).sum() for way in (holds[held], *dealt)
        ]
        lost += right[0] - np.array(right[1:])
    return (lost.clip(0) / len(rows)).tolist()


def _parts(evidence: Evidence, cues: Sequence[int]) -> list[int]:
    tokens, size = {token for cue in cues for token in evidence.cues[cue].tokens}, len(evidence.rows_with(cues))
    words = np.flatnonzero(evidence.is_word & (PART * evidence.table.sizes <= size))
    return [word for word in words.tolist() if evidence.cues[word].text in tokens]
