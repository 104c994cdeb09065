"""Make a model ready for its first step: give it the plan's parts, and fit those that learn before the game."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import compress
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..auditing.evidence import Evidence, quick_sample, without_terms
from ..auditing.meanings import meanings_by
from ..auditing.wordings import Wordings
from ..data.annotations import RATIONALE
from ..data.columns import TEXT
from ..data.spooling import tables
from ..model.masking.imputers import stored_rows_notice
from ..model.modeling import InvRatModel
from .additive_start import fit_columns
from .batching import Collator
from .calibration import calibrate
from .confounds import OFFSETS
from .convex_start import choose_ngrams, cuts, fit_predictor, shared_ngrams
from .feeding import Feed
from .gradients import freeze_lower_layers
from .plan import Plan
from .screening import unstable_cues
from .stacking import weigh_halves
from .subject import choose_subject
from .thresholds import calibrate_labels
from .vector_cache import recalling, spelled_units

logger = logging.getLogger(__name__)

IMPUTER_ROWS, IMPUTER_VALUES = 10_000, 20_000_000  # the most that an imputer is fitted on


def equip(model: InvRatModel, plan: Plan, feed: Feed) -> None:
    model.equip(**plan.model)
    plan.objective.prepare(model)
    if plan.args.freeze_layers:
        freeze_lower_layers(model, plan.args.freeze_layers)
    if feed.rows.train and RATIONALE in feed.rows.train.column_names and model.config.encoder_digest is None:
        logger.info("Only a frozen pretrained encoder learns from the training rows' spans. This one does not.")
    if plan.screens_cues:
        _drop_cues(model, feed)
    if model.imputer.is_fitted_to_data and model.config.imputer_shapes is None:
        _fit_imputer(model, feed.encoded, plan.args.split_seed)
    if model.config.freeze_encoder:
        for trunk in model.trunks():
            trunk.requires_grad_(False)


@contextmanager
def started(model: InvRatModel, feed: Feed, validation: Sequence[Dataset], keeps_ngrams: bool) -> Iterator[None]:
    """Around a run. Where units cast votes, those are fitted first."""
    model.config.update({"logit_scale": 1.0, "logit_bias": None, "thresholds": None, "validation_score": None})
    if model.config.inputs.is_additive or model.beside is not None:
        fit_columns(model.beside or model, feed.encoded, feed.plan.damps_columns)
    if not model.config.freeze_encoder:
        yield
        return
    with recalling(model.to(feed.plan.args.device)) as cache:
        if cache is not None:
            each_cut = (cut for rows in (feed.dataset, *validation) for cut in cuts(model, rows))
            units = (unit for cut in each_cut for unit in spelled_units(cut.tokens, cut.numbers))
            cache.learn(units, shown=not feed.plan.args.disable_tqdm)
        seeks_confound = feed.plan.screens_cues and OFFSETS not in feed.encoded.column_names
        if not keeps_ngrams:
            choose_ngrams(model, feed.encoded)
        feed.dataset = fit_predictor(model, feed.encoded, feed.sample, seeks_confound)
        if model.generator is not None and not keeps_ngrams:
            choose_subject(model, feed)
        if model.config.target.has_several:  # the game needs each label's bias
            calibrate_labels(model, feed.dataset, None, feed.plan.args.eval_batch_size)
        if model.beside is not None:
            weigh_halves(model, feed.dataset)
        try:
            with _learning_no_rare_token(model):
                yield
        finally:
            model.predictor.fold_fits = None


def _learning_no_rare_token(model: InvRatModel) -> AbstractContextManager[Any]:
    """The generator has a weight for each token, and any that had moved would show that some row held it."""
    if model.generator is None:
        return nullcontext()
    weights = model.generator.token_weight
    is_shared = torch.isin(torch.arange(len(weights), device=weights.device), model.predictor.ngrams.keys)
    return weights.register_hook(lambda gradient: gradient * is_shared)


def finish(model: InvRatModel, trained_on: Dataset, validation: Dataset | None, batch_size: int) -> None:
    """After the game, which has moved the text's gain."""
    if model.beside is not None:
        weigh_halves(model, trained_on)
    (calibrate_labels if model.config.target.has_several else calibrate)(model, trained_on, validation, batch_size)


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
    if (meanings := meanings_by(model)) is None or TEXT not in rows.column_names:
        return set()
    with recalling(model):
        wordings = Wordings(Evidence(without_terms(quick_sample(rows), model.config.banned_terms)), meanings)
    return {cue.text for cue in compress(wordings.evidence.cues, wordings.is_explained)}


def _fit_imputer(model: InvRatModel, encoded: Dataset, seed: int) -> None:
    """On a random sample of the rows."""
    has_tokens, values = model.config.inputs.has_tokens, []
    most = IMPUTER_ROWS if has_tokens else min(IMPUTER_ROWS, IMPUTER_VALUES // np.prod(model.processor.shape))
    rows = encoded.select(np.random.default_rng(seed).permutation(len(encoded))[:most])
    for part in tables(rows):
        batch = Collator(model.processor).inputs(part.to_pylist())
        units, _ = model.find_units(**{name: tensor.to(model.device) for name, tensor in batch.items()})
        values.append(units.inputs[units.readable] if has_tokens else units.inputs)
    sample = torch.cat(values).cpu()
    if has_tokens:
        sample = sample[torch.isin(sample, torch.from_numpy(shared_ngrams(model, rows)[0]))]
    model.imputer.fit(sample)
    model.imputer.to(model.device)
    if notice := stored_rows_notice(model.config):
        logger.info(notice)
