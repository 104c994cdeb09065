"""The fields of `TrainingArguments` that do not work here as they do upstream. The user is told of each by name."""

import logging
from typing import Any

from transformers import TrainingArguments

from ..errors import InvRatError
from ..model.configuration import InvRatConfig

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


def check_fields(args: TrainingArguments) -> None:
    for name, reason in REFUSED.items():
        if getattr(args, name, None):
            raise InvRatError(f"{reason} Leave out `{name}`.")
    for name, (value, reason) in OVERRULED.items():
        if getattr(args, name, value) not in (value, None, ["labels"]):
            logger.warning(f"`{name}` has no effect here: {reason}.")
            setattr(args, name, value)


def check_against_model(args: Any, config: InvRatConfig, rows: int, has_own_metrics: bool) -> None:
    """`args` are the trainer's own copy."""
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
