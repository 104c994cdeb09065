"""Turn standard rows into token ids or values, and their labels into numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ..data.columns import ENV, LABEL, RECORD, TEXT, WEIGHT, input_column
from ..data.spooling import as_dataset, sample_of, spool, tables, values
from ..errors import InvRatError
from ..model.configuration import InvRatConfig
from ..model.inputs.cells import decimal_marks, with_marks
from ..model.inputs.sentences import sentence_counts
from ..model.inputs.units import Processor
from ..targets import target_for
from .batching import ORIGINAL

ENCODED = "invrat_encoded"  # a column that marks rows whose labels are already the model's class numbers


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
    elif given == TEXT:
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
        target = target_for(config.problem_type)
        labels = target.encode(list(values(rows, LABEL)), config.id2label, not config.trained_on_names)
        columns["labels"] = labels if labels.ndim == 1 else pa.array(list(labels))
    if WEIGHT in rows.column_names:
        columns[WEIGHT] = pa.array(values(rows, WEIGHT), pa.float64())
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


def tokenized(tokenizer: Any, texts: list[str]) -> Dataset:
    """Return encoded rows that hold only these texts' `input_ids`."""
    return as_dataset(_tokenized(tokenizer, texts))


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
