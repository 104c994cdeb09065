"""Sample encoded rows, and put them into padded batches."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas
import pyarrow.compute as pc
import torch
from datasets import Dataset

from ..data.spooling import release_pages, tables
from ..model.inputs.text import batch_bounds, padded
from ..model.inputs.units import on_device

MIN_ROWS = 100  # of a sample
ORIGINAL = "original"  # a column of encoded rows, where the predictor is the user's own


def token_counts(encoded: Dataset) -> np.ndarray:
    """Return each row's number of tokens, or 1 where the inputs have none."""
    if "input_ids" not in encoded.column_names:
        return np.ones(len(encoded), int)
    return np.concatenate([pc.list_value_length(part[0]) for part in tables(encoded, "input_ids")])


def token_sample(encoded: Dataset, most: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Return True at random rows that hold about `most` tokens. The texts decide, so other seeds take the same ones.

    Args:
        strata: (rows,) numbers. Each gets at least half of an even share of the sample, or all its rows.
    """
    counts = token_counts(encoded)
    if counts.sum() <= most:
        return np.ones(len(counts), dtype=bool)
    texts = (ids.values.to_numpy() for part in tables(encoded, "input_ids") for ids in part[0])
    ranks = np.array([zlib.crc32(ids.tobytes()) for ids in texts]).argsort(kind="stable").argsort()
    if strata is not None:
        within = pandas.Series(ranks).groupby(strata).rank().to_numpy() - 1
        ranks = np.minimum(ranks, within * 2 * len(np.unique(strata)))
    order = ranks.argsort(kind="stable")
    # One very long text must not use up what the others need.
    sizes = counts[order].clip(max=max(most // MIN_ROWS, np.median(counts)))
    return order.argsort() < max(int(np.searchsorted(sizes.cumsum(), most)), MIN_ROWS)


def token_batches(encoded: Dataset, pad_token_id: int | None) -> Iterator[dict[str, torch.Tensor]]:
    """Give the rows' padded token ids, in batches of a bounded size."""
    for table in tables(encoded, "input_ids"):
        rows = [ids.values.to_numpy() for ids in table[0]]
        for bounds in batch_bounds(list(map(len, rows))):
            yield padded(rows[bounds], pad_token_id)


def unpacked(processor: Any, cells: Sequence[bytes]) -> torch.Tensor:
    """Turn the bytes of some rows' `input_values` back into a tensor."""
    values = np.frombuffer(bytearray().join(cells), processor.dtype)
    return torch.from_numpy(values).view(len(cells), *processor.shape)


def _stacked(rows: list[dict[str, Any]], names: Iterable[str]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor([row[name] for row in rows]) for name in names if name in rows[0]}


class Collator:
    """Pads token ids on the right or unpacks values, and stacks the per-row numbers that training uses."""

    def __init__(self, processor: Any) -> None:
        self.processor = processor

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        return self.inputs(rows) | _stacked(rows, ("labels", "environments", "weights"))

    def inputs(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        if ORIGINAL in rows[0]:
            return self.processor.model_inputs(self.processor.load([row[ORIGINAL] for row in rows]))
        inputs: dict[str, Any] = {}
        if "input_ids" in rows[0]:
            inputs |= padded([row["input_ids"] for row in rows], self.processor.config.pad_token_id)
        if "input_values" in rows[0]:
            maker = getattr(self.processor, "table", self.processor)
            inputs["input_values"] = unpacked(maker, [row["input_values"] for row in rows])
        return inputs


def model_batches(model: Any, encoded: Dataset, size: int | None = None) -> Iterator[dict[str, Any]]:
    """Give the model's keywords for encoded rows, on its device, at most `size` rows at a time."""
    rows, size = encoded.with_format("arrow"), size or model.config.inputs.answered_at_once
    lengths = token_counts(encoded)
    for start in range(0, len(rows), size):
        batch = rows[start : start + size].to_pylist()
        for bounds in batch_bounds(lengths[start : start + size]):
            yield on_device(Collator(model.processor).inputs(batch[bounds]), model.device)
        release_pages()
