"""Turn rows into the inputs and numbers that the collator stacks."""

from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset

from ..data.columns import ENV, LABEL, TEXT, Columns, input_column
from ..data.labels import label_numbers
from ..data.spooling import as_dataset, spool, tables, values
from ..data.standard import standardise
from ..processors import Processor
from .streaming import pools
from .token_cache import token_ids

ENCODED = "invrat_encoded"  # a column that marks rows whose labels are already the model's class numbers


def encode_dataset(
    dataset: Any,
    columns: Columns,
    source: str,
    processor: Processor,
    needs_labels: bool,
) -> Dataset:
    """Check and encode a dataset for evaluation, unless that has been done. A stream is read to its end."""
    if isinstance(dataset, Dataset) and ENCODED in dataset.column_names:
        return dataset
    if isinstance(dataset, IterableDataset):
        parts = (standardise(pool, columns, source, needs_labels) for pool in pools(dataset))
        return encode_rows(spool(part.data.table for part in parts), processor)
    return encode_rows(standardise(dataset, columns, source, needs_labels), processor)


def encode_rows(rows: Dataset, processor: Processor, cache: bool = True) -> Dataset:
    """Give standard rows `labels`, and `input_ids` or the bytes of their `input_values`."""
    config, given = processor.config, input_column(rows.column_names)
    if given == TEXT:
        inputs = token_ids(rows, processor.tokenizer, cache)
    elif given == "input_ids":
        inputs = rows.select_columns([given])
    else:
        inputs = spool(_packed(processor, part[given].to_pylist()) for part in tables(rows, given))
    columns = {name: inputs.data[name] for name in inputs.column_names} | {ENCODED: np.ones(len(rows), dtype=bool)}
    if LABEL in rows.column_names:
        columns["labels"] = np.array(
            label_numbers(list(values(rows, LABEL)), config.id2label, not config.trained_on_names), dtype=np.int64
        )
    if ENV in rows.column_names:
        columns[ENV] = pa.array(values(rows, ENV), pa.string())
    return as_dataset(pa.table(columns))


def _packed(processor: Processor, inputs: list[Any]) -> pa.Table:
    """As bytes, which a dataset hands out many times faster than lists of numbers."""
    # A few at a time: an image is whole in memory until it is scaled.
    parts = (processor(inputs[start : start + 50])["input_values"].numpy() for start in range(0, len(inputs), 50))
    return pa.table({"input_values": pa.array((row.tobytes() for part in parts for row in part), pa.binary())})
