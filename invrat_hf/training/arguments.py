"""`TrainingArguments` with the settings of the game, and defaults that suit it."""

import logging
import os
from dataclasses import dataclass
from typing import Any

import torch
from transformers import TrainingArguments, is_torch_xla_available

from ..data.columns import Columns
from ..errors import InvRatError, require_at_least, require_choice
from ..model.inputs.kinds import TEXT_PAIR
from ..objectives import OBJECTIVES
from ..objectives.estimators import ESTIMATORS
from ..objectives.invariance import GAP_FUNCTIONS
from ..objectives.regimes import REGIMES
from ..options import MethodOptions
from .best_checkpoint import RULE
from .compatibility import check_fields
from .schedule import Schedule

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
class InvRatTrainingArguments(MethodOptions, TrainingArguments):
    """Adds the method's fields to `TrainingArguments`. `learning_rate` and `max_grad_norm` are the predictor's."""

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
