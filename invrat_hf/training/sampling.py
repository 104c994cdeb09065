"""Bound the work of a fit by taking a sample of the rows."""

import zlib

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset

from ..data.spooling import subset, tables

MIN_ROWS = 100


def token_counts(encoded: Dataset) -> np.ndarray:
    return np.concatenate([pc.list_value_length(part[0]) for part in tables(encoded, "input_ids")])


def token_sample(encoded: Dataset, most: int) -> np.ndarray:
    """True at random rows that hold about `most` tokens. The texts decide, so other seeds take the same ones."""
    counts = token_counts(encoded)
    if counts.sum() <= most:
        return np.ones(len(counts), dtype=bool)
    texts = (ids.values.to_numpy() for part in tables(encoded, "input_ids") for ids in part[0])
    order = np.array([zlib.crc32(ids.tobytes()) for ids in texts]).argsort(kind="stable")
    return order.argsort() < max(int(np.searchsorted(counts[order].cumsum(), most)), MIN_ROWS)


def within_tokens(encoded: Dataset, most: int) -> Dataset:
    return subset(encoded, token_sample(encoded, most))
