"""Fit the predictor over a frozen encoder before the game, in a way that is the same on every seed."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy import sparse
from torch import Tensor

from ..data.spooling import values
from ..model.encoders.ngrams import NgramTable, ngram_keys
from ..model.inputs.privacy import shared_keys
from ..model.inputs.text import padded
from ..model.inputs.tokenization import surface_of
from ..model.inputs.units import Units
from ..model.modeling import InvRatModel
from ..model.networks.voting import FoldFits
from . import voters
from .confound_search import hidden_confound
from .confounds import offsets_of, with_offsets
from .election import Election
from .sampling import token_counts, within_tokens
from .voters import Examples, Voter

logger = logging.getLogger(__name__)

NGRAM_TOKENS, SPELLED_TOKENS = 7_000_000, 1_000_000  # the most that n-grams, and their letters, are fitted on
MAX_NGRAMS, MAX_VOTES = 500_000, 4_000_000  # the second is n-grams times classes
SMOOTH, SHARP = 1.0, 20.0  # two strengths of fit for the vectors; many close classes need the second
WORDS_SHOWN, RARE = 6, 0.02


@dataclass
class Cut:
    """Some texts' units, one after another."""

    tokens: Tensor  # (tokens,)
    numbers: Tensor  # (tokens,); each one's unit
    texts: Tensor  # (units,); each one's text
    count: int  # of texts

    def summing(self) -> sparse.csr_array:
        """(texts, units): adds up the units' votes as `UnitReading` does."""
        texts = self.texts.numpy()
        weights = (np.bincount(texts)[texts] ** -0.5).astype(np.float32)
        return sparse.csr_array((weights, (texts, np.arange(len(texts)))), shape=(self.count, len(texts)))


def batches_of_units(model: InvRatModel, encoded: Dataset, device: Any = "cpu") -> Iterator[Units]:
    flags = model.token_flags.to(device)
    rows = encoded.select_columns([name for name in ("input_ids", "folds") if name in encoded.column_names])
    for batch in rows.with_format("numpy").iter(64):
        ids, attended = padded(batch["input_ids"], model.config.pad_token_id).values()
        units = model.processor.find_units(ids.to(device), attended.to(device), None, flags)[0]
        units.folds = torch.tensor(batch["folds"], device=device) if "folds" in batch else None
        yield units


def cuts(model: InvRatModel, encoded: Dataset) -> Iterator[Cut]:
    for units in batches_of_units(model, encoded):
        yield Cut(*units.inside(units.present), units.present.nonzero()[:, 0], len(units.inputs))


def shared_ngrams(model: InvRatModel, encoded: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of the tokens and pairs that a model may store, and how many of the rows have each."""
    is_copy, keys, texts, start = np.fromiter(values(encoded, "is_copy"), bool), [], [], 0
    for cut in cuts(model, encoded):
        found = ngram_keys(cut.tokens, cut.numbers, len(model.token_flags))
        key, text = np.divmod(np.unique((found * cut.count + cut.texts[cut.numbers])[found >= 0]), cut.count)
        keys.append(key)
        texts.append(is_copy[start + text])
        start += cut.count
    return shared_keys(np.concatenate(keys), np.concatenate(texts), len(encoded))


def fit_predictor(model: InvRatModel, encoded: Dataset, sample: Dataset, seeks_confound: bool) -> Dataset:
    """The n-grams learn from the `encoded` rows. The vectors, and the trust in each voter, from a `sample` of them.

    Returns the sample, with the offsets of a confound if one was found.
    """
    predictor, rows = model.predictor, within_tokens(encoded, NGRAM_TOKENS)
    if len(rows) < len(encoded):
        logger.info(f"The n-grams learn from {len(rows):,} of the {len(encoded):,} training rows, drawn at random.")
    table = predictor.ngrams.cpu()
    folds, sample_folds = (np.fromiter(values(part, "folds"), np.int64) for part in (rows, sample))
    grams = _ngram_examples(model, rows)
    sampled = grams if len(sample) == len(rows) else _ngram_examples(model, sample)
    vectors = _vector_examples(model, sample)
    if seeks_confound and (kinds := _confounds(model, sample, sampled, vectors)).any():
        guessed = kinds if sampled is grams else np.stack([_guessed(own, sampled, grams) for own in kinds.T], 1)
        rows, sample = with_offsets(rows, guessed, grams.classes), with_offsets(sample, kinds, grams.classes)
        grams.offsets, vectors.offsets = offsets_of(rows), offsets_of(sample)
    of_ngrams: list[Voter] = [voters.by_rarity, voters.by_leaning]
    if model.config.ngram_count and token_counts(rows).sum() <= SPELLED_TOKENS:
        of_ngrams.append(voters.by_spelling(_spellings(model)))
    of_vectors = [voters.of_vectors(strength) for strength in (SMOOTH, SHARP) if predictor.trunk is not None]
    election = Election(of_ngrams, of_vectors, grams, folds, sampled.features, vectors, sample_folds)
    votes, weights = map(torch.from_numpy, election.for_each_label() if grams.labels.ndim > 1 else election.held())
    table.votes, predictor.weights = votes[-1].clone(), weights[-1].to(model.device, copy=True)
    predictor.fold_fits = FoldFits(votes[:-1], weights[:-1])
    table.to(model.device)
    return sample


def _confounds(model: InvRatModel, sample: Dataset, grams: Examples, vectors: Examples) -> np.ndarray:
    """(rows, 1 or labels): each row's kind, or zeros where there is no confound. The log says what sets them apart."""
    features = vectors.features if model.predictor.trunk is not None else voters.topics(grams.features)
    environments, folds = (np.fromiter(values(sample, name), np.int64) for name in ("environments", "folds"))
    found = [hidden_confound(features, own, environments, folds) for own in grams.labels.reshape(len(folds), -1).T]
    for label, kinds in enumerate(found):
        if kinds is not None:
            words = np.array([word.strip() * bool(re.fullmatch(r" \w+ ", word)) for word in _spellings(model)])
            named = (", ".join(words[places]) for places in _telling(grams.features, kinds, words != ""))
            whose = f"the label {model.config.id2label[label]!r}" if len(found) > 1 else "its label"
            logger.warning(
                f"The link between a text's kind and {whose} differs between environments, so the model learns to "
                f"ignore the kind. The kinds have words such as: {'; or '.join(named)}."
            )
    return np.stack([np.zeros_like(folds) if kinds is None else kinds for kinds in found], 1)


def _guessed(kinds: np.ndarray, sampled: Examples, grams: Examples) -> np.ndarray:
    """Give the rows that are not encoded the kind that their n-grams suggest."""
    votes = voters.by_rarity(Examples(sampled.features, kinds, np.ones(len(kinds)), kinds.max() + 1))
    return np.asarray((grams.features @ votes).argmax(1))


def _telling(features: Any, kinds: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(kinds, `WORDS_SHOWN`): the features that are far commoner in each kind than in the others."""
    inside = np.eye(kinds.max() + 1)[kinds].T @ features.sign()
    outside, sizes = inside.sum(0) - inside, np.bincount(kinds)[:, None]
    ratios = (inside / sizes + RARE) / (outside / (len(kinds) - sizes) + RARE)
    return np.argsort(-ratios * allowed, axis=1, kind="stable")[:, :WORDS_SHOWN]


def choose_ngrams(model: InvRatModel, encoded: Dataset) -> None:
    """Give the predictor a table of the n-grams that may be stored; where there is no room for all, the commonest."""
    (keys, counts), classes = shared_ngrams(model, within_tokens(encoded, NGRAM_TOKENS)), model.config.num_labels
    order = np.argsort(-counts, kind="stable")[: min(MAX_NGRAMS, MAX_VOTES // classes)]
    table = NgramTable(len(order), classes)
    table.keys[:-1] = torch.from_numpy(np.sort(keys[order]))
    model.predictor.ngrams, model.config.ngram_count = table, len(order)


def _ngram_examples(model: InvRatModel, rows: Dataset) -> Examples:
    table, blocks = model.predictor.ngrams, []
    for cut in cuts(model, rows):
        found = table.rows(ngram_keys(cut.tokens, cut.numbers, len(model.token_flags)))
        amounts = cut.numbers.bincount()[cut.numbers].rsqrt() * (found < len(table.keys) - 1)
        cells = (cut.numbers.repeat(2).int().numpy(), found.flatten().int().numpy())
        by_unit = sparse.csr_array((amounts.flatten().numpy(), cells), shape=(len(cut.texts), len(table.keys)))
        blocks.append(sparse.csr_matrix(cut.summing() @ by_unit))
    return _examples(sparse.vstack(blocks, format="csr"), rows, model)


def _vector_examples(model: InvRatModel, rows: Dataset) -> Examples:
    """Also settles the centre and the spread of the vectors."""
    predictor, summings, parts = model.predictor, [], []
    for cut in cuts(model, rows):
        summings.append(cut.summing())
        parts.append(predictor.vectors(cut.tokens.to(model.device), cut.numbers.to(model.device), len(cut.texts))[0])
    vectors = torch.cat(parts)
    if not predictor.centre.any():  # or earlier votes would lose their meaning
        predictor.centre = vectors.mean(0).nan_to_num()
        predictor.spread = vectors.var(0, correction=0).sum().sqrt().nan_to_num().clamp(min=1e-3)
    features = torch.nn.functional.pad((vectors - predictor.centre) / predictor.spread, (0, 1), value=1.0)
    return _examples(sparse.block_diag(summings, format="csr") @ features.cpu().numpy(), rows, model)


def _examples(features: np.ndarray, rows: Dataset, model: InvRatModel) -> Examples:
    labels, weights = (np.array(list(values(rows, name))) for name in ("labels", "weights"))
    return Examples(features, labels, weights / weights.mean(), model.config.num_labels, offsets_of(rows))


def _spellings(model: InvRatModel) -> list[str]:
    keys, decoder = model.predictor.ngrams.keys, model.tokenizer.backend_tokenizer.decoder
    tokens = model.tokenizer.convert_ids_to_tokens(keys[keys < len(model.token_flags)].tolist())
    return [f"{surface_of(token or '', decoder)} " for token in tokens] + [""] * (len(keys) - len(tokens))
