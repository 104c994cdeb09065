"""What the trainer's data loader reads: encoded rows with their weights, in their order."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..data.cells import with_column
from ..data.inputs import standardise
from ..data.splits import equal_by_chance, row_keys
from ..data.spooling import subset, values
from ..fitting.data import Evening
from ..model.inputs.units import Processor
from ..recipes.batching import token_counts
from ..recipes.encoding import encode_rows
from ..recipes.job import column_of, given_weights
from .plan import Plan
from .rows import POOL_ROWS, Rows, TrainingStream, environment_numbers

logger = logging.getLogger(__name__)

GROUPED_BATCHES = 50  # rows are sorted by length within this many batches, so that epochs still differ


class Feed:
    """Encodes the training rows, and for gradient steps also weighs and orders them."""

    def __init__(self, rows: Rows, plan: Plan, processor: Processor) -> None:
        self.rows, self.plan, self.processor = rows, plan, processor
        self.encoded = self._encode(rows.train)  # of a stream, the first pool
        self.dataset = self.encoded if rows.stream is None else TrainingStream(rows.stream, self._arrange)

    def sampler(self, encoded: Dataset, batch_size: int) -> "MixedEnvironmentSampler | None":
        """Build the sampler that mixes environments. None leaves the rows in their own order."""
        if self.plan.row_order == "sequential":
            return None
        lengths = None
        if self.plan.row_order == "group_by_length" and "input_ids" in encoded.column_names:
            lengths = token_counts(encoded)
        return MixedEnvironmentSampler(_present_environments(encoded), batch_size, self.plan.args.split_seed, lengths)

    def _encode(self, standard: Dataset) -> Dataset:
        numbers = environment_numbers(standard, self.rows.summary.environments, self.plan.objective)
        encoded = with_column(encode_rows(standard, self.processor, self.plan.config), "environments", numbers.tolist())
        return with_column(encoded, "weights", self._weights(encoded)) if self.plan.recipe.takes_steps else encoded

    def _weights(self, encoded: Dataset) -> list[float]:
        """Weigh each row in the loss, averaging 1 over an epoch, in which a tiny environment's rows recur."""
        args, environments = self.plan.args, _present_environments(encoded)
        evening = Evening(args.weight_classes, self.plan.objective.needs_environments, args.balance_labels)
        weights = evening.weights(column_of(encoded, "labels"), environments, given_weights(encoded))
        if sampler := self.sampler(encoded, args.train_batch_size):
            weights *= len(sampler) / len(weights) * (np.bincount(environments) / sampler.draws)[environments]
        return weights.tolist()

    def _arrange(self, pool: Dataset, place: tuple[int, int]) -> Iterator[dict[str, Any]]:
        standard = standardise(pool, self.rows.columns, "the training stream")
        if self.rows.held_out is not None and not equal_by_chance(standard):
            standard = subset(standard, ~np.isin(row_keys(standard), row_keys(self.rows.held_out)))
        if len(standard) == 0:
            return
        encoded = self._encode(standard)
        must_vary = ["labels", "environments"] if self.plan.objective.needs_environments else ["labels"]
        if len(pool) == POOL_ROWS and any(len(set(values(encoded, name))) < 2 for name in must_vary):
            logger.warning(f"{POOL_ROWS:,} rows in a row have one class or one environment. Shuffle the stream.")
        if sampler := self.sampler(encoded, self.plan.args.train_batch_size):
            sampler.set_epoch(hash(place) % 2**32)
        yield from encoded.select(list(sampler)) if sampler else encoded


def _present_environments(encoded: Dataset) -> np.ndarray:
    """Numbered without gaps: a pool of a stream may lack some."""
    return np.unique(column_of(encoded, "environments"), return_inverse=True)[1]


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
