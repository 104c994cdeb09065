"""Encode each unit once: its vector is kept by content, in memory for this run and on disk for later ones.

The file holds no text and no token id. Only its owner can read it, since a vector says much of its sentence.
"""

import hashlib
import json
import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor
from tqdm.auto import tqdm

from ..model.encoders.int8 import LARGEST_WEIGHT
from ..model.encoders.sentence_vectors import weights_digest
from ..model.modeling import InvRatModel
from ..model.networks.frozen_trunk import FrozenTrunk

logger = logging.getLogger(__name__)

FILE = "invrat_vectors.sqlite"
MAX_BYTES = 2**31  # on disk; those unused for longest go first
MAX_SECONDS = 30 * 24 * 3600  # for which one is kept unused
UNITS_PER_SAVE, ID_BYTES = 1024, 4
BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, used REAL, vector BLOB);
CREATE INDEX IF NOT EXISTS by_use ON vectors (used);
"""


def spelled_units(tokens: Tensor, numbers: Tensor) -> list[bytes]:
    """The bytes of each unit's token ids."""
    ids, ends = tokens.cpu().numpy().astype(np.int32), numbers.bincount().cumsum(0).tolist()
    return [ids[start:end].tobytes() for start, end in zip([0, *ends], ends, strict=False)]


@contextmanager
def recalling(model: InvRatModel) -> Iterator["VectorCache | None"]:
    """Meanwhile a frozen encoder reads no unit twice. Its answers are the same, but its words' shares are cruder."""
    trunk = model.predictor.trunk
    if not isinstance(trunk, FrozenTrunk) or trunk.recall is not None:
        yield None
        return
    trunk.recall = cache = VectorCache(trunk)
    try:
        yield cache
    finally:
        trunk.recall = None


class VectorCache:
    def __init__(self, trunk: FrozenTrunk) -> None:
        config = trunk.config
        recipe: list[Any] = [
            weights_digest(trunk),  # as they are now: they may have been rounded since the config took theirs
            f"int8 to {LARGEST_WEIGHT}" if trunk.runs_int8 else str(trunk.encoder.dtype),
            config.added_tokens and [config.first_added_id, config.unk_token_id],
            config.pooling,
            config.unpooled_tokens,
            config.dense_layers,
            config.window,
            config.prefix_token_ids,
            config.suffix_token_ids,
        ]
        self.trunk, self._recipe, self._store = trunk, json.dumps(recipe).encode(), VectorStore()
        self._vectors: dict[bytes, np.ndarray] = {}

    def __call__(self, tokens: Tensor, numbers: Tensor) -> Tensor:
        """As `FrozenTrunk.recall`. Only the units that `learn` was given are held in memory."""
        units = spelled_units(tokens, numbers)
        found = {unit: self._vectors[unit] for unit in units if unit in self._vectors}
        found |= self._fetch(sorted(set(units) - found.keys()), shown=False)
        return torch.from_numpy(np.stack([found[unit] for unit in units])).to(tokens.device)

    def learn(self, units: Iterable[bytes], shown: bool) -> None:
        """Where there are several processes, all call this with the same units, and each encodes a share."""
        state = PartialState()
        missing = sorted(set(units) - self._vectors.keys(), key=lambda unit: (len(unit), unit))
        mine = self._fetch(missing[state.process_index :: state.num_processes], shown and state.is_main_process)
        for share in gather_object([mine]):
            self._vectors |= share

    def _fetch(self, units: Sequence[bytes], shown: bool) -> dict[bytes, np.ndarray]:
        keys = {unit: hashlib.blake2b(self._recipe + unit, digest_size=16).digest() for unit in units}
        stored = self._store.get(list(keys.values()))
        found = {unit: stored[key] for unit, key in keys.items() if key in stored}
        new = [unit for unit in units if unit not in found]
        if shown and found:
            logger.info(f"{len(found):,} of {len(units):,} units were encoded before, and are read from the cache.")
        total = sum(map(len, new)) // ID_BYTES
        with tqdm(total=total, desc="Encoding", unit=" tokens", unit_scale=True, disable=not (shown and new)) as bar:
            for start in range(0, len(new), UNITS_PER_SAVE):
                part = new[start : start + UNITS_PER_SAVE]
                found |= zip(part, self._encode(part), strict=True)
                self._store.put({keys[unit]: found[unit] for unit in part})
                bar.update(sum(map(len, part)) // ID_BYTES)
        return found

    def _encode(self, units: Sequence[bytes]) -> np.ndarray:
        tokens = torch.frombuffer(bytearray().join(units), dtype=torch.int32).long().to(self.trunk.encoder.device)
        numbers = torch.repeat_interleave(tokens.new_tensor([len(unit) // ID_BYTES for unit in units]))
        with torch.no_grad(), torch.autocast(tokens.device.type, enabled=False):
            return self.trunk.encode(tokens, numbers, len(units))[0].cpu().numpy()


class VectorStore:
    """An SQLite file beside the cache of `datasets`. Each write is whole or absent, whenever the process dies."""

    def __init__(self) -> None:
        self._path = Path(datasets.config.HF_DATASETS_CACHE, FILE) if datasets.is_caching_enabled() else None
        self._run([("DELETE FROM vectors WHERE used < ?", (time.time() - MAX_SECONDS,))])

    def get(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        now = time.time()
        touched = (("UPDATE vectors SET used = ? WHERE key = ?", (now, key)) for key in keys)
        rows = self._run([*touched, *(("SELECT key, vector FROM vectors WHERE key = ?", (key,)) for key in keys)])
        return {key: np.frombuffer(vector, np.float32) for key, vector in rows}

    def put(self, vectors: dict[bytes, np.ndarray]) -> None:
        insert, now = "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", time.time()
        oldest = "SELECT rowid FROM vectors ORDER BY used LIMIT ?"
        make_room = (
            f"DELETE FROM vectors WHERE ({BYTES_IN_USE}) > ? AND rowid IN ({oldest})",
            (MAX_BYTES, 4 * len(vectors)),
        )
        self._run([make_room, *((insert, (key, now, vector.tobytes())) for key, vector in vectors.items())])

    def _run(self, statements: Sequence[tuple[str, tuple[Any, ...]]]) -> list[Any]:
        """As one transaction. Without the store, training only takes longer the next time."""
        if self._path is None or not statements:
            return []
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)
            self._path.chmod(0o600)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.executescript(SCHEMA)
                return [row for statement in statements for row in database.execute(*statement)]
        except (OSError, sqlite3.Error) as error:
            logger.warning(f"Vectors are not cached in {self._path}: {error}. If it is damaged, delete it.")
            self._path = None
            return []
