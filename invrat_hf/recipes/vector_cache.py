"""Encode each unit only once, and keep its vector in memory and on disk.

The cache on disk holds no text and no token id. Only its owner can read it, since a vector says much of its sentence.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import diskcache
import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..model.encoders.cpu import LARGEST_WEIGHT
from ..model.encoders.repository import weights_digest
from ..model.inputs.units import Units
from ..model.modeling import InvRatModel
from ..model.networks.frozen_trunks import FrozenTrunk

logger = logging.getLogger(__name__)

FOLDER = "invrat_vectors"  # in the cache of `datasets`
MAX_BYTES = 2**31  # on disk
MAX_SECONDS = 30 * 24 * 3600  # for which a vector is kept unused
UNITS_PER_SAVE = 1024
ID_BYTES = 4
RECIPE = ("pooling", "unpooled_tokens", "dense_layers", "window", "prefix_token_ids", "suffix_token_ids")


def with_cached_vectors(model: InvRatModel) -> InvRatModel:
    """Return a copy whose frozen encoder reads no unit twice, or the model itself if it has none.

    The answers are the same, but words' shares are cruder.
    """
    trunk = getattr(model.predictor, "trunk", None)
    return with_trunk(model, CachedTrunk(trunk)) if isinstance(trunk, FrozenTrunk) else model


def with_trunk(model: InvRatModel, trunk: nn.Module) -> InvRatModel:
    """Return a copy of a model over a frozen encoder that has another trunk."""
    other = model.sharing_encoder()
    other.predictor.trunk = trunk
    return other


def unit_keys(tokens: Tensor, numbers: Tensor) -> list[bytes]:
    """Return the bytes of each unit's token ids."""
    ids, ends = tokens.cpu().numpy().astype(np.int32), numbers.bincount().cumsum(0).tolist()
    return [ids[start:end].tobytes() for start, end in zip([0, *ends], ends, strict=False)]


class CachedTrunk(nn.Module):
    """Stands in for a frozen trunk, and asks it only about units that neither memory nor the disk holds."""

    def __init__(self, trunk: FrozenTrunk) -> None:
        super().__init__()
        self.knows_meanings = trunk.knows_meanings
        config = trunk.config
        recipe: list[Any] = [
            weights_digest(trunk),  # as they are now: they may have been rounded since the config took theirs
            f"int8 to {LARGEST_WEIGHT}" if trunk.runs_int8 else str(trunk.encoder.dtype),
            config.added_tokens and [config.first_added_id, config.unk_token_id],
            *(getattr(config, name) for name in RECIPE),
        ]
        self.trunk, self._recipe, self._vectors = trunk, json.dumps(recipe).encode(), dict[bytes, np.ndarray]()
        self._folder = Path(datasets.config.HF_DATASETS_CACHE, FOLDER) if datasets.is_caching_enabled() else None

    def unit_tokens(self, units: Units) -> tuple[Tensor, Tensor]:
        return self.trunk.unit_tokens(units)

    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, None]:
        """Return the units' vectors, but no token's part in them."""
        return self.stacked(unit_keys(tokens, numbers)).to(tokens.device), None

    def stacked(self, units: Sequence[bytes]) -> Tensor:
        """Return the (units, hidden) vectors of `unit_keys`. Only those that `learn` was given are held in memory."""
        if not units:
            return torch.zeros(0, self.trunk.config.feature_size)
        fetched = self._fetch(sorted(set(units) - self._vectors.keys()), shown=False)
        return torch.from_numpy(np.stack([fetched[unit] if unit in fetched else self._vectors[unit] for unit in units]))

    def learn(self, units: Iterable[bytes], shown: bool) -> None:
        """Encode and hold these units. Several processes must all call this with the same, and each takes a share."""
        state = PartialState()
        missing = sorted(set(units) - self._vectors.keys(), key=lambda unit: (len(unit), unit))
        mine = self._fetch(missing[state.process_index :: state.num_processes], shown and state.is_main_process)
        for share in gather_object([mine]):
            self._vectors |= share

    def _fetch(self, units: Sequence[bytes], shown: bool) -> dict[bytes, np.ndarray]:
        keys = {unit: hashlib.blake2b(self._recipe + unit, digest_size=16).digest() for unit in units}
        stored = units and self._on_disk(
            lambda store: {own: store[key] for own, key in keys.items() if store.touch(key, MAX_SECONDS)}
        )
        found = {unit: np.frombuffer(vector, np.float32) for unit, vector in dict(stored or {}).items()}
        new = [unit for unit in units if unit not in found]
        if shown and found:
            logger.info(f"{len(found):,} of {len(units):,} units were encoded before, and are read from the cache.")
        total = sum(map(len, new)) // ID_BYTES
        with tqdm(total=total, desc="Encoding", unit=" tokens", unit_scale=True, disable=not (shown and new)) as bar:
            for start in range(0, len(new), UNITS_PER_SAVE):
                part = new[start : start + UNITS_PER_SAVE]
                found |= zip(part, self._encode(part), strict=True)
                self._on_disk(partial(_put, {keys[unit]: found[unit] for unit in part}))
                bar.update(sum(map(len, part)) // ID_BYTES)
        return found

    def _encode(self, units: Sequence[bytes]) -> np.ndarray:
        tokens = torch.frombuffer(bytearray().join(units), dtype=torch.int32).long().to(self.trunk.encoder.device)
        numbers = torch.repeat_interleave(tokens.new_tensor([len(unit) // ID_BYTES for unit in units]))
        return self.trunk.vectors(tokens, numbers, len(units))[0].cpu().numpy()

    def _on_disk(self, work: Callable[[diskcache.Cache], Any]) -> Any:
        """Do some work as one transaction. Without the store, training only takes longer the next time."""
        if self._folder is None:
            return None
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._folder.chmod(0o700)
            with diskcache.Cache(self._folder, size_limit=MAX_BYTES, sqlite_secure_delete=1) as store, store.transact():
                store.expire()
                return work(store)
        except (OSError, sqlite3.Error, diskcache.Timeout) as error:
            logger.warning(f"Vectors are not cached in {self._folder}: {error}. If it is damaged, delete it.")
            self._folder = None
            return None


def _put(vectors: dict[bytes, np.ndarray], store: diskcache.Cache) -> None:
    for key, vector in vectors.items():
        store.set(key, vector.tobytes(), MAX_SECONDS)
