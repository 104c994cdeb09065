"""Turn a user's datasets into the token ids and numbers that the collator stacks."""

import logging
from collections import Counter
from typing import Any

import numpy as np
from datasets import Dataset
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.columns import ENV, LABEL, TEXT, Columns, standardise
from ..data.labels import class_names, label_numbers
from ..data.splits import hold_out
from ..errors import InvRatError
from ..modeling import InvRatModel
from ..objectives import Objective
from ..segmentation import TEXT_UNITS
from .arguments import InvRatTrainingArguments
from .batching import MixedEnvironmentSampler, row_weights
from .environments import environment_numbers
from .gradients import freeze_lower_layers

logger = logging.getLogger(__name__)

ENCODED = "invrat_encoded"  # a column that marks rows whose labels are already the model's class numbers


class TrainingSet:
    """Checked training rows with their environments, and the rows held out of them, if any."""

    def __init__(
        self, dataset: Any, args: InvRatTrainingArguments, objective: Objective, needs_validation: bool
    ) -> None:
        self.args, self.objective = args, objective
        self.seed = args.seed if args.data_seed is None else args.data_seed
        rows = standardise(dataset, args.columns, "the training data")
        self.classes = class_names(rows[LABEL][:])
        self.rows, self.held_out = hold_out(rows, args.validation_share if needs_validation else 0, self.seed)
        self.environments = environment_numbers(self.rows, objective, args.env_column)
        for column, title in ((LABEL, "class"), (ENV, "environment")):
            if column in self.rows.column_names:
                logger.info(f"Training rows per {title}: {_tally(self.rows[column][:])}")

    def equip(self, model: InvRatModel) -> None:
        """Give the model these rows' class names, and the parts that the objective needs."""
        config = model.config
        if all(name == f"LABEL_{number}" for number, name in config.id2label.items()):
            if len(self.classes) != config.num_labels:
                raise InvRatError(
                    f"The model has {config.num_labels} classes and the training data has {len(self.classes)}. "
                    f"Build the model with num_labels={len(self.classes)}."
                )
            config.id2label = dict(enumerate(self.classes))
        config.label2id = {name: number for number, name in config.id2label.items()}
        config.columns = vars(self.args.columns)
        if self.objective.needs_environments:
            model.equip(num_environments=int(self.environments.max()) + 1)
        self.objective.equip(model)
        if self.args.freeze_layers:
            freeze_lower_layers(model, self.args.freeze_layers)

    def sampler(self, batch_size: int) -> MixedEnvironmentSampler | None:
        """None if the user chose one of upstream's other strategies."""
        if self.args.train_sampling_strategy == "sequential":
            return None
        return MixedEnvironmentSampler(self.environments, batch_size, self.seed, self.lengths)

    def encode(self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> Dataset:
        rows = encode_rows(self.rows, tokenizer, config)
        by_default = "random" if TEXT_UNITS[config.unit].read_alone else "group_by_length"
        grouped = (self.args.train_sampling_strategy or by_default) == "group_by_length"
        self.lengths = np.array([len(ids) for ids in rows["input_ids"]]) if grouped else None
        sampler = self.sampler(self.args.train_batch_size)
        weights = row_weights(
            np.array(rows["labels"][:]),
            self.environments,
            np.bincount(self.environments) if sampler is None else sampler.draws,
            even_classes=self.args.weight_classes,
            even_environments=self.objective.needs_environments,
        )
        return rows.add_column("environments", self.environments).add_column("weights", weights)


def encode_dataset(
    dataset: Any,
    columns: Columns,
    source: str,
    tokenizer: PreTrainedTokenizerBase,
    config: PreTrainedConfig,
    needs_labels: bool,
) -> Dataset:
    """Check and encode a dataset for evaluation, unless that has been done."""
    if isinstance(dataset, Dataset) and ENCODED in dataset.column_names:
        return dataset
    return encode_rows(standardise(dataset, columns, source, needs_labels), tokenizer, config)


def encode_rows(rows: Dataset, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> Dataset:
    """Give standard rows `input_ids` and `labels`. No text is cut."""
    if TEXT in rows.column_names:
        rows = rows.map(
            lambda texts: {"input_ids": tokenizer(texts, truncation=False, verbose=False)["input_ids"]},
            input_columns=TEXT,
            remove_columns=TEXT,
            batched=True,
            new_fingerprint="encoded",  # hashing a tokenizer is slow, and nothing is cached
            load_from_cache_file=False,
            keep_in_memory=True,
            desc="Tokenizing",
        )
    if LABEL in rows.column_names:
        rows = rows.add_column("labels", label_numbers(rows[LABEL][:], config.id2label)).remove_columns(LABEL)
    return rows.add_column(ENCODED, np.ones(len(rows), dtype=bool))


def _tally(values: list[str], shown: int = 10) -> str:
    counts = Counter(values).most_common()
    more = f" and {len(counts) - shown} more" if len(counts) > shown else ""
    return ", ".join(f"{value!r} {count}" for value, count in counts[:shown]) + more
