"""Turn rows into the inputs and numbers that the collator stacks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ..data.columns import ENV, LABEL, RECORD, input_column
from ..data.label_sets import label_flags
from ..data.labels import label_numbers
from ..data.spooling import as_dataset, spool, tables, values
from ..model.configuration import InvRatConfig
from ..model.inputs.base import Processor
from ..model.inputs.column_numbers import decimal_marks, with_marks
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
