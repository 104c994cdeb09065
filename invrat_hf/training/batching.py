"""Which rows share a batch, what each weighs, and how they are padded."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.columns import WEIGHT
from ..data.spooling import release_pages, values
from ..model.inputs.text import padded
from ..model.inputs.units import Precomputed

# A few stray rows must not take over the loss: no weight exceeds this many times that of a group of mean size.
MAX_CLASS_BOOST = 50
MAX_ENVIRONMENT_BOOST = 10
ORIGINAL = "original"  # a column of encoded rows, where the predictor is the user's own
GROUPED_BATCHES = 50  # rows are sorted by length within this many batches, so that epochs still differ


class MixedEnvironmentSampler(torch.utils.data.Sampler[int]):
    """Shuffle so that batches hold the environments in proportion, and every full batch holds them all.

    An epoch visits every row once. Only an environment with fewer rows than there are batches repeats any.
    With more environments than half a batch, they are spread evenly and nothing repeats.
    Given `lengths`, rows of like length share a batch.
    """

    def __init__(self, environments: np.ndarray, batch_size: int, seed: int, lengths: np.ndarray | None = None) -> None:
        self.environments, self.lengths = environments, lengths
        self.groups = [np.flatnonzero(environments == number) for number in range(environments.max() + 1)]
        self.batch_size, self.seed, self.epoch = batch_size, seed, 0
        sizes = np.bincount(environments)
        self.batches = 0  # that begin with one row of each environment
        if 2 * len(sizes) <= max(batch_size, 4) and len(sizes) <= batch_size:
            while (needed := -(-np.maximum(sizes, self.batches).sum() // batch_size)) > self.batches:
                self.batches = int(needed)
        self.draws = np.maximum(sizes, self.batches)  # per environment and epoch

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return int(self.draws.sum())

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        order = self._mix(random)
        return map(int, order if self.lengths is None else self._group(order, self.lengths, random))

    def _mix(self, random: np.random.Generator) -> np.ndarray:
        shuffled = [random.permutation(group) for group in self.groups]
        reserved = np.stack([np.resize(group, self.batches) for group in shuffled], axis=1)
        others = [group[self.batches :] for group in shuffled]
        times = np.concatenate([(np.arange(len(group)) + random.random()) / max(len(group), 1) for group in others])
        rest = np.concatenate(others)[times.argsort()]
        room = self.batch_size - len(self.groups)
        batches = [np.append(rows, rest[batch * room : (batch + 1) * room]) for batch, rows in enumerate(reserved)]
        return np.concatenate([*batches, rest[self.batches * room :]])

    def _group(self, order: np.ndarray, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Rows trade places only within their environment, so every batch keeps its mix."""
        blocks = np.arange(len(order)) // (GROUPED_BATCHES * self.batch_size)
        keys = (self.environments[order], blocks)
        grouped = np.empty_like(order)
        grouped[np.lexsort(keys)] = order[np.lexsort((lengths[order], *keys))]
        random.shuffle(grouped[: len(order) - len(order) % self.batch_size].reshape(-1, self.batch_size))
        return grouped


def row_weights(
    labels: np.ndarray,
    environments: np.ndarray,
    draws: np.ndarray,
    *,
    even_classes: bool,
    even_environments: bool,
    even_mixes: bool = False,
) -> np.ndarray:
    """Each row's weight in the loss; they average 1 over an epoch that draws `draws` rows per environment.

    The gap grows with the smaller environment's weight, so evening environments out is what lets one lambda
    serve a 95:5 split and a 50:50 one.
    """
    sizes = np.bincount(environments)
    weights = np.ones(len(labels))
    if even_mixes:
        _, cells, cell_sizes = np.unique(
            environments * (labels.max() + 1) + labels, return_inverse=True, return_counts=True
        )
        expected = sizes[environments] * np.bincount(labels)[labels] / len(labels)
        weights *= np.minimum(expected / cell_sizes[cells], MAX_CLASS_BOOST)
    if even_classes:
        counts = np.bincount(labels)
        weights *= np.minimum(counts.mean() / counts[labels], MAX_CLASS_BOOST)
    if even_environments:
        weights *= np.minimum(sizes.mean() / sizes, MAX_ENVIRONMENT_BOOST)[environments]
    return weights / weights.sum() * draws.sum() * (sizes / draws)[environments]


def given_weights(rows: Dataset) -> np.ndarray:
    """Return how much the user wants each row to count, with a mean of 1."""
    weights = np.fromiter(values(rows, WEIGHT), float) if WEIGHT in rows.column_names else np.ones(len(rows))
    return weights / weights.mean()


def _stacked(rows: list[dict[str, Any]], names: Iterable[str]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor([row[name] for row in rows]) for name in names if name in rows[0]}


class Collator:
    """Pad token ids on the right or unpack values, and stack the per-row numbers that training uses."""

    def __init__(self, processor: Any) -> None:
        self.processor = processor

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        return self.inputs(rows) | _stacked(rows, ("labels", "environments", "weights", "offsets"))

    def inputs(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        if ORIGINAL in rows[0]:
            return self.processor.model_inputs(self.processor.load([row[ORIGINAL] for row in rows]))
        inputs: dict[str, Any] = _stacked(rows, ["folds"] * self.processor.config.freeze_encoder)
        if "input_ids" in rows[0]:
            inputs |= padded([row["input_ids"] for row in rows], self.processor.config.pad_token_id)
        if "input_values" in rows[0]:
            maker = getattr(self.processor, "table", self.processor)
            values = np.frombuffer(bytearray().join(row["input_values"] for row in rows), maker.dtype)
            inputs["input_values"] = torch.from_numpy(values).view(len(rows), *maker.shape)
        return inputs


def model_batches(
    model: Any, encoded: Dataset, size: int, precomputed: Precomputed | None = None
) -> Iterator[dict[str, Any]]:
    """Give the model's keywords for encoded rows, on its device."""
    rows = encoded.with_format("arrow")
    for start in range(0, len(rows), size):
        inputs = Collator(model.processor).inputs(rows[start : start + size].to_pylist())
        yield {name: tensor.to(model.device) for name, tensor in inputs.items()} | {"precomputed": precomputed}
        release_pages()
