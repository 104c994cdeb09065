"""Say early how long a run of gradient steps will take, and what a frozen encoder would."""

import logging
from time import monotonic
from typing import Any

import torch
from transformers import TrainerCallback

from ..model.encoders.layers import depth_of
from ..model.modeling import InvRatModel
from ..recipes import Job, Recipe
from ..recipes.batching import model_batches, token_counts
from ..recipes.sentences import SentenceRecipe

logger = logging.getLogger(__name__)

TIMED_STEPS = 3  # at least, after the first, which is slower
TIMED_SECONDS = 10
TIMED_ROWS = 32
WORTH_SAYING = 60  # seconds
LONG = 1800  # seconds, from which it is a warning


class Forecast(TrainerCallback):
    """Times the first steps, and one batch of answers."""

    def __init__(self, recipe: Recipe, job: Job) -> None:
        self.recipe, self.job = recipe, job
        self._steps, self._started, self._has_told = 0, 0.0, False

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        self._steps += 1
        if self._steps == 1:
            self._started = monotonic()
        timed, seconds = self._steps - 1, monotonic() - self._started
        if self._has_told or timed < TIMED_STEPS or seconds < TIMED_SECONDS or not state.is_world_process_zero:
            return
        self._has_told = True
        left = seconds / timed * (state.max_steps - state.global_step)
        if left >= WORTH_SAYING:
            self._tell(getattr(model, "_orig_mod", model), left, state.num_train_epochs)

    def _tell(self, model: InvRatModel, of_steps: float, epochs: int) -> None:
        job, per_token = self.job, _seconds_per_token(model, self.job)
        validated = sum(int(token_counts(rows).sum()) for rows in job.validation)
        evaluations = epochs if job.args.eval_strategy == "epoch" else 0
        left = of_steps + per_token * (self.recipe.tokens_of_turns + evaluations * validated)
        message = f"At this pace, training will take about {in_words(left)} more."
        if model.trunks() and depth_of(model.config.encoder_config):
            budget = SentenceRecipe().token_budget(job.args)
            encoded = min(int(token_counts(job.encoded).sum()), budget) + min(validated, budget // 3)
            message += (
                f" With `freeze_encoder` the encoder is not fine-tuned, and reading the rows once would take about "
                f"{in_words(per_token * encoded)}."
            )
        logger.log(logging.WARNING if left >= LONG else logging.INFO, message)


@torch.no_grad()
def _seconds_per_token(model: InvRatModel, job: Job) -> float:
    """Time the answers to a few rows. A row of a table or an image counts as one token."""
    rows = job.encoded.select(range(min(TIMED_ROWS, len(job.encoded))))
    started = monotonic()
    for inputs in model_batches(model.eval(), rows):
        model(**inputs).logits.cpu()  # which waits for a GPU
    return (monotonic() - started) / max(int(token_counts(rows).sum()), 1)


def in_words(seconds: float) -> str:
    """Round a duration to minutes, or from an hour and a half to halves of hours."""
    if seconds < 90:
        return "a minute"
    if seconds < 5400:
        return f"{seconds / 60:.0f} minutes"
    return f"{round(seconds / 1800) / 2:g} hours"
