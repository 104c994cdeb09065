"""The training arguments whose defaults depend on the model and on the number of rows."""

import math
from dataclasses import replace
from typing import NamedTuple

from transformers.trainer_utils import IntervalStrategy

from ..data.columns import IMAGE, TABLE, TEXT
from ..errors import InvRatError
from ..modeling import InvRatModel
from .arguments import InvRatTrainingArguments

RATE_TIMES_WIDTH = 0.04  # 5e-5 for a base-size transformer, 3e-4 for a tiny one
EPOCHS, BATCH_SIZE, STEPS_PER_EPOCH = 3, 64, 35


class Habits(NamedTuple):
    steps: int = 500  # that few rows are trained for,
    most_epochs: int = 20  # within this
    largest_batch: int = BATCH_SIZE
    generator_pace: float = 1.0


HABITS = {
    TEXT: Habits(),
    # A quick generator settles on single columns before the predictor has found what two are worth together.
    TABLE: Habits(steps=1200, most_epochs=40, largest_batch=256, generator_pace=1 / 3),
    IMAGE: Habits(steps=700),
}


def fill_in_defaults(args: InvRatTrainingArguments, model: InvRatModel, rows: int, has_validation: bool) -> None:
    habits, encoder = HABITS[model.config.kind], model.config.encoder_config
    if not has_validation:
        if args.metric_for_best_model:
            raise InvRatError("Choosing the best checkpoint needs validation rows. Give --validation_file.")
        args.eval_strategy = IntervalStrategy.NO
    if args.learning_rate is None:
        args.learning_rate = getattr(encoder, "default_learning_rate", RATE_TIMES_WIDTH / encoder.hidden_size)
    if args.per_device_train_batch_size is None:
        args.per_device_train_batch_size = min(max(rows // STEPS_PER_EPOCH, BATCH_SIZE), habits.largest_batch)
    if args.num_train_epochs is None:
        rows_per_step = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        wanted = math.ceil(habits.steps * rows_per_step / max(rows, 1))
        args.num_train_epochs = max(EPOCHS, min(wanted, habits.most_epochs))
    if args.accelerator_config.dispatch_batches is None:
        # By default one process would read a stream for all and join their batches, which differ in width.
        args.accelerator_config = replace(args.accelerator_config, dispatch_batches=False)
