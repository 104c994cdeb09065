"""Check the training rows, hold some out, and settle the order and the weight of the rest."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from datasets import Dataset
from transformers import PreTrainedConfig

from ..data.cells import with_column
from ..data.columns import ENV, LABEL, TEXT, Columns, find_column, require_column
from ..data.labels import class_names
from ..data.splits import hold_out, row_keys
from ..data.spooling import spool, subset, tables, values
from ..data.standard import as_rows, standardise
from ..data.survey import survey
from ..dropped_cues import Cues
from ..errors import InvRatError
from ..imputers import stored_rows_notice
from ..modeling import InvRatModel
from ..objectives import Objective
from ..processors import Processor
from ..segmentation import TEXT_UNITS
from .arguments import InvRatTrainingArguments
from .batching import Collator, MixedEnvironmentSampler, row_weights
from .encoding import encode_rows
from .environments import environment_names, environment_numbers
from .gradients import freeze_lower_layers
from .screening import unstable_cues
from .streaming import POOL_ROWS, TrainingStream, first_pool

logger = logging.getLogger(__name__)

SOURCE = "the training data"
IMPUTER_ROWS, IMPUTER_VALUES = 10_000, 20_000_000  # the most that an imputer is fitted on


def training_set(dataset: Any, args: InvRatTrainingArguments, *others: Any) -> "TrainingSet":
    kind = StreamedTrainingSet if isinstance(dataset, torch.utils.data.IterableDataset) else TrainingSet
    return kind(dataset, args, *others)


class TrainingSet:
    """Checked training rows with their environments, and the rows held out of them, if any."""

    cache = True  # of token ids
    dropped_cues: Cues | None = None

    def __init__(
        self,
        dataset: Any,
        args: InvRatTrainingArguments,
        objective: Objective,
        columns: Columns,
        needs_validation: bool,
    ) -> None:
        self.args, self.objective, self.columns = args, objective, columns
        self.seed = args.seed if args.data_seed is None else args.data_seed
        group, dataset = args.group_column, as_rows(dataset, SOURCE)
        if leaked := [name for name in (columns.label, columns.env) if find_column(columns.features, name)]:
            raise InvRatError(f"The model takes {leaked[0]!r} for a feature. Build it with ignore_columns={leaked}.")
        if group is not None:
            group = require_column(dataset.column_names, group, "group_column", SOURCE)
        rows = standardise(dataset, columns, SOURCE, keep=[group] if group else [])
        self.classes = class_names(list(values(rows, LABEL)))
        self.environment_names = environment_names(rows, objective, args.env_column)
        compared = list(values(rows, ENV)) if objective.needs_environments else []
        for warning in survey(list(values(rows, LABEL)), compared, args.balance_labels):
            logger.warning(warning)
        self.rows, self.held_out = hold_out(rows, args.validation_share if needs_validation else 0, self.seed, group)
        for column, title in ((LABEL, "class"), (ENV, "environment")):
            if column in self.rows.column_names:
                logger.info(f"Training rows per {title}: {_tally(values(self.rows, column))}")

    def equip(self, model: InvRatModel) -> None:
        """Give the model these rows' class names, and the parts that the objective needs."""
        config = model.config
        is_unnamed = all(name == f"LABEL_{number}" for number, name in config.id2label.items())
        if is_unnamed and not set(self.classes) <= set(config.id2label.values()):
            if len(self.classes) != config.num_labels:
                raise InvRatError(
                    f"The model has {config.num_labels} classes and {SOURCE} has {len(self.classes)}. "
                    f"Build the model with num_labels={len(self.classes)}."
                )
            config.id2label = dict(enumerate(self.classes))
        config.label2id = {name: number for number, name in config.id2label.items()}
        config.trained_on_names = set(self.classes) <= set(config.label2id)
        config.columns = self.columns.names
        if self.objective.needs_environments:
            model.equip(num_environments=len(self.environment_names), aware=self.objective.invariant)
        if self.objective.invariant and self.args.drop_cues and config.kind != TEXT:
            model.equip(blinkered=True)
        self.objective.prepare(model)
        if self.dropped_cues is not None:
            config.dropped_cues = self.dropped_cues
        if self.args.freeze_layers:
            freeze_lower_layers(model, self.args.freeze_layers)

    def environment_rows(self) -> dict[str, int]:
        return dict(Counter(filter(None, values(self.rows, ENV)))) if ENV in self.rows.column_names else {}

    def fit_imputer(self, model: InvRatModel) -> None:
        """On a random sample of the rows, unless it has been fitted before."""
        if not model.imputer.is_fitted_to_data or model.config.imputer_shapes is not None:
            return
        processor = model.processor
        most = IMPUTER_ROWS if processor.kind == TEXT else min(IMPUTER_ROWS, IMPUTER_VALUES // np.prod(processor.shape))
        rows = self.rows.select(np.random.default_rng(self.seed).permutation(len(self.rows))[:most])
        rows = encode_rows(spool(tables(rows)), processor, cache=False)
        batches = (Collator(processor)(part.to_pylist()) for part in tables(rows))
        found = (model.find_units(**_inputs_on(model.device, batch))[0] for batch in batches)
        model.imputer.fit(
            torch.cat([own.inputs[own.readable] if processor.kind == TEXT else own.inputs for own in found]).cpu()
        )
        model.imputer.to(model.device)
        if notice := stored_rows_notice(model.config):
            logger.info(notice)

    def screen(self, model: InvRatModel) -> None:
        """Settle which words and phrases an equipped model never reads."""
        if not (self.objective.invariant and self.args.drop_cues and model.config.kind == TEXT):
            return
        cues = unstable_cues(encode_rows(self.rows, model.processor, self.cache), model.token_flags.cpu())
        self.dropped_cues = model.config.dropped_cues = cues
        for unit, own in cues.items():
            spelled = ", ".join(repr(model.tokenizer.decode(ids).strip()) for ids in own)
            logger.info(f"Never read as a {unit}, since the link to the label differs between environments: {spelled}")

    def encode(self, processor: Processor) -> Any:
        """What the trainer's data loader reads."""
        return self._encode(self.rows, processor)

    def sampler(self, rows: Dataset, batch_size: int, config: PreTrainedConfig) -> MixedEnvironmentSampler | None:
        """For encoded rows. None leaves them in their own order."""
        by_default = "group_by_length" if config.kind == TEXT and not TEXT_UNITS[config.unit].read_alone else "random"
        strategy, lengths = self.args.train_sampling_strategy or by_default, None
        if strategy == "sequential":
            return None
        if strategy == "group_by_length" and config.kind == TEXT:
            lengths = np.concatenate([pc.list_value_length(part[0]) for part in tables(rows, "input_ids")])
        return MixedEnvironmentSampler(_present_environments(rows), batch_size, self.seed, lengths)

    def _encode(self, rows: Dataset, processor: Processor) -> Dataset:
        numbers = environment_numbers(rows, self.environment_names, self.objective)
        rows = with_column(encode_rows(rows, processor, self.cache), "environments", numbers.tolist())
        environments = _present_environments(rows)
        sampler = self.sampler(rows, self.args.train_batch_size, processor.config)
        weights = row_weights(
            np.fromiter(values(rows, "labels"), np.int64),
            environments,
            np.bincount(environments) if sampler is None else sampler.draws,
            even_classes=self.args.weight_classes,
            even_environments=self.objective.needs_environments,
            even_mixes=self.args.balance_labels,
        )
        return with_column(rows, "weights", weights.tolist())


class StreamedTrainingSet(TrainingSet):
    """The first pool settles the classes and the environments, and gives the held-out rows."""

    cache = False

    def __init__(self, dataset: Any, args: InvRatTrainingArguments, *others: Any) -> None:
        if args.max_steps <= 0:
            raise InvRatError("A stream has no length, so say how long to train with --max_steps.")
        if args.dataloader_num_workers > 1 or args.group_column:
            raise InvRatError("A stream takes no --group_column, and --dataloader_num_workers of at most 1.")
        with first_pool(dataset) as pool:
            super().__init__(pool, args, *others)
        self.stream = dataset

    def encode(self, processor: Processor) -> TrainingStream:
        held_out = np.empty(0, np.int64) if self.held_out is None else row_keys(self.held_out)

        def arrange(pool: Dataset, place: tuple[int, int]) -> Iterator[dict[str, Any]]:
            rows = standardise(pool, self.columns, "the training stream")
            rows = subset(rows, ~np.isin(row_keys(rows), held_out))
            if len(rows) == 0:
                return
            rows = self._encode(rows, processor)
            must_vary = ["labels", "environments"] if self.objective.needs_environments else ["labels"]
            if len(pool) == POOL_ROWS and any(len(set(values(rows, name))) < 2 for name in must_vary):
                logger.warning(f"{POOL_ROWS:,} rows in a row have one class or one environment. Shuffle the stream.")
            if sampler := self.sampler(rows, self.args.train_batch_size, processor.config):
                sampler.set_epoch(hash(place) % 2**32)
            yield from rows.select(list(sampler)) if sampler else rows

        return TrainingStream(self.stream, arrange)


def _inputs_on(device: torch.device, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: own.to(device) for name, own in batch.items() if name != "labels"}


def _present_environments(rows: Dataset) -> np.ndarray:
    """Numbered without gaps: a pool of a stream may lack some."""
    return np.unique(np.fromiter(values(rows, "environments"), np.int64), return_inverse=True)[1]


def _tally(names: Iterable[str], shown: int = 10) -> str:
    counts = Counter(names).most_common()
    more = f" and {len(counts) - shown} more" if len(counts) > shown else ""
    return ", ".join(f"{value!r} {count}" for value, count in counts[:shown]) + more
