"""Turn rows into the token ids and numbers that the collator stacks."""

from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset, IterableDataset
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.columns import ENV, LABEL, TEXT, Columns
from ..data.labels import label_numbers
from ..data.spooling import as_dataset, spool, values
from ..data.standard import standardise
from .streaming import pools
from .token_cache import token_ids

ENCODED = "invrat_encoded"  # a column that marks rows whose labels are already the model's class numbers


def encode_dataset(
    dataset: Any,
    columns: Columns,
    source: str,
    tokenizer: PreTrainedTokenizerBase,
    config: PreTrainedConfig,
    needs_labels: bool,
) -> Dataset:
    """Check and encode a dataset for evaluation, unless that has been done. A stream is read to its end."""
    if isinstance(dataset, Dataset) and ENCODED in dataset.column_names:
        return dataset
    if isinstance(dataset, IterableDataset):
        parts = (standardise(pool, columns, source, needs_labels) for pool in pools(dataset))
        return encode_rows(spool(part.data.table for part in parts), tokenizer, config)
    return encode_rows(standardise(dataset, columns, source, needs_labels), tokenizer, config)


def encode_rows(
    rows: Dataset, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, cache: bool = True
) -> Dataset:
    """Give standard rows `input_ids` and `labels`."""
    ids = token_ids(rows, tokenizer, cache) if TEXT in rows.column_names else rows
    columns = {"input_ids": ids.data["input_ids"], ENCODED: np.ones(len(rows), dtype=bool)}
    if LABEL in rows.column_names:
        columns["labels"] = np.array(
            label_numbers(list(values(rows, LABEL)), config.id2label, not config.trained_on_names), dtype=np.int64
        )
    if ENV in rows.column_names:
        columns[ENV] = pa.array(values(rows, ENV), pa.string())
    return as_dataset(pa.table(columns))
