"""Train the players of a network by gradient steps, as the paper does."""

import logging
from typing import Any

import numpy as np
import pandas
import torch
from torch import nn

from ..data.spans import RATIONALE
from ..data.spooling import sample_mask, values
from ..errors import InvRatError
from ..fitting.calibration import require_rows_for
from ..model.configuration import ABOUT_NEEDS, InvRatConfig
from ..model.encoders.layers import depth_of
from ..model.masking.imputers import stored_rows_notice
from ..model.modeling import InvRatModel
from ..model.registry import IMPUTERS, SAMPLERS
from ..objectives import Objective
from .base import (
    Recipe,
    calibrate,
    expect_bias,
    labelled_validation,
    output_named,
    raw_logits_on,
    validation_rows,
    validation_score,
)
from .batching import model_batches
from .flags import OF_STEPS, OF_THE_GAP, OF_THE_GENERATOR, OF_THRESHOLDS
from .job import Job, column_of
from .screening import drop_cues
from .unit_data import shared_ngrams

logger = logging.getLogger(__name__)

IMPUTER_ROWS = 10_000  # the most that an imputer is fitted on
IMPUTER_VALUES = 20_000_000


class GradientRecipe(Recipe):
    """Leaves the loop to `Trainer`. The objective gives each player its loss."""

    takes_steps = True
    plays_game = True

    def accepts(self, config: InvRatConfig, objective: Objective) -> frozenset[str]:
        flags = super().accepts(config, objective) | OF_STEPS | {*objective.flags}
        flags |= {*SAMPLERS[config.sampler].flags, *IMPUTERS[config.imputer].flags}
        if objective.selects:
            flags |= OF_THE_GENERATOR
        if not IMPUTERS[config.imputer].is_random:
            flags -= {"imputations"}
        if objective.invariant:
            flags |= OF_THE_GAP
        if config.frozen_predictor:
            flags -= OF_THRESHOLDS
        return flags

    def settings(self, model: InvRatModel, objective: Objective) -> tuple[dict[str, Any], dict[str, Any]]:
        if model.config.about is not None:
            raise InvRatError(ABOUT_NEEDS)
        of_model, of_objective = objective.choices(model)
        of_model |= {"topic_size": 0, "keeps_subject": False, "game": None}
        if objective.needs_environments:
            of_model["aware"] = objective.invariant
        if objective.invariant and objective.args.drop_cues and model.token_flags is None:
            of_model["filters_units"] = True  # what counting does for texts
        return of_model, of_objective

    def prepare(self, model: InvRatModel, job: Job, objective: Objective) -> None:
        self._prepare_parts(model, job, objective)
        if RATIONALE in job.train.column_names and any(values(job.train, RATIONALE)):
            logger.warning("The training rows' marks, in the column 'rationale', are not used by this way of training.")

    def _prepare_parts(self, model: InvRatModel, job: Job, objective: Objective) -> None:
        objective.prepare(model)
        if job.args.freeze_layers:
            freeze_lower_layers(model, job.args.freeze_layers)
        if job.args.lora_rank:
            model.add_adapter(_lora_config(job.args.lora_rank))
        if job.args.false_positive_rate is not None and not model.config.frozen_predictor:
            _check_threshold(job)
        drop_cues(model, job, in_families=False)
        if model.imputer.is_fitted_to_data and model.config.imputer_shapes is None:
            _fit_imputer(model, job)

    def fit(self, model: InvRatModel, job: Job) -> None:
        """Calibrate the trained model on the validation rows."""
        if not model.config.frozen_predictor:  # a user's classifier must give its own answers
            expect_bias(model, job.rows)
            if (validation := labelled_validation(job)) is not None:
                logits = raw_logits_on(model, validation)
                calibrate(model, job, [validation_rows(job, validation)], lambda _: logits)
        model.config.validation_score = validation_score(model, job)


def freeze_lower_layers(model: InvRatModel, count: int) -> None:
    """Freeze the embeddings and the first `count` layers of each player's transformer."""
    if not model.trunks():
        raise InvRatError("`freeze_layers` is for a pretrained text encoder. Leave it out.")
    for encoder in (trunk.encoder for trunk in model.trunks()):
        depth = depth_of(encoder.config)
        stacks = [part for part in encoder.modules() if isinstance(part, nn.ModuleList) and len(part) == depth]
        if not stacks:
            raise InvRatError("This encoder has no stack of layers for `freeze_layers`. Try `freeze_embeddings`.")
        if count > depth:
            raise InvRatError(f"`freeze_layers` is {count}, and the encoder has {depth} layers. Lower it.")
        for part in (getattr(encoder, "embeddings", encoder.get_input_embeddings()), *stacks[0][:count]):
            part.requires_grad_(False)


def _check_threshold(job: Job) -> None:
    """Refuse, before any step is taken, a threshold that the validation rows could not set."""
    if (validation := labelled_validation(job)) is None:
        raise InvRatError("A threshold is set on validation rows. Give `validation_file` or a `validation_share`.")
    negatives = column_of(validation, "labels") != output_named(job.config, job.args.detect)
    require_rows_for(job.args.false_positive_rate, int(negatives.sum()), "validation rows")


def _lora_config(rank: int) -> Any:
    try:
        from peft import LoraConfig  # optional
    except ImportError as error:
        raise InvRatError("`lora_rank` needs PEFT. Run: pip install 'invrat_hf[peft]'") from error
    return LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")


def _fit_imputer(model: InvRatModel, job: Job) -> None:
    """Fit the imputer on a random sample of the rows."""
    if model.config.inputs.has_tokens:
        job = job.trial_on(sample_mask(len(job.train), IMPUTER_ROWS))
        units = (model.find_units(**inputs)[0] for inputs in model_batches(model, job.encoded))
        tokens = torch.cat([own.inputs[own.readable] for own in units]).cpu()
        sample = tokens[torch.isin(tokens, torch.from_numpy(shared_ngrams(model, job)[0]))]
    else:
        most = min(IMPUTER_ROWS, IMPUTER_VALUES // np.prod(model.processor.shape))
        order = np.random.default_rng(job.args.split_seed).permutation(len(job.encoded))
        if (groups := job.private_groups) is not None:  # or one group's rows could get a component to themselves
            order = order[~pandas.Index(groups[order]).duplicated()]
        rows = job.encoded.select(order[:most])
        sample = torch.cat([model.find_units(**inputs)[0].inputs for inputs in model_batches(model, rows, 1000)]).cpu()
    model.imputer.fit(sample)
    model.imputer.to(model.device)
    if notice := stored_rows_notice(model.config):
        logger.info(notice)
