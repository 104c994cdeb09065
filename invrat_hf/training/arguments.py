"""`TrainingArguments` with the settings of the game, and the checks of those that work otherwise here."""

import logging
import os
import re
from dataclasses import dataclass
from typing import Any

import torch
from transformers import TrainingArguments, is_torch_xla_available

from ..data.columns import Columns
from ..errors import InvRatError, require_at_least, require_choice
from ..model.configuration import InvRatConfig
from ..model.inputs.kinds import TEXT_PAIR
from ..model.modeling import PLAYERS
from ..objectives import OBJECTIVES
from ..objectives.base import JOINT, REGIMES
from ..objectives.invrat import GAP_FUNCTIONS
from ..objectives.rounds import ESTIMATORS
from ..options import MethodOptions
from .best_checkpoint import RULE

logger = logging.getLogger(__name__)

_SHARDED = "Each player's gradient is taken on its own, which sharded training does not allow."
REFUSED = {
    "label_smoothing_factor": "The objectives use plain cross-entropy.",
    "remove_unused_columns": "It would remove the environments.",
    "neftune_noise_alpha": "The generator and the predictor have no one embedding layer to add noise to.",
    "optim_target_modules": "The players have parameter groups of their own, which such optimizers would replace.",
    "ddp_static_graph": "Players rest, so the graph changes from step to step.",
    **dict.fromkeys(("fsdp", "deepspeed", "parallelism_config"), _SHARDED),
}
# The value that each is given instead, and why.
OVERRULED: dict[str, tuple[Any, str]] = {
    "prediction_loss_only": (False, "the scores and the choice of a checkpoint need the logits"),
    "eval_do_concat_batches": (True, "the scores need all the logits together"),
    "eval_use_gather_object": (False, "every output is a tensor"),
    "dataloader_in_order": (True, "the scores find each row's environment by its place"),
    "label_names": (None, "the label's column is named with `label_column`"),
    "length_column_name": ("length", "the trainer measures the texts itself"),
    "use_liger_kernel": (False, "Liger has no kernel for this model"),
    "use_cache": (False, "this model generates nothing"),
    "ddp_find_unused_parameters": (True, "players rest"),
}
_METRIC_SCHEDULERS = ("reduce_lr_on_plateau", "greedy")
_SAMPLING_STRATEGIES = ("random", "group_by_length", "sequential")
_LOWEST = {
    "gap_weight": 0,
    "penalty_weight": 0,
    "learning_rate": 0,
    "generator_learning_rate": 0,
    "adversary_learning_rate": 0,
    "mask_samples": 1,
    "imputations": 1,
    "freeze_layers": 0,
    "lora_rank": 1,
    "encoded_tokens": 1,
    "seed": 0,
    "data_seed": 0,
    "per_device_train_batch_size": 1,
    "per_device_eval_batch_size": 1,
    "gradient_accumulation_steps": 1,
}


class Schedule:
    """Says whose turn it is: `joint`, or as in `1:3:3`. That follows from the step, so it survives resuming."""

    def __init__(self, pattern: str, has_adversary: bool) -> None:
        players = PLAYERS if has_adversary else PLAYERS[:2]
        if pattern == JOINT:
            self._cycle = [frozenset(players)]
        elif re.fullmatch(r"[1-9]\d{0,3}(:[1-9]\d{0,3}){2}", pattern):
            turns = zip(players, map(int, pattern.split(":")), strict=False)
            self._cycle = [frozenset([player]) for player, count in turns for _ in range(count)]
        else:
            raise InvRatError(
                f"Unknown schedule {pattern!r}. Set `schedule` to {JOINT}, or to the turns of generator, predictor "
                "and adversary, such as 1:3:3."
            )

    def movers(self, step: int) -> frozenset[str]:
        return self._cycle[step % len(self._cycle)]


def check_rate(rate: float, detect: str | None) -> None:
    """Refuse a false-positive rate that is no share, or that names no label."""
    if not 0 < rate < 1:
        raise InvRatError(f"`false_positive_rate` is a share between 0 and 1, such as 0.01, not {rate}.")
    if detect is None:
        raise InvRatError("`false_positive_rate` is the rate at which one label is wrongly given. Name it as `detect`.")


def check_fields(args: TrainingArguments) -> None:
    for name, reason in REFUSED.items():
        if getattr(args, name, None):
            raise InvRatError(f"{reason} Leave out `{name}`.")
    for name, (value, reason) in OVERRULED.items():
        if getattr(args, name, value) not in (value, None, ["labels"]):
            logger.warning(f"`{name}` has no effect here: {reason}.")
            setattr(args, name, value)


def check_against_model(args: Any, config: InvRatConfig, rows: int, has_own_metrics: bool) -> None:
    """Check `args`, the trainer's own copy, against the model and the rows."""
    if args.batch_eval_metrics and not has_own_metrics:
        logger.warning("`batch_eval_metrics` has no effect here: it is for a `compute_metrics` of your own.")
        args.batch_eval_metrics = False
    elif args.batch_eval_metrics:
        logger.warning("With `batch_eval_metrics` there are only your own scores, and none of the usual ones.")
    if args.dataloader_drop_last and 0 < rows < args.train_batch_size * args.world_size:
        raise InvRatError(f"`dataloader_drop_last` would drop all {rows} training rows. Leave it out.")
    if (args.bf16_full_eval or args.fp16_full_eval) and args.device.type == "cpu":
        logger.warning("`bf16_full_eval` and `fp16_full_eval` have no effect here: they are not for a CPU.")
        args.bf16_full_eval = args.fp16_full_eval = False
    if args.device.type == "mps" and getattr(config.encoder_config, "is_fastest_on_cpu", False):
        logger.warning("On Apple silicon the GRU is much faster on the CPU, where it has a kernel: set `use_cpu`.")


@dataclass
class InvRatTrainingArguments(MethodOptions, TrainingArguments):
    """Adds the method's fields to `TrainingArguments`. `max_grad_norm` holds for each player on its own."""

    @property
    def columns(self) -> Columns:
        names = (self.text_column, self.label_column, self.env_column, self.image_column)
        return Columns(*names, text_pair=self.text_pair_column or TEXT_PAIR)

    @property
    def split_seed(self) -> int:
        """The seed of the held-out rows and of the order of the others."""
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
        if self.false_positive_rate is not None:
            check_rate(self.false_positive_rate, self.detect)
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
