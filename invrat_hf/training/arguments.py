"""`TrainingArguments` with the settings of the game, and defaults that suit it."""

import logging
import os
from dataclasses import dataclass
from typing import Any

import torch
from transformers import TrainingArguments, is_torch_xla_available

from ..data.columns import Columns
from ..errors import InvRatError, option, require_at_least, require_choice
from ..model.inputs.kinds import TEXT_PAIR
from ..objectives import OBJECTIVES
from ..objectives.estimators import ESTIMATORS
from ..objectives.invariance import GAP_FUNCTIONS
from ..objectives.regimes import REGIMES
from .best_checkpoint import RULE
from .compatibility import check_fields
from .schedule import JOINT, Schedule

logger = logging.getLogger(__name__)

_METRIC_SCHEDULERS = ("reduce_lr_on_plateau", "greedy")
_SAMPLING_STRATEGIES = ("random", "group_by_length", "sequential")
_LOWEST = {
    "gap_weight": 0,
    "gap_floor": 0,
    "penalty_weight": 0,
    "learning_rate": 0,
    "generator_learning_rate": 0,
    "adversary_learning_rate": 0,
    "mask_samples": 1,
    "imputations": 1,
    "freeze_layers": 0,
    "encoded_tokens": 1,
    "seed": 0,
    "data_seed": 0,
    "per_device_train_batch_size": 1,
    "per_device_eval_batch_size": 1,
    "gradient_accumulation_steps": 1,
}


@dataclass
class InvRatTrainingArguments(TrainingArguments):
    """All of `TrainingArguments`, and the fields below. `learning_rate` and `max_grad_norm` are the predictor's."""

    objective: str = option("invrat", f"The method: {', '.join(sorted(OBJECTIVES))}.")
    invariance: bool = option(False, "Add invrat's invariance term to another objective that selects.")
    gap_weight: float = option(20.0, "invrat's lambda: what the generator pays for the gap.")
    gap_function: str = option("identity", "invrat's h: identity or relu.")
    gap_floor: float = option(7.0, "A phrase or sentence counts in the gap from this many times a quiet one's part.")
    drop_cues: bool = option(True, "Under invariance, also keep the generator from reading plain shortcuts.")
    penalty_weight: float | None = option(None, "The weight of irm's and vrex's penalty, or groupdro's step size.")
    estimator: str | None = option(None, f"Of the generator's gradient: {', '.join(ESTIMATORS)}.")
    mask_samples: int | None = option(None, "Masks drawn for each input in training. Defaults to the objective's.")
    imputations: int | None = option(None, "Fills drawn for each of those. Defaults to the objective's.")
    regime: str | None = option(None, f"What is done with a classifier to explain: {', '.join(REGIMES)}.")
    schedule: str = option(
        JOINT,
        "joint: all players step on every batch. G:P:A, such as 1:3:3: generator, predictor and adversary take turns.",
    )
    generator_learning_rate: float | None = option(None, "Defaults to learning_rate, or for a table to a third of it.")
    adversary_learning_rate: float | None = option(
        None, "Defaults to 1e-3 for the aware head alone, and to learning_rate for a whole predictor."
    )
    embedding_adam_beta2: float = option(0.9, "adam_beta2 for the word vectors. A low one holds rare words back.")
    generator_max_grad_norm: float | None = option(None, "Defaults to max_grad_norm.")
    adversary_max_grad_norm: float | None = option(None, "Defaults to max_grad_norm.")
    freeze_layers: int = option(0, "Freeze a transformer's embeddings and this many of its lowest layers.")
    encoded_tokens: int | None = option(
        None, "The most that a frozen encoder reads of the training rows (450,000 on a CPU)."
    )

    text_column: str = option("text", "The column that holds the texts.")
    text_pair_column: str | None = option(None, "A claim, question or aspect about each text. Defaults to text_pair.")
    image_column: str = option("image", "The column that holds the images, or their paths.")
    label_column: str = option("label", "The column that holds the classes; or A,B,C, with a 0 or 1 for each label.")
    env_column: str = option("env", "The column that holds the environments.")
    validation_share: float = option(0.1, "The share of rows held out when there is no validation set.")
    group_column: str | None = option(None, "Rows that share a value of it are held out together, or not at all.")
    weight_column: str | None = option(None, "How much each training row counts. Rows of weight 0 are left out.")
    weight_classes: bool = option(True, "Give every class the same total weight in the loss.")
    balance_labels: bool = option(False, "Weight the rows so that every environment has the same mix of labels.")

    # Upstream's fields, with other defaults.
    output_dir: str = option(None, "The folder for the model and its card.")
    learning_rate: float | None = option(
        None, "Defaults to 0.02 over a frozen encoder, 0.04 / width for a transformer, and else to 2e-3 or so."
    )
    num_train_epochs: float | None = option(None, "Defaults to 3, or to more where the rows are few.")
    per_device_train_batch_size: int | None = option(None, "Defaults to 64, or to up to 256 rows of a large table.")
    per_device_eval_batch_size: int = option(64, "Rows per device in each evaluation batch.")
    eval_strategy: str = option("epoch", "When to evaluate: no, steps or epoch.")
    save_strategy: str = option(
        "epoch", "When to save a checkpoint: no, steps, epoch or best. Give it to keep them once the run has finished."
    )
    save_total_limit: int | None = option(2, "How many checkpoints to keep.")
    logging_steps: float = option(50, "Log every this many steps.")
    load_best_model_at_end: bool | None = option(
        None, "Defaults to on where the objective and the validation rows have environments."
    )
    metric_for_best_model: str | None = option(None, f"Defaults to {RULE} where a best one is chosen.")
    train_sampling_strategy: str | None = option(
        None, "random, group_by_length or sequential. Defaults to group_by_length for words, else to random."
    )
    bf16: bool | None = option(None, "Mixed precision. Defaults to on where a CUDA GPU has it, and to off elsewhere.")
    ddp_find_unused_parameters: bool | None = option(True, "Must stay on: players rest.")
    hub_strategy: str = option("end", "When to push: end, every_save, or with pickles checkpoint or all_checkpoints.")
    remove_unused_columns: bool = option(False, "Must stay off: the trainer picks its columns itself.")

    @property
    def columns(self) -> Columns:
        names = (self.text_column, self.label_column, self.env_column, self.image_column)
        return Columns(*names, text_pair=self.text_pair_column or TEXT_PAIR)

    @property
    def split_seed(self) -> int:
        """Of the held-out rows and the order of the others."""
        return self.seed if self.data_seed is None else self.data_seed

    def __post_init__(self) -> None:
        require_choice("objective", self.objective, OBJECTIVES)
        require_choice("gap_function", self.gap_function, GAP_FUNCTIONS)
        require_choice("train_sampling_strategy", self.train_sampling_strategy or "random", _SAMPLING_STRATEGIES)
        require_choice("estimator", self.estimator or "pathwise", ESTIMATORS)
        require_choice("regime", self.regime or "free", REGIMES)
        Schedule(self.schedule, OBJECTIVES[self.objective](self).has_adversary)
        for setting, lowest in _LOWEST.items():
            require_at_least(setting, getattr(self, setting), lowest)
        if len({self.text_column, self.label_column, self.env_column}) < 3:
            raise InvRatError("`text_column`, `label_column` and `env_column` must name three different columns.")
        if not 0 <= self.validation_share < 1:
            raise InvRatError(f"`validation_share` must be at least 0 and below 1, not {self.validation_share}.")
        if not 0 <= self.embedding_adam_beta2 < 1:
            raise InvRatError(
                f"`embedding_adam_beta2` must be at least 0 and below 1, not {self.embedding_adam_beta2}."
            )
        check_fields(self)
        if self.metric_for_best_model is None and (self.load_best_model_at_end or self.save_strategy == "best"):
            self.metric_for_best_model = RULE
        # Upstream would name the loss for such a scheduler, and that would then choose the checkpoint too.
        self.metric_is_for_scheduler = not self.metric_for_best_model and self.lr_scheduler_type in _METRIC_SCHEDULERS
        if self.metric_is_for_scheduler:
            self.metric_for_best_model = RULE
        on_gpu = torch.cuda.is_available() and not self.use_cpu
        if self.bf16 is None:
            chosen = self.fp16 or os.environ.get("ACCELERATE_MIXED_PRECISION", "no") != "no"
            self.bf16 = on_gpu and not chosen and torch.cuda.is_bf16_supported(including_emulation=False)
        if not (torch.accelerator.is_available() or is_torch_xla_available()):
            self.use_cpu: bool = True  # without it, upstream refuses bf16, and processes never meet
        if not on_gpu:
            self.dataloader_pin_memory = False
        super().__post_init__()
        if self.lr_scheduler_type in _METRIC_SCHEDULERS:
            direction = {"mode": "max" if self.greater_is_better else "min"}
            self.lr_scheduler_kwargs: Any = direction | (self.lr_scheduler_kwargs or {})
        if self._n_gpu > 1:  # upstream would use DataParallel, whose copies of the model the objective cannot train
            logger.warning("One GPU is used. To use them all, start the run with `accelerate launch`.")
            self._n_gpu: int = 1
