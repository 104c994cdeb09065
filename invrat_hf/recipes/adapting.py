"""Adapt a fitted model to a few labelled rows of a new source, in place."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..fitting.adaptation import Adaptation, fit_adaptation
from ..fitting.calibration import rows_needed
from ..fitting.constants import MAX_CLASS_BOOST
from ..fitting.data import Evening, RowData
from ..model.modeling import InvRatModel
from .base import Recipe, logits_on, set_threshold
from .familiarity import admit
from .job import Job
from .own_terms import OwnTerm

logger = logging.getLogger(__name__)


class Adapted(NamedTuple):
    """The new rows' encoded answers."""

    before: np.ndarray
    after: np.ndarray  # each by fits that have not seen the row


def adapt_model(model: InvRatModel, job: Job, recipe: Recipe) -> Adapted:
    """Correct the model's logits by a gain, a bias and a term of the source's own, and set any threshold anew."""
    config, target, reader = model.config, job.target, recipe.answering(model)
    logits = logits_on(reader, job.encoded)
    before, calibrated = target.decide(logits, config), logits - (config.decision_shift or 0)
    rows = replace(job.folded_rows, evening=Evening(classes=False), source=None)
    questions = target.questions(rows)
    if len(np.unique(rows.y, axis=0)) > 1:  # rows of one class can set a threshold, and nothing else
        terms = recipe.own_terms(model, job)
        calibrated = _correct(model, job, terms, target.split(calibrated), questions)
    _keep_threshold(model, job, questions, (calibrated - (config.logit_bias or 0)) / config.logit_scale)
    admit(model, recipe.answering(model), job.encoded)
    after = target.decide(calibrated + (config.decision_shift or 0), config)
    config.validation_score = [int((after == rows.y).reshape(len(rows), -1).all(1).sum()), len(rows)]
    return Adapted(before, after)


def _correct(
    model: InvRatModel, job: Job, terms: Sequence[OwnTerm], old: Sequence[np.ndarray], questions: Sequence[RowData]
) -> np.ndarray:
    """Fit and apply each question's correction. Return each row's logits, by fits that have not seen it."""
    config, target = model.config, job.target
    fits: list[Adaptation] = []
    owns = []
    for number, (logits, rows) in enumerate(zip(old, questions, strict=True)):
        features, scales = _standardized([term.features[number] for term in terms], len(rows))
        fits.append(fit_adaptation(logits, features, _at_known_rates(rows, job)))
        owns.append(fits[-1].correction.own * scales[:, None])
    gains = np.array([fits[target.asked(output)[0]].correction.gain for output in range(config.num_labels)])
    config.logit_scale *= float(gains.mean())
    config.logit_bias = (
        gains * (config.logit_bias or 0) + target.joined([fit.correction.bias for fit in fits])
    ).tolist()
    ends = np.cumsum([term.features[0].shape[1] for term in terms], dtype=int)
    for term, weights in zip(terms, np.split(target.joined(owns) / config.logit_scale, ends), strict=False):
        term.add(weights, gains / gains.mean())
    return target.joined([fit.unseen for fit in fits])


def _standardized(parts: Sequence[Any], count: int) -> tuple[Any, np.ndarray]:
    """Join (rows, width) features, scaled to equal parts of a variance of 1. Also return each column's factor."""
    if not parts:
        return np.zeros((count, 0)), np.zeros(0)
    variances = [(own * own).sum() / count - np.square(own.mean(0)).sum() for own in parts]
    factors = [(len(parts) * variance) ** -0.5 if variance > 1e-9 else 0.0 for variance in variances]
    scaled = [own * factor for own, factor in zip(parts, factors, strict=True)]
    joined = (
        sparse.hstack(list(map(sparse.csr_array, scaled)), "csr")
        if any(map(sparse.issparse, parts))
        else np.hstack(scaled)
    )
    return joined, np.repeat(factors, [own.shape[1] for own in parts])


def _at_known_rates(rows: RowData, job: Job) -> RowData:
    """Weigh the classes as the model takes them to occur, since rows that were picked for labelling are no sample."""
    if "weight_classes" not in job.target.flags or not job.args.weight_classes:
        return rows
    rates = np.array(job.config.class_rates or [1 / rows.classes] * rows.classes)
    shares = np.bincount(rows.y, rows.count, rows.classes) / rows.count.sum()
    boosts = rates[rows.y] / rates[shares > 0].sum() / shares[rows.y]
    return replace(rows, count=rows.count * boosts.clip(max=MAX_CLASS_BOOST))


def _keep_threshold(model: InvRatModel, job: Job, questions: Sequence[RowData], raw_logits: np.ndarray) -> None:
    """Set the threshold that is asked for. One that the model had is set anew if there are the rows for it."""
    config = model.config
    if job.args.false_positive_rate is not None:
        set_threshold(model, job, questions, raw_logits, job.args.detect, job.args.false_positive_rate)
        return
    for label, rate in dict(config.false_positive_rate or {}).items():
        question, own_class = job.target.asked(config.label2id[label])
        if (questions[question].y != own_class).sum() >= rows_needed(rate):
            set_threshold(model, job, questions, raw_logits, label, rate)
        else:
            logger.warning(
                f"The model still gives {label!r} from the same probability, but its false-positive rate of {rate:g} "
                f"may not hold here. To set it on this source takes {rows_needed(rate):,} rows without that label."
            )
