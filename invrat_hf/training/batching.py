"""Encoded rows as the fits take them: sampled, in folds, with weights and offsets, and in padded batches."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas
import pyarrow.compute as pc
import torch
from datasets import Dataset

from ..data.cells import categories, with_column
from ..data.columns import LABEL, WEIGHT
from ..data.splits import input_keys, numbered
from ..data.spooling import release_pages, subset, tables, values
from ..model.inputs.text import padded
from ..model.inputs.units import Precomputed

MIN_ROWS = 100
FOLDS = 5
OFFSETS = "offsets"  # a column of encoded rows
# A few stray rows must not take over the loss: no weight exceeds this many times that of a group of mean size.
MAX_CLASS_BOOST = 50
MAX_ENVIRONMENT_BOOST = 10
ORIGINAL = "original"  # a column of encoded rows, where the predictor is the user's own
GROUPED_BATCHES = 50  # rows are sorted by length within this many batches, so that epochs still differ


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


def folds_and_copies(rows: Dataset, group_column: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each standard row's fold, and whether it repeats an earlier row's text.

    A group's rows share a fold, and so do a text's copies. But rows of one text that differ in their labels are no
    copies: they are cases of a text that recurs, and only apart do they show how often it misleads.
    """
    keys = input_keys(rows)
    frame = pandas.DataFrame({"text": keys, "label": numbered(values(rows, LABEL)), "owner": np.arange(len(rows))})
    if group_column and len(set(groups := categories(rows, group_column, "the training data", quiet=True))) > 1:
        frame["owner"] = numbered(group or row for row, group in enumerate(groups))
    by_text = frame.groupby("text")
    frame["owner"] = (
        by_text["owner"].transform("first").where(by_text["label"].transform("nunique") == 1, frame["owner"])
    )
    # The texts decide the order, so that other seeds get the same folds. Each fold gets its share of each label.
    owners = frame.groupby("owner")[["label", "text"]].first().sort_values(["label", "text"], kind="stable")
    return owners.index.get_indexer(frame["owner"]) % FOLDS, frame["text"].duplicated().to_numpy()


def with_offsets(encoded: Dataset, confound: np.ndarray, classes: int) -> Dataset:
    """Add a confound's part in each row's logits, so that the votes need not supply it. Inference has no offset.

    Where a row has several labels, each offset is in log-odds, and `confound` may have a column for each.
    """
    labels, environments = (np.array(list(values(encoded, name)), np.int64) for name in ("labels", "environments"))
    if labels.ndim == 1:
        return with_column(encoded, OFFSETS, list(offsets(labels, confound.flatten(), environments, classes)))
    confounds = np.broadcast_to(confound.reshape(len(labels), -1), labels.shape)
    by_label = [np.diff(offsets(*pair, environments, 2)) for pair in zip(labels.T, confounds.T, strict=True)]
    return with_column(encoded, OFFSETS, list(np.hstack(by_label)))


def offsets_of(encoded: Dataset) -> np.ndarray | None:
    return np.array(list(values(encoded, OFFSETS)), np.float32) if OFFSETS in encoded.column_names else None


def offsets(labels: np.ndarray, confound: np.ndarray, environments: np.ndarray, classes: int) -> np.ndarray:
    """(rows, classes): log P(the row's value of the confound | class, its environment), centred."""
    counts = np.zeros((environments.max() + 1, confound.max() + 1, classes))
    np.add.at(counts, (environments, confound, labels), 1)
    # One more row of each value, shared among the classes as the environment's rows are.
    counts += (counts.sum(1, keepdims=True) + 1) / (counts.sum((1, 2), keepdims=True) + classes)
    logs = np.log(counts / counts.sum(1, keepdims=True))
    return (logs - logs.mean(2, keepdims=True))[environments, confound].astype(np.float32)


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
        """Group rows by length. They trade places only within their environment, so every batch keeps its mix."""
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
    """Weigh each row in the loss, averaging 1 over an epoch that draws `draws` rows per environment.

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
