"""Turn rows into token ids or values, and units into vectors, each of which is encoded only once.

The cache on disk holds no text and no token id. Only its owner can read it, since a vector says much of its sentence.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import diskcache
import numpy as np
import pyarrow as pa
import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from datasets import Dataset
from torch import Tensor
from tqdm.auto import tqdm

from ..data.columns import ENV, LABEL, RECORD, input_column
from ..data.labels import label_flags, label_numbers
from ..data.spooling import as_dataset, sample_of, spool, tables, values
from ..errors import InvRatError
from ..model.configuration import InvRatConfig
from ..model.encoders.cpu import LARGEST_WEIGHT
from ..model.encoders.repository import weights_digest
from ..model.inputs.cells import decimal_marks, with_marks
from ..model.inputs.sentences import sentence_counts
from ..model.inputs.units import Precomputed, Processor
from ..model.modeling import InvRatModel
from ..model.networks.voting import FrozenTrunk
from .batching import ORIGINAL

logger = logging.getLogger(__name__)


ENCODED = "invrat_encoded"  # a column that marks rows whose labels are already the model's class numbers
FOLDER = "invrat_vectors"  # in the cache of `datasets`
MAX_BYTES, MAX_SECONDS = 2**31, 30 * 24 * 3600  # on disk, and for which a vector is kept unused
UNITS_PER_SAVE, ID_BYTES = 1024, 4
RECIPE = ("pooling", "unpooled_tokens", "dense_layers", "window", "prefix_token_ids", "suffix_token_ids")


def is_encoded(dataset: Any) -> bool:
    return isinstance(dataset, Dataset) and ENCODED in dataset.column_names


def encode_rows(rows: Dataset, processor: Processor, config: InvRatConfig) -> Dataset:
    """Give standard rows `labels` as `config` numbers them, and `input_ids` or the bytes of their `input_values`."""
    if is_encoded(rows):
        return rows
    given = input_column(rows.column_names)
    if given == "input_ids":
        _require_own_ids(rows, processor, config)
        inputs = rows.select_columns([given])
    elif config.inputs.has_pair:
        loaded = (processor.load(part[RECORD].to_pylist()) if len(part) else [] for part in tables(rows, RECORD))
        inputs = spool(_as_table([pair.ids for pair in pairs]) for pairs in loaded)
    elif config.inputs.has_tokens:
        inputs = spool(_tokenized(processor.tokenizer, part[given].to_pylist()) for part in tables(rows, given))
    else:
        inputs = spool(_packed(processor, rows, given))
    columns = {name: inputs.data[name] for name in inputs.column_names} | {ENCODED: np.ones(len(rows), dtype=bool)}
    if table := getattr(processor, "table", None):
        packed = spool(_packed(table, rows, RECORD))
        columns["input_values"] = packed.data["input_values"]
    if given != "input_ids" and processor.hands_on_originals(config):
        columns[ORIGINAL] = spool(tables(rows, given)).data[given]
    if LABEL in rows.column_names:
        columns["labels"] = _numbered(list(values(rows, LABEL)), config)
    if ENV in rows.column_names:
        columns[ENV] = pa.array(values(rows, ENV), pa.string())
    return as_dataset(pa.table(columns))


def _require_own_ids(rows: Dataset, processor: Processor, config: InvRatConfig) -> None:
    """Refuse token ids that lack the marks between sentences, since each text would be a single unit."""
    sample = list(values(sample_of(rows, 200), "input_ids")) if config.added_tokens else []
    if sample and not any(config.first_added_id in ids for ids in sample):
        counts = sentence_counts(processor.tokenizer.batch_decode(sample, skip_special_tokens=True))
        if sum(count > 1 for count in counts) > len(counts) / 2:
            raise InvRatError("These input_ids mark no sentences. Give the texts, or tokenize with model.tokenizer.")


def _numbered(labels: list[str], config: InvRatConfig) -> Any:
    if config.target.has_several:
        return pa.array(list(label_flags(labels, config.id2label, not config.trained_on_names).astype(np.int8)))
    return np.array(label_numbers(labels, config.id2label, not config.trained_on_names), dtype=np.int64)


def _tokenized(tokenizer: Any, texts: list[str]) -> pa.Table:
    ids = tokenizer(texts, truncation=False, verbose=False, return_attention_mask=False)["input_ids"] if texts else []
    return _as_table(ids)


def _as_table(ids: list[list[int]]) -> pa.Table:
    return pa.table({"input_ids": pa.array(ids, pa.list_(pa.int32()))})


def _packed(processor: Processor, rows: Dataset, column: str) -> Iterator[pa.Table]:
    """Give the `input_values` as bytes, which a dataset hands out many times faster than lists of numbers."""
    marks = decimal_marks(processor.columns, values(rows, column))
    size = processor.config.inputs.answered_at_once
    for part in (own for table in tables(rows, column) for own in table.to_batches(size) or [table]):
        inputs = [with_marks(marks, row) for row in part[column].to_pylist()]
        batch = processor.batch(processor.load(inputs))["input_values"].numpy() if inputs else ()
        yield pa.table({"input_values": pa.array((row.tobytes() for row in batch), pa.binary())})


def cached_vectors(model: InvRatModel) -> Precomputed:
    """Return what lets a frozen encoder read no unit twice. The answers are the same, but words' shares are cruder."""
    trunk = model.predictor.trunk
    return Precomputed(VectorCache(trunk) if isinstance(trunk, FrozenTrunk) else None)


def unit_keys(tokens: Tensor, numbers: Tensor) -> list[bytes]:
    """Return the bytes of each unit's token ids."""
    ids, ends = tokens.cpu().numpy().astype(np.int32), numbers.bincount().cumsum(0).tolist()
    return [ids[start:end].tobytes() for start, end in zip([0, *ends], ends, strict=False)]


class VectorCache:
    def __init__(self, trunk: FrozenTrunk) -> None:
        config = trunk.config
        recipe: list[Any] = [
            weights_digest(trunk),  # as they are now: they may have been rounded since the config took theirs
            f"int8 to {LARGEST_WEIGHT}" if trunk.runs_int8 else str(trunk.encoder.dtype),
            config.added_tokens and [config.first_added_id, config.unk_token_id],
            *(getattr(config, name) for name in RECIPE),
        ]
        self.trunk, self._recipe, self._vectors = trunk, json.dumps(recipe).encode(), dict[bytes, np.ndarray]()
        self._folder = Path(datasets.config.HF_DATASETS_CACHE, FOLDER) if datasets.is_caching_enabled() else None

    def __call__(self, tokens: Tensor, numbers: Tensor) -> Tensor:
        """Return the units' vectors. Only those that `learn` was given are held in memory."""
        units = unit_keys(tokens, numbers)
        found = {unit: self._vectors[unit] for unit in units if unit in self._vectors}
        found |= self._fetch(sorted(set(units) - found.keys()), shown=False)
        return torch.from_numpy(np.stack([found[unit] for unit in units])).to(tokens.device)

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
