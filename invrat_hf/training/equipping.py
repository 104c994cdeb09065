"""Make a model ready for its first step: give it the plan's parts, and fit those that need no gradient steps."""

import logging
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..auditing.evidence import Evidence, quick_sample, without_terms
from ..auditing.wordings import Wordings, meanings_by
from ..data.columns import TEXT
from ..data.spans import RATIONALE
from ..model.masking.imputers import stored_rows_notice
from ..model.modeling import InvRatModel
from .batching import model_batches
from .calibration import calibrate_labels
from .column_fit import fit_columns, stack_text_and_columns
from .features import cached_vectors
from .feeding import Feed
from .optimization import freeze_lower_layers
from .patch_fit import fit_patches
from .plan import Plan
from .screening import unstable_cues
from .subject import choose_subject
from .text_fit import choose_ngrams, encode_ahead, fit_predictor, shared_ngrams

logger = logging.getLogger(__name__)

IMPUTER_ROWS, IMPUTER_VALUES = 10_000, 20_000_000  # the most that an imputer is fitted on


def equip(model: InvRatModel, plan: Plan, feed: Feed) -> None:
    model.equip(**plan.model)
    plan.objective.prepare(model)
    if plan.args.freeze_layers:
        freeze_lower_layers(model, plan.args.freeze_layers)
    if feed.rows.train and RATIONALE in feed.rows.train.column_names and model.config.encoder_digest is None:
        logger.info("Only a frozen pretrained encoder learns from the training rows' spans. This one does not.")
    if plan.drops_cues and model.config.inputs.has_tokens:
        _drop_cues(model, feed)
    if model.imputer.is_fitted_to_data and model.config.imputer_shapes is None:
        _fit_imputer(model, feed.encoded, plan.args.split_seed)
    if model.config.freeze_encoder:
        for trunk in model.trunks():
            trunk.requires_grad_(False)


def encode_units(model: InvRatModel, feed: Feed, validation: Sequence[Dataset]) -> None:
    """Have a frozen encoder of texts read each unit of these rows once."""
    feed.precomputed = cached_vectors(model)
    if model.config.freeze_encoder:
        encode_ahead(model, feed, feed.sample, *validation)


def fit_votes(model: InvRatModel, feed: Feed, keeps_choices: bool) -> None:
    """Fit the predictor and solve the game, where units cast votes.

    `keeps_choices` is for resuming an earlier release's run, whose n-grams and subject were chosen otherwise.
    """
    config = model.config
    config.update({"logit_scale": 1.0, "logit_bias": None, "thresholds": None, "validation_score": None})
    if config.inputs.is_additive or model.beside is not None:
        fit_columns(model.beside or model, feed.encoded, feed.plan.drops_cues)
    elif config.inputs.is_solved:
        fit_patches(model.eval(), feed)
    if not config.freeze_encoder:
        return
    if not keeps_choices:
        choose_ngrams(model, feed.encoded)
    fit_predictor(model, feed)
    if model.generator is not None and not keeps_choices:
        choose_subject(model, feed)
    if config.target.has_several:  # the steps need each label's bias
        calibrate_labels(model, feed, None)
    if model.beside is not None:
        stack_text_and_columns(model, feed)


def _drop_cues(model: InvRatModel, feed: Feed) -> None:
    config = model.config
    found = unstable_cues(feed.encoded, model.token_flags.cpu(), config.max_words, config.freeze_encoder)
    if "word" in found and (causes := _plain_causes(model, feed.rows.train)):
        found["word"] = [ids for ids in found["word"] if model.tokenizer.decode(ids).strip().lower() not in causes]
    config.dropped_cues = {unit: cues for unit, cues in found.items() if cues}
    for unit, cues in config.dropped_cues.items():
        spelled = ", ".join(repr(model.tokenizer.decode(ids).strip()) for ids in cues)
        logger.info(f"Never read as a {unit}, since the link to the label differs between environments: {spelled}")


def _plain_causes(model: InvRatModel, rows: Any) -> set[str]:
    """The link of "excellent" differs between environments too, where it is said of different things."""
    if (meanings := meanings_by(model, cached_vectors(model))) is None or TEXT not in rows.column_names:
        return set()
    wordings = Wordings(Evidence(without_terms(quick_sample(rows), model.config.banned_terms)), meanings)
    return {cue.text for cue in compress(wordings.evidence.cues, wordings.is_explained)}


def _fit_imputer(model: InvRatModel, encoded: Dataset, seed: int) -> None:
    """Fit the imputer on a random sample of the rows."""
    has_tokens, values = model.config.inputs.has_tokens, []
    most = IMPUTER_ROWS if has_tokens else min(IMPUTER_ROWS, IMPUTER_VALUES // np.prod(model.processor.shape))
    rows = encoded.select(np.random.default_rng(seed).permutation(len(encoded))[:most])
    for inputs in model_batches(model, rows, 1000):
        units, _ = model.find_units(**inputs)
        values.append(units.inputs[units.readable] if has_tokens else units.inputs)
    sample = torch.cat(values).cpu()
    if has_tokens:
        sample = sample[torch.isin(sample, torch.from_numpy(shared_ngrams(model, rows)[0]))]
    model.imputer.fit(sample)
    model.imputer.to(model.device)
    if notice := stored_rows_notice(model.config):
        logger.info(notice)
