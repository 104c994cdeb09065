"""Fit each question's votes from arrays, and read them as the model would, without running it."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..fitting.confounds import find_confound, guessed_kinds, searched_features
from ..fitting.data import UnitData
from ..fitting.pooling import Maximum, better_maximum
from ..fitting.stacking import Fit, fit_votes
from ..fitting.voters import letter_runs, within_text_basis
from ..model.inputs.text import batch_bounds
from ..model.modeling import InvRatModel
from ..model.networks.pooling import PooledVotes
from .background import background_units
from .base import output_named
from .job import Job
from .unit_data import ngram_spellings
from .vector_cache import CachedTrunk

logger = logging.getLogger(__name__)

SPELLED_TOKENS = 1_000_000  # the most that the n-grams' letters are fitted on
WORDS_SHOWN = 6
RARE_WORD = 0.02  # of the rows


@dataclass
class Question:
    """One question of the target, with the fit of its votes."""

    data: UnitData  # the rows that have all features
    wider: UnitData  # those and more, with n-grams alone
    fit: Fit
    maximum: Maximum | None  # None where the votes are summed
    line: Tensor | None = None  # (hidden + 1,); its subject

    @cached_property
    def votes(self) -> np.ndarray:
        """Each unit's (units, classes) vote, by the fit that has not seen its row."""
        return self.fit.unseen_votes(self.data)

    def pooled(self, votes: Tensor, mask: Tensor) -> PooledVotes:
        """Pool (rows, units, classes) votes by this question's rule."""
        if self.maximum is None:
            return PooledVotes(votes, mask)
        return PooledVotes(votes, mask, torch.full((len(votes),), self.maximum.detected), self.maximum.sharpness)


def fit_questions(
    model: InvRatModel, job: Job, data: UnitData, wider: UnitData, trunk: CachedTrunk | None = None
) -> list[Question]:
    """Fit each question's votes, with any confound taken out and the better pooling, and give them to the model.

    Args:
        data: The rows that have all features.
        wider: All the rows that the n-grams learn from. They may be the same.
        trunk: That gave the vectors, if there are any.
    """
    basis = None if data.vectors is None else within_text_basis(data)
    is_spelled = model.config.ngram_count and wider.size.sum() <= SPELLED_TOKENS
    letters = letter_runs(ngram_spellings(model)) if is_spelled else None
    output = None if job.args.detect is None else output_named(model.config, job.args.detect)
    named = dict([] if output is None else [job.target.asked(output)])

    questions, each = [], list(zip(job.target.questions(data.rows), job.target.questions(wider.rows), strict=True))
    is_hidden = len(each) == 1 or not job.shows_progress
    for number, (rows, wider_rows) in enumerate(tqdm(each, "Fitting", unit=" labels", disable=is_hidden, leave=False)):
        own, more = replace(data, rows=rows), replace(wider, rows=wider_rows)
        if job.drops_cues and rows.confound is None:
            whose = "its label" if len(each) == 1 else f"the label {model.config.id2label[number]!r}"
            own, more = _with_confound(model, own, more, whose)
        fitted = partial(fit_votes, own, more if len(more.rows) > len(own.rows) else None, basis, letters)
        sharpness = model.config.sharpness
        if number in named:
            maximum: Maximum | None = Maximum(named[number], sharpness)
        else:
            question = Question(own, more, fitted(None), None)
            maximum = better_maximum(own, question.votes, sharpness)
        if maximum is not None:
            # A pair's unit means nothing without its pair, and most of a text's own are beside the point.
            maximum = replace(maximum, background=None if model.config.reads_pairs else background_units(model, trunk))
            question = Question(own, more, fitted(maximum), maximum)
        questions.append(question)

    write_weights(model, job, questions, -1)
    _write_pooling(model, job, questions, output)
    return questions


def write_weights(model: InvRatModel, job: Job, questions: Sequence[Question], fold: int) -> None:
    """Give the predictor the weights of the fits without a fold, or for -1 of those with all rows."""
    predictor = model.predictor

    def joined(name: str) -> Tensor:
        weights = job.target.joined([question.fit.weights[name][fold] for question in questions])
        return torch.tensor(weights, device=model.device)

    predictor.ngrams.votes, predictor.log_gain = joined("ngrams"), torch.zeros_like(predictor.log_gain)
    if "vectors" in questions[0].fit.weights:
        predictor.weights = joined("vectors")


def _write_pooling(model: InvRatModel, job: Job, questions: Sequence[Question], named: int | None) -> None:
    detected = []
    for output in range(model.config.num_labels):
        number, own_class = job.target.asked(output)
        if (maximum := questions[number].maximum) is not None and maximum.detected == own_class:
            detected.append(output)
    model.config.detected = detected or None
    if chosen := [model.config.id2label[output] for output in detected if output != named]:
        logger.info(f"On held-out rows one sentence is enough for {chosen}, so a soft maximum pools the votes for it.")


def _with_confound(model: InvRatModel, data: UnitData, wider: UnitData, whose: str) -> tuple[UnitData, UnitData]:
    """Search for a confound, and return the rows with it. The log says what sets its two kinds apart."""
    kinds = find_confound(searched_features(data), data.rows)
    if kinds is None:
        return data, wider
    words = np.array([word.strip() if re.fullmatch(r" \w+ ", word) else "" for word in ngram_spellings(model)])
    telling = _telling(data.summing @ data.ngrams, kinds, words != "")
    logger.warning(
        f"The link between a text's kind and {whose} differs between environments, so the model learns to ignore the "
        f"kind. The kinds have words such as: {'; or '.join(', '.join(words[places]) for places in telling)}."
    )
    guessed = kinds if len(wider.rows) == len(data.rows) else guessed_kinds(kinds, data, wider)
    return (
        replace(data, rows=replace(data.rows, confound=kinds)),
        replace(wider, rows=replace(wider.rows, confound=guessed)),
    )


def _telling(counts: Any, kinds: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return the (kinds, `WORDS_SHOWN`) n-grams that are far commoner in each kind of row than in the other."""
    inside = np.eye(kinds.max() + 1)[kinds].T @ counts.sign()
    outside, sizes = inside.sum(0) - inside, np.bincount(kinds)[:, None]
    ratios = (inside / sizes + RARE_WORD) / (outside / (len(kinds) - sizes) + RARE_WORD)
    return np.argsort(-ratios * allowed, axis=1, kind="stable")[:, :WORDS_SHOWN]


def unit_scores(model: InvRatModel, question: Question) -> Tensor:
    """Return the generator's (units,) scores of the unseen votes."""
    votes = torch.from_numpy(question.votes)[:, None]
    loudness = question.pooled(votes, torch.ones(votes.shape[:2])).loudness()[:, 0]
    if question.line is None:
        return loudness
    return model.generator.scores(loudness, torch.from_numpy(question.data.vectors) @ question.line)


def fit_sampler(model: InvRatModel, questions: Sequence[Question]) -> None:
    """Let the sampler set any bar that a unit must clear, from the scores of all questions' units."""
    data, scores = questions[0].data, torch.stack([unit_scores(model, question) for question in questions])
    rows = torch.from_numpy(data.row).expand_as(scores)
    best = scores.new_full((len(scores), len(data.rows)), -torch.inf).scatter_reduce(1, rows, scores, "amax")
    sizes = torch.from_numpy(data.size).expand_as(scores)
    flat = (values.flatten().to(model.device) for values in (scores, sizes, scores == best.gather(1, rows)))
    model.sampler.fit(*flat)


def unseen_logits(model: InvRatModel, question: Question, shorten: bool, known: np.ndarray | None = None) -> np.ndarray:
    """Return the uncalibrated (rows, classes) logits that the model makes of the unseen votes.

    Args:
        shorten: Stop reading once the answer is settled, as the model does.
        known: (rows, classes); what the columns beside a text say. It is not added.
    """
    data, logits = question.data, []
    votes = torch.from_numpy(question.votes) * model.predictor.log_gain.exp().item()
    others = torch.zeros(len(data.rows), data.rows.classes) if known is None else torch.from_numpy(known).float()
    for rows, *grids in _on_grids(data, votes, unit_scores(model, question), torch.from_numpy(data.size)):
        own_votes, scores, sizes = grids
        read, selection = partial(question.pooled, own_votes), model.sampler(scores, sizes, draw=False)
        if shorten:
            selection = model.sampler.shortened(selection, read, partial(_deciding, model, others[rows]))
        logits.append(read(selection.best.float()).logits)
    return torch.cat(logits).double().numpy()


def _deciding(model: InvRatModel, known: Tensor, logits: Tensor) -> Tensor:
    return model.config.target.deciding(logits + known[:, None])


def _on_grids(data: UnitData, *by_unit: Tensor) -> Iterator[tuple[Any, ...]]:
    """Give a batch of rows at a time, and the units' values laid out as (rows, units, ...)."""
    starts = np.append(0, data.units_per_row.cumsum())
    for rows in batch_bounds(data.units_per_row * data.rows.classes):
        units = slice(starts[rows.start], starts[rows.stop])
        own_rows = data.row[units]
        cells = (own_rows - rows.start, np.arange(units.start, units.stop) - starts[own_rows])
        shape = (rows.stop - rows.start, max(data.units_per_row[rows].max(), 1))
        grids = [values.new_zeros(*shape, *values.shape[1:]) for values in by_unit]
        for grid, values in zip(grids, by_unit, strict=True):
            grid[cells] = values[units]
        yield rows, *grids
