"""Turn encoded texts into the arrays of `UnitData`: their units, and each unit's n-grams and vector."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy import sparse
from torch import Tensor

from ..fitting.data import RowData, UnitData
from ..model.encoders.ngrams import NgramTable, ngram_keys
from ..model.inputs.privacy import shared_keys
from ..model.inputs.tokenization import surface_of
from ..model.inputs.units import Units
from ..model.modeling import InvRatModel
from .batching import token_batches
from .job import Job
from .vector_cache import CachedTrunk, unit_keys

MAX_NGRAMS = 500_000
MAX_VOTES = 4_000_000  # n-grams times classes


def batches_of_units(model: InvRatModel, encoded: Dataset) -> Iterator[Units]:
    """Cut the rows into units, a batch at a time and on the CPU."""
    flags = model.token_flags.cpu()
    for batch in token_batches(encoded, model.config.pad_token_id):
        yield model.processor.find_units(batch["input_ids"], batch["attention_mask"], None, flags)[0]


def shared_ngrams(model: InvRatModel, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of the tokens and pairs that a model may store, and how many of the rows have each."""
    keys, rows, start = [], [], 0
    for units in batches_of_units(model, job.encoded):
        (tokens, numbers), count = units.inside(units.present), len(units.inputs)
        found = ngram_keys(tokens, numbers, len(model.token_flags))
        key, row = np.divmod(np.unique((found * count + units.present.nonzero()[numbers, 0])[found >= 0]), count)
        keys.append(key)
        rows.append((start + row).astype(np.int32))
        start += count
    groups = job.private_groups
    holders = np.unique(job.keys, return_inverse=True)[1] if groups is None else groups
    return shared_keys(np.concatenate(keys), np.concatenate(rows), holders, groups is not None)


def choose_ngrams(model: InvRatModel, job: Job) -> None:
    """Give the predictor a table of the n-grams that may be stored; where there is no room for all, the commonest."""
    (keys, counts), classes = shared_ngrams(model, job), model.config.num_labels
    order = np.argsort(-counts, kind="stable")[: min(MAX_NGRAMS, MAX_VOTES // classes)]
    table = NgramTable(len(order), classes)
    table.keys[:-1] = torch.from_numpy(np.sort(keys[order]))
    model.predictor.ngrams, model.config.ngram_count = table.to(model.device), len(order)


def add_ngrams(model: InvRatModel, job: Job) -> np.ndarray:
    """Extend the predictor's table by the n-grams that these rows share, with no votes. Return True at all of those."""
    old, shared = model.predictor.ngrams, torch.from_numpy(shared_ngrams(model, job)[0]).to(model.device)
    keys = torch.cat([old.keys, shared]).unique()
    table = NgramTable(len(keys) - 1, model.config.num_labels)
    table.keys, table.votes = keys, old.votes[old.rows(keys)]
    model.predictor.ngrams, model.config.ngram_count = table, len(keys) - 1
    return torch.isin(keys, shared).cpu().numpy()


def ngram_spellings(model: InvRatModel) -> list[str]:
    """Spell each row of the table of n-grams, with a space where a word starts. Pairs are spelled as ''."""
    keys, decoder = model.predictor.ngrams.keys, model.tokenizer.backend_tokenizer.decoder
    tokens = model.tokenizer.convert_ids_to_tokens(keys[keys < len(model.token_flags)].tolist())
    return [f"{surface_of(token or '', decoder)} " for token in tokens] + [""] * (len(keys) - len(tokens))


def unit_data(model: InvRatModel, encoded: Dataset, rows: RowData) -> UnitData:
    """Cut the rows into units, and count the model's n-grams in each, if it has a table of them."""
    table = getattr(model.predictor, "ngrams", None)
    places, sizes, counts, start = [], [], [], 0
    for units in batches_of_units(model, encoded):
        places.append(units.present.nonzero()[:, 0] + start)
        sizes.append(units.sizes[units.present])
        start += len(units.inputs)
        if table is not None:
            counts.append(_ngram_counts(table, units, len(model.token_flags)))
    ngrams = sparse.vstack(counts, format="csr") if counts else None
    return UnitData(rows, torch.cat(places).numpy(), torch.cat(sizes).numpy(), ngrams)


def _ngram_counts(table: NgramTable, units: Units, vocabulary: int) -> sparse.csr_array:
    """Return the (units, ngrams) counts, over the root of each unit's length, as `VotingPredictor` reads them."""
    tokens, numbers = units.inside(units.present)
    found = table.rows(ngram_keys(tokens, numbers, vocabulary).to(table.keys.device)).cpu()
    amounts = numbers.bincount()[numbers].rsqrt().expand_as(found)
    is_known = found < len(table.keys) - 1
    cells = (numbers.expand_as(found)[is_known].int().numpy(), found[is_known].int().numpy())
    return sparse.csr_array((amounts[is_known].numpy(), cells), shape=(int(units.present.sum()), len(table.keys)))


def unit_vectors(model: InvRatModel, encoded: Dataset, trunk: CachedTrunk, shows_progress: bool) -> Tensor:
    """Return the (units, hidden) vectors of these rows' units, encoding those that the cache lacks."""
    units = [unit for batch in batches_of_units(model, encoded) for unit in unit_keys(*trunk.unit_tokens(batch))]
    trunk.learn(units, shows_progress)
    return trunk.stacked(units)


def standardize(head: Any, vectors: Tensor) -> None:
    """Set a head's `centre` and `spread`, so that these vectors get a mean of 0 and a mean square length of 1."""
    variances = vectors.var(0, correction=0)
    spread = variances * len(variances) if head.spread.ndim else variances.sum()
    device = head.centre.device
    head.centre = vectors.mean(0).nan_to_num().to(device)
    head.spread = spread.sqrt().nan_to_num().clamp(min=1e-3).to(device)


def features_of(head: Any, vectors: Tensor) -> np.ndarray:
    """Return the vectors as a head reads them, with a column of ones."""
    return torch.nn.functional.pad((vectors.cpu() - head.centre.cpu()) / head.spread.cpu(), (0, 1), value=1.0).numpy()
