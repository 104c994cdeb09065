"""Check the training rows, hold some out, and settle the order and the weight of the rest."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from datasets import Dataset
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.cells import with_column
from ..data.columns import ENV, LABEL, require_column
from ..data.labels import class_names
from ..data.splits import hold_out, row_keys
from ..data.spooling import subset, tables, values
from ..data.standard import standardise
from ..data.survey import survey
from ..dropped_cues import Cues
from ..errors import InvRatError
from ..modeling import InvRatModel
from ..objectives import Objective
from ..segmentation import TEXT_UNITS
from .arguments import InvRatTrainingArguments
from .batching import MixedEnvironmentSampler, row_weights
from .encoding import encode_rows
from .environments import environment_names, environment_numbers
from .gradients import freeze_lower_layers
from .screening import unstable_cues
from .streaming import POOL_ROWS, TrainingStream, first_pool

logger = logging.getLogger(__name__)

SOURCE = "the training data"


def training_set(dataset: Any, args: InvRatTrainingArguments, *others: Any) -> "TrainingSet":
    kind = StreamedTrainingSet if isinstance(dataset, torch.utils.data.IterableDataset) else TrainingSet
    return kind(dataset, args, *others)


class TrainingSet:
    """Checked training rows with their environments, and the rows held out of them, if any."""

    cache = True  # of token ids
    dropped_cues: Cues | None = None

    def __init__(
        self, dataset: Any, args: InvRatTrainingArguments, objective: Objective, needs_validation: bool
    ) -> None:
        self.args, self.objective = args, objective
        self.seed = args.seed if args.data_seed is None else args.data_seed
        group = args.group_column
        if group is not None:
            group = require_column(list(dataset[0]), group, "group_column", SOURCE)
        rows = standardise(dataset, args.columns, SOURCE, keep=[group] if group else [])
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
        if all(name == f"LABEL_{number}" for number, name in config.id2label.items()):
            if len(self.classes) != config.num_labels:
                raise InvRatError(
                    f"The model has {config.num_labels} classes and {SOURCE} has {len(self.classes)}. "
                    f"Build the model with num_labels={len(self.classes)}."
                )
            config.id2label = dict(enumerate(self.classes))
        config.label2id = {name: number for number, name in config.id2label.items()}
        config.trained_on_names = set(self.classes) <= set(config.label2id)
        config.columns = vars(self.args.columns)
        if self.objective.needs_environments:
            model.equip(num_environments=len(self.environment_names), aware=self.objective.invariant)
        self.objective.equip(model)
        if self.objective.selects and model.generator is None:
            raise InvRatError(
                f"This model keeps the whole text, so {self.objective.name} has no generator to train. Build one "
                "with another --sampler, or use --objective erm."
            )
        if self.dropped_cues is not None:
            config.dropped_cues = self.dropped_cues
        if self.args.freeze_layers:
            freeze_lower_layers(model, self.args.freeze_layers)

    def environment_rows(self) -> dict[str, int]:
        return dict(Counter(filter(None, values(self.rows, ENV)))) if ENV in self.rows.column_names else {}

    def screen(self, model: InvRatModel, tokenizer: PreTrainedTokenizerBase) -> None:
        """Settle which words and phrases an equipped model never reads."""
        if not (self.objective.invariant and self.args.drop_cues):
            return
        cues = unstable_cues(encode_rows(self.rows, tokenizer, model.config, self.cache), model.token_flags.cpu())
        self.dropped_cues = model.config.dropped_cues = cues
        for unit, own in cues.items():
            spelled = ", ".join(repr(tokenizer.decode(ids).strip()) for ids in own)
            logger.info(f"Never read as a {unit}, since the link to the label differs between environments: {spelled}")

    def encode(self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> Any:
        """What the trainer's data loader reads."""
        return self._encode(self.rows, tokenizer, config)

    def sampler(self, rows: Dataset, batch_size: int, config: PreTrainedConfig) -> MixedEnvironmentSampler | None:
        """For encoded rows. None leaves them in their own order."""
        by_default = "random" if TEXT_UNITS[config.unit].read_alone else "group_by_length"
        strategy, lengths = self.args.train_sampling_strategy or by_default, None
        if strategy == "sequential":
            return None
        if strategy == "group_by_length":
            lengths = np.concatenate([pc.list_value_length(part[0]) for part in tables(rows, "input_ids")])
        return MixedEnvironmentSampler(_present_environments(rows), batch_size, self.seed, lengths)

    def _encode(self, rows: Dataset, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> Dataset:
        numbers = environment_numbers(rows, self.environment_names, self.objective)
        rows = with_column(encode_rows(rows, tokenizer, config, self.cache), "environments", numbers.tolist())
        environments, sampler = _present_environments(rows), self.sampler(rows, self.args.train_batch_size, config)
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

    def encode(self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> TrainingStream:
        held_out = np.empty(0, np.int64) if self.held_out is None else row_keys(self.held_out)

        def arrange(pool: Dataset, place: tuple[int, int]) -> Iterator[dict[str, Any]]:
            rows = standardise(pool, self.args.columns, "the training stream")
            rows = subset(rows, ~np.isin(row_keys(rows), held_out))
            if len(rows) == 0:
                return
            rows = self._encode(rows, tokenizer, config)
            must_vary = ["labels", "environments"] if self.objective.needs_environments else ["labels"]
            if len(pool) == POOL_ROWS and any(len(set(values(rows, name))) < 2 for name in must_vary):
                logger.warning(f"{POOL_ROWS:,} rows in a row have one class or one environment. Shuffle the stream.")
            if sampler := self.sampler(rows, self.args.train_batch_size, config):
                sampler.set_epoch(hash(place) % 2**32)
            yield from rows.select(list(sampler)) if sampler else rows

        return TrainingStream(self.stream, arrange)


def _present_environments(rows: Dataset) -> np.ndarray:
    """Numbered without gaps: a pool of a stream may lack some."""
    return np.unique(np.fromiter(values(rows, "environments"), np.int64), return_inverse=True)[1]


def _tally(names: Iterable[str], shown: int = 10) -> str:
    counts = Counter(names).most_common()
    more = f" and {len(counts) - shown} more" if len(counts) > shown else ""
    return ", ".join(f"{value!r} {count}" for value, count in counts[:shown]) + more
