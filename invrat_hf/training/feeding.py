"""What the trainer's data loader reads: encoded rows with their weights, in their order."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.cells import with_column
from ..data.columns import SUSPECT, WEIGHT
from ..data.inputs import standardise
from ..data.splits import equal_by_chance, numbered, row_keys
from ..data.spooling import subset, values
from ..model.inputs.units import Precomputed, Processor
from .batching import (
    MixedEnvironmentSampler,
    folds_and_copies,
    given_weights,
    row_weights,
    token_counts,
    with_offsets,
    within_tokens,
)
from .features import encode_rows
from .plan import Plan
from .rows import POOL_ROWS, Rows, TrainingStream, environment_numbers

logger = logging.getLogger(__name__)


class Feed:
    fitted: Dataset  # the rows that the n-grams have learnt from, with their offsets

    def __init__(self, rows: Rows, plan: Plan, processor: Processor) -> None:
        self.rows, self.plan, self.processor = rows, plan, processor
        self.precomputed = Precomputed()
        self.encoded = self._encode(rows.train)  # of a stream, the first pool
        self.dataset = self.encoded if rows.stream is None else TrainingStream(rows.stream, self._arrange)
        if plan.config.freeze_encoder:
            self.dataset = self.sample = within_tokens(self.encoded, plan.encoded_tokens)
            if len(self.dataset) < len(self.encoded):
                logger.info(
                    f"To save time, {len(self.dataset):,} of the {len(self.encoded):,} training rows, drawn at "
                    "random, are encoded and play the game. The n-grams learn from the others too."
                )

    @property
    def trained_on(self) -> Dataset:
        return self.dataset if self.rows.stream is None else self.encoded

    def sampler(self, encoded: Dataset, batch_size: int) -> MixedEnvironmentSampler | None:
        """Build the sampler that mixes environments. None leaves the rows in their own order."""
        if self.plan.row_order == "sequential":
            return None
        lengths = None
        if self.plan.row_order == "group_by_length" and "input_ids" in encoded.column_names:
            lengths = token_counts(encoded)
        return MixedEnvironmentSampler(_present_environments(encoded), batch_size, self.plan.args.split_seed, lengths)

    def _encode(self, standard: Dataset) -> Dataset:
        args, objective = self.plan.args, self.plan.objective
        numbers = environment_numbers(standard, self.rows.summary.environments, objective)
        encoded = encode_rows(standard, self.processor, self.plan.config)
        encoded = with_column(encoded, "environments", numbers.tolist())
        environments, sampler = _present_environments(encoded), self.sampler(encoded, args.train_batch_size)
        has_classes = not self.plan.config.target.has_several
        weights = row_weights(
            np.fromiter(values(encoded, "labels"), np.int64) if has_classes else np.zeros(len(encoded), np.int64),
            environments,
            np.bincount(environments) if sampler is None else sampler.draws,
            even_classes=args.weight_classes,
            even_environments=objective.needs_environments,
            even_mixes=args.balance_labels,
        )
        if WEIGHT in standard.column_names:
            encoded = with_column(encoded, WEIGHT, list(values(standard, WEIGHT)))
        encoded = with_column(encoded, "weights", (weights * given_weights(encoded)).tolist())
        if (kind := self.plan.config.inputs).has_tokens or (kind.has_pixels and kind.casts_votes):
            folds, is_copy = folds_and_copies(standard, self.rows.group)
            encoded = with_column(with_column(encoded, "folds", folds.tolist()), "is_copy", is_copy.tolist())
        if SUSPECT in standard.column_names:
            encoded = with_offsets(encoded, numbered(values(standard, SUSPECT)), self.plan.config.num_labels)
        return encoded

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
    return np.unique(np.fromiter(values(encoded, "environments"), np.int64), return_inverse=True)[1]
