"""Fit the predictor over a frozen encoder of texts, out of fold, and join it with any votes that it had."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
from ..model.inputs.units import Precomputed, Units
from ..model.modeling import InvRatModel
from . import stacking
from .batching import offsets_of, token_counts, with_offsets, within_tokens
from .confound_search import find_confound
from .features import VectorCache, unit_keys
from .feeding import Feed
from .stacking import Ensemble, Examples, Voter, stack_each_label, stack_out_of_fold, vote_basis

logger = logging.getLogger(__name__)


NGRAM_TOKENS, SPELLED_TOKENS = 7_000_000, 1_000_000  # the most that n-grams, and their letters, are fitted on
MAX_NGRAMS, MAX_VOTES = 500_000, 4_000_000  # the second is n-grams times classes
WORDS_SHOWN, RARE = 6, 0.02


def batches_of_units(
    model: InvRatModel, encoded: Dataset, device: Any = "cpu", precomputed: Precomputed | None = None
) -> Iterator[Units]:
    flags = model.token_flags.to(device)
    rows = encoded.select_columns([name for name in ("input_ids", "folds") if name in encoded.column_names])
    for batch in rows.with_format("numpy").iter(64):
        ids, attended = padded(batch["input_ids"], model.config.pad_token_id).values()
        units = model.processor.find_units(ids.to(device), attended.to(device), None, flags)[0]
        units.folds = torch.tensor(batch["folds"], device=device) if "folds" in batch else None
        units.precomputed = precomputed or units.precomputed
        yield units


def encode_ahead(model: InvRatModel, feed: Feed, *sets: Dataset) -> None:
    """Put the vectors of these rows' units in the feed's cache, if it has one."""
    if isinstance(cache := feed.precomputed.vectors, VectorCache):
        batches = (batch for rows in sets for batch in batches_of_units(model, rows))
        units = (unit for batch in batches for unit in unit_keys(*cache.trunk.unit_tokens(batch)))
        cache.learn(units, shown=not feed.plan.args.disable_tqdm)


def _summing(units: Units) -> sparse.csr_array:
    """Return the (texts, units) matrix that adds up votes as `UnitOutput` does."""
    texts = units.present.nonzero()[:, 0].cpu().numpy()
    weights = (np.bincount(texts)[texts] ** -0.5).astype(np.float32)
    return sparse.csr_array((weights, (texts, np.arange(len(texts)))), shape=(len(units.inputs), len(texts)))


def shared_ngrams(model: InvRatModel, encoded: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of the tokens and pairs that a model may store, and how many of the rows have each."""
    is_copy, keys, texts, start = np.fromiter(values(encoded, "is_copy"), bool), [], [], 0
    for units in batches_of_units(model, encoded):
        (tokens, numbers), count = units.inside(units.present), len(units.inputs)
        found = ngram_keys(tokens, numbers, len(model.token_flags))
        key, text = np.divmod(np.unique((found * count + units.present.nonzero()[numbers, 0])[found >= 0]), count)
        keys.append(key)
        texts.append(is_copy[start + text])
        start += count
    return shared_keys(np.concatenate(keys), np.concatenate(texts), len(encoded))


def fit_predictor(model: InvRatModel, feed: Feed) -> None:
    """Fit the n-grams to all rows, and the vectors and the voters' weights to the sample that was encoded.

    The feed gets the fits without each fold, and the offsets of a confound if one is found.
    """
    predictor, rows, sample = model.predictor, within_tokens(feed.encoded, NGRAM_TOKENS), feed.sample
    if len(rows) < len(feed.encoded):
        logger.info(f"The n-grams learn from {len(rows):,} of the {len(feed.encoded):,} training rows, at random.")
    table = predictor.ngrams.cpu()
    grams = _ngram_examples(model, rows)
    sampled = grams if len(sample) == len(rows) else _ngram_examples(model, sample)
    summing, units = _unit_features(model, sample, feed.precomputed)
    vectors = Examples.of(summing @ units, sample, model.config.num_labels)
    if feed.plan.drops_cues and grams.offsets is None and (kinds := _confounds(model, sample, sampled, vectors)).any():
        guessed = kinds if sampled is grams else np.stack([_guessed(own, sampled, grams) for own in kinds.T], 1)
        rows, sample = with_offsets(rows, guessed, grams.classes), with_offsets(sample, kinds, grams.classes)
        grams.offsets, vectors.offsets = offsets_of(rows), offsets_of(sample)
    of_ngrams: list[Voter] = [stacking.fit_tfidf_svm, stacking.fit_nbsvm]
    if model.config.ngram_count and token_counts(rows).sum() <= SPELLED_TOKENS:
        of_ngrams.append(stacking.character_svm(_spellings(model)))
    of_vectors = {} if predictor.trunk is None else stacking.logistic_voters(vote_basis(vectors, summing, units))
    ensembles = [
        Ensemble(dict.fromkeys(of_ngrams, 0.1 if of_vectors else 0.4), grams, sampled.features),
        Ensemble(of_vectors, vectors, vectors.features),
    ]
    stack = stack_each_label if model.config.target.has_several else stack_out_of_fold
    votes, weights = map(torch.from_numpy, stack(ensembles, vectors))
    table.votes, predictor.weights = votes[-1].clone(), weights[-1].to(model.device, copy=True)
    table.to(model.device)
    feed.fitted, feed.dataset = rows, sample
    feed.precomputed = replace(feed.precomputed, ngram_votes=votes[:-1], weights=weights[:-1])


def _confounds(model: InvRatModel, sample: Dataset, grams: Examples, vectors: Examples) -> np.ndarray:
    """(rows, 1 or labels): each row's kind, or zeros where there is no confound. The log says what sets them apart."""
    features = vectors.features if model.predictor.trunk is not None else stacking.topics(grams.features)
    environments, folds = (np.fromiter(values(sample, name), np.int64) for name in ("environments", "folds"))
    found = [find_confound(features, own, environments, folds) for own in grams.labels.reshape(len(folds), -1).T]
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
    votes = stacking.fit_tfidf_svm(
        Examples(sampled.features, kinds, np.ones(len(kinds)), sampled.folds, kinds.max() + 1)
    )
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
    for units in batches_of_units(model, rows):
        (tokens, numbers), summing = units.inside(units.present), _summing(units)
        found = table.rows(ngram_keys(tokens, numbers, len(model.token_flags)))
        amounts = numbers.bincount()[numbers].rsqrt() * (found < len(table.keys) - 1)
        cells = (numbers.repeat(2).int().numpy(), found.flatten().int().numpy())
        by_unit = sparse.csr_array((amounts.flatten().numpy(), cells), shape=(summing.shape[1], len(table.keys)))
        blocks.append(sparse.csr_matrix(summing @ by_unit))
    return Examples.of(sparse.vstack(blocks, format="csr"), rows, model.config.num_labels)


def _unit_features(model: InvRatModel, rows: Dataset, precomputed: Precomputed) -> tuple[Any, np.ndarray]:
    """Return the (texts, units) matrix that adds up votes, and the units' (units, hidden + 1) features."""
    predictor = model.predictor
    batches = batches_of_units(model, rows, model.device, precomputed)
    summings, parts = zip(*((_summing(units), predictor.unit_vectors(units)[0]) for units in batches), strict=True)
    features = standardize_vectors(predictor, torch.cat(parts), predictor.centre.any())
    return sparse.block_diag(summings, format="csr"), features


def standardize_vectors(head: Any, vectors: torch.Tensor, is_settled: bool = False) -> np.ndarray:
    """Return centred vectors of mean square length 1, and a column of ones.

    They set the head's `centre` and `spread`, unless those are settled: earlier votes would lose their meaning.
    """
    if not is_settled:
        variances = vectors.var(0, correction=0)
        spread = variances * len(variances) if head.spread.ndim else variances.sum()
        head.centre, head.spread = vectors.mean(0).nan_to_num(), spread.sqrt().nan_to_num().clamp(min=1e-3)
    return torch.nn.functional.pad((vectors - head.centre) / head.spread, (0, 1), value=1.0).cpu().numpy()


def _spellings(model: InvRatModel) -> list[str]:
    keys, decoder = model.predictor.ngrams.keys, model.tokenizer.backend_tokenizer.decoder
    tokens = model.tokenizer.convert_ids_to_tokens(keys[keys < len(model.token_flags)].tolist())
    return [f"{surface_of(token or '', decoder)} " for token in tokens] + [""] * (len(keys) - len(tokens))


@dataclass
class EarlierVotes:
    """What a model over a frozen encoder knew before a run. The votes are calibrated."""

    keys: Tensor  # (ngrams,)
    ngram_votes: Tensor  # (ngrams, classes)
    weights: Tensor  # (hidden + 1, classes)
    bias: Tensor  # (classes,)
    relevance: Tensor | None

    @classmethod
    def of(cls, model: InvRatModel) -> "EarlierVotes":
        predictor, config = model.predictor, model.config
        gain, table = config.logit_scale * predictor.log_gain.exp().item(), predictor.ngrams
        relevance = None if model.generator is None else model.generator.relevance.cpu().clone()
        votes, weights = (gain * part.cpu() for part in (table.votes[:-1], predictor.weights))
        return cls(table.keys[:-1].cpu(), votes, weights, torch.tensor(config.logit_bias), relevance)


def earlier_votes(model: InvRatModel) -> EarlierVotes | None:
    """Return None unless the model has been fitted over a frozen encoder."""
    if model.config.logit_bias is None:
        return None
    if model.config.inputs.is_solved or model.beside is not None:
        logger.warning("The votes of columns and patches are fitted afresh. To keep them, train on the old rows too.")
    return EarlierVotes.of(model) if model.config.freeze_encoder else None


def join_votes(model: InvRatModel, earlier: EarlierVotes) -> None:
    """Take the mean of the two fits. An n-gram that only one of them knows keeps its whole vote."""
    later, predictor, config = EarlierVotes.of(model), model.predictor, model.config
    gain = config.logit_scale * predictor.log_gain.exp().item()
    keys, places, counts = torch.cat([earlier.keys, later.keys]).unique(return_inverse=True, return_counts=True)
    table = NgramTable(len(keys), config.num_labels)
    table.keys[:-1] = keys
    table.votes.index_add_(0, places, torch.cat([earlier.ngram_votes, later.ngram_votes]) / counts[places, None] / gain)
    predictor.ngrams, config.ngram_count = table.to(model.device), len(keys)
    predictor.weights = ((earlier.weights + later.weights) / 2 / gain).to(model.device)
    config.logit_bias = ((earlier.bias + later.bias) / 2).tolist()
    if earlier.relevance is not None and earlier.relevance.any() and not model.generator.relevance.any():
        model.generator.relevance = earlier.relevance.to(model.device).expand_as(model.generator.relevance).clone()
