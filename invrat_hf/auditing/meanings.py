"""How unlike a cause a cue is. A cause shares its link to the label with words of like meaning; a shortcut does not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.preprocessing import normalize

from ..model.inputs.units import Precomputed
from ..model.modeling import InvRatModel
from .evidence import Evidence

Meanings = Callable[[Sequence[str]], np.ndarray]  # a vector for each word or phrase

WORDS, CANDIDATES = 2000, 300  # the commonest words and the strongest cues, that are encoded
MIN_WORDS, RIDGE = 10, 5.0
LEAST_VARIANCE = 0.02  # of a cue's log-odds, so that in a large file a faint link does not count as a strong one
UNKNOWN = 0.55  # the share that is taken to be unexplained where there are no meanings
GIVES_AWAY = 0.9  # no cause is in this much more of one class's texts than of the others'


def meanings_by(model: InvRatModel, precomputed: Precomputed | None) -> Meanings | None:
    """Return the function that gives wordings their vectors, if the model has a frozen encoder of single texts."""
    if not model.config.freeze_encoder or model.predictor.trunk is None or model.config.reads_pairs:
        return None

    def vectors(wordings: Sequence[str]) -> np.ndarray:
        ids = [row or [0] for row in model.processor.bare_ids(wordings)]
        tokens = torch.from_numpy(np.concatenate(ids)).to(model.device)
        numbers = torch.repeat_interleave(tokens.new_tensor([len(row) for row in ids]))
        if precomputed and precomputed.vectors:
            return precomputed.vectors(tokens, numbers).cpu().numpy()
        return model.predictor.vectors(tokens, numbers, len(ids))[0].cpu().numpy()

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
    """The cues with the best `scores` are weighed against their meaning. The others count as explained."""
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
    """Weighted ridge regression of the log-odds on the vectors. Each row's prediction leaves that row out."""
    features = np.c_[vectors, np.ones(len(vectors))]
    inverse = np.linalg.inv(features.T * weights @ features + RIDGE * np.eye(features.shape[1]))
    residuals = odds - features @ inverse @ (features.T * weights @ odds)
    return odds - residuals / (1 - weights * ((features @ inverse) * features).sum(1))[:, None]


def _no_stranger_than_their_words(evidence: Evidence, found: Links) -> None:
    """A phrase's vector is unlike any word's, so "waste of time" takes the word of "waste" that it is a cause."""
    words = {evidence.cues[cue].text: cue for cue in found.vectors if evidence.is_word[cue]}
    for cue in found.vectors.keys() - words.values():
        parts = [words[token] for token in evidence.cues[cue].tokens if token in words]
        for part in parts:
            if found.leaning[part] == found.leaning[cue] and found.strength[part] >= found.strength[cue] / 2:
                found.unexplained[cue] = min(found.unexplained[cue], found.unexplained[part])
                found.expected[cue] = max(found.expected[cue], found.expected[part])
