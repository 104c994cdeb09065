"""Settle which subject a linear generator keeps: as the user says or shows, and as the game finds."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor

from ..data.columns import TEXT
from ..data.spans import RATIONALE
from ..data.spooling import values
from ..errors import InvRatError
from ..fitting.constants import BETTER_SHARE, LEAST_SHARE, MIN_GAME_ROWS, MIN_UNITS_PER_TEXT
from ..fitting.data import UnitData
from ..fitting.game import Game, play
from ..fitting.subject import Description, Marks, Subject, Topics, find_subject
from ..model.configuration import InvRatConfig, size_setting
from ..model.modeling import InvRatModel
from ..model.networks.outputs import margin
from .background import background_row
from .batching import token_sample
from .job import Job
from .questions import Question
from .unit_data import batches_of_units
from .vector_cache import CachedTrunk, with_trunk

logger = logging.getLogger(__name__)

SNIPPETS = 256
COMMON_WORDS = 1000
UNITS_SHOWN = 3
CHARACTERS_SHOWN = 120
MARKED_TOKENS = 450_000  # the most that are read


def has_given_subject(model: InvRatModel, job: Job, data: UnitData) -> bool:
    """Say whether a description, marked rows or each row's own pair name a subject."""
    is_named = model.config.about is not None or RATIONALE in job.train.column_names
    return is_named or (model.config.reads_pairs and may_find_subject(model, job, data))


def may_find_subject(model: InvRatModel, job: Job, data: UnitData) -> bool:
    """Say whether the game could single one subject out."""
    can_choose = (job.is_invariant or model.config.reads_pairs) and job.args.detect is None
    return can_choose and _can_play(model.config, data)


def _can_play(config: InvRatConfig, data: UnitData) -> bool:
    has_choice = data.units_per_row.mean() >= MIN_UNITS_PER_TEXT and subject_share(config, data) < 1
    return bool(len(data.rows) >= MIN_GAME_ROWS and has_choice)


def subject_share(config: InvRatConfig, data: UnitData) -> float:
    """Return the share of the units that a subject holds."""
    if size_setting(config) == "sparsity":
        return config.sparsity
    return float(np.clip(1 / max(data.units_per_row.mean(), 1), LEAST_SHARE, BETTER_SHARE))


def choose_subjects(
    model: InvRatModel,
    job: Job,
    questions: Sequence[Question],
    encoded: Dataset,
    trunk: CachedTrunk | None,
    larger: Callable[[Question], UnitData] | None,
) -> float:
    """Give each question its subject's line, and the generator all of them. A line of zeros keeps every unit.

    Args:
        encoded: The rows of the questions' `data`.
        trunk: Encodes a description and marked rows, in place of the model's own.
        larger: Gives more of a question's rows, for a game that these leave undecided.

    Returns:
        The highest `steadier_by` of the games that were played, or 0.
    """
    config, data, is_one = model.config, questions[0].data, len(questions) == 1
    # With several labels the game is played once for each, which only environments repay.
    plays = _can_play(config, data) and (job.is_invariant or is_one)
    features, share = torch.from_numpy(data.vectors[:, :-1]), subject_share(config, data)
    reader = model if trunk is None else with_trunk(model, trunk)
    about = None if config.about is None else described(reader, encoded)
    marks = marked_units(reader, job)
    covariance, steadier_by = features.T @ features / max(len(features), 1), 0.0
    lines, config.keeps_subject = torch.zeros(len(questions), data.vectors.shape[1]), False
    has_environments = is_one and plays and data.rows.env.any() and questions[0].maximum is None
    is_given = about is not None or marks is not None or config.reads_pairs
    config.game = {} if has_environments and not is_given else None
    for number, question in enumerate(questions):
        is_played = plays and question.maximum is None  # where one unit is enough, any may be that one
        if share == 1 or not (is_played or marks or about is not None):
            continue
        topics = Topics.of(covariance, torch.from_numpy(question.fit.weights["vectors"][-1, :-1]))
        game, outcome = _game_of(question, topics, job, question.data), None
        if is_played:
            more = None if larger is None else partial(_larger_game, question, topics, job, larger)
            gap_weight = job.args.gap_weight if game.environments.any() else 0.0
            outcome = play(game, gap_weight, share, config.reads_pairs, more)
            steadier_by = max(steadier_by, outcome.steadier_by)
            if config.game is not None and job.is_invariant:
                config.game = {"steadier_by": round(outcome.steadier_by, 2)}
        if subject := find_subject(features, topics, game, share, outcome, about, marks):
            question.line = lines[number] = subject.line
            config.keeps_subject = subject.is_single and is_one
            report_subject(game, features, subject, "" if is_one else f" of {config.id2label[number]!r}")
            if config.keeps_subject and not job.is_trial:
                show_subject(model, encoded, features, subject)
    config.relevance_per_label = not is_one
    model.generator.relevance = (lines[0] if is_one else lines).to(model.generator.relevance)
    return steadier_by


def _game_of(question: Question, topics: Topics, job: Job, data: UnitData) -> Game:
    own_topics = torch.from_numpy(data.vectors[:, :-1]) @ topics.axes
    return Game.of(data, question.fit.unseen_votes(data), own_topics, job.is_invariant)


def _larger_game(question: Question, topics: Topics, job: Job, larger: Callable[[Question], UnitData]) -> Game:
    return _game_of(question, topics, job, larger(question))


def report_subject(game: Game, features: Tensor, subject: Subject, whose: str) -> None:
    """Log what keeping to a subject does to the accuracy."""
    mask = game.mask(features @ subject.line[:-1] + subject.line[-1])
    logger.info(
        f"The rationales{whose} keep to the {mask.mean():.0%} of the units that are most on the subject. With the "
        f"classes weighted as in training, those are {game.accuracy(mask):.1%} accurate on the training rows, and the "
        f"whole texts, with any shortcuts in them, {game.accuracy(torch.ones_like(mask)):.1%}."
    )


def show_subject(model: InvRatModel, encoded: Dataset, features: Tensor, subject: Subject) -> None:
    """Log a few of the first units on each side of the line, by which a user can tell whether it is the right one."""
    units = next(batches_of_units(model, encoded))
    tokens, numbers = units.inside(units.present)
    is_kept = features[: int(units.present.sum())] @ subject.line[:-1] + subject.line[-1] > 0
    for title, side in (("On the subject", is_kept), ("Not on it", ~is_kept)):
        places = side.nonzero()[:, 0]
        shown = places[:: max(len(places) // UNITS_SHOWN, 1)][:UNITS_SHOWN]
        quotes = (model.tokenizer.decode(tokens[numbers == unit])[:CHARACTERS_SHOWN] for unit in shown)
        logger.info(f"{title}: {'; '.join(map(repr, quotes))}")


def described(model: InvRatModel, encoded: Dataset) -> Description:
    """Find the words of `config.about` in these rows' units, and let the model's trunk say what they mean."""
    ids = model.processor.bare_ids([model.config.about])[0]
    words = torch.tensor([token for token in ids if any(map(str.isalnum, model.tokenizer.decode([token])))])
    if len(words) == 0:
        raise InvRatError(
            "`about` has no word that the model reads. Describe the subject in words that are not banned."
        )
    holds, parts = [], [units.inside(units.present) for units in batches_of_units(model, encoded)]
    for tokens, numbers in parts:
        matches = (tokens[:, None] == words).float()
        holds.append(matches.new_zeros(len(numbers.unique()), len(words)).index_add(0, numbers, matches).clamp(max=1))
    tokens = torch.cat([own for own, _ in parts])

    def vector_of(chosen: Tensor) -> Tensor:
        """Compare with as many tokens taken anywhere. Beside sentences, a few words are mostly about being short."""
        length, starts = int(chosen.sum()), torch.linspace(0, len(tokens) - 1, SNIPPETS).long()
        phrases = torch.cat([words[chosen][None], tokens[(starts[:, None] + torch.arange(length)) % len(tokens)]])
        numbers = torch.arange(len(phrases)).repeat_interleave(length)
        vectors = model.generator.vectors(phrases.flatten(), numbers, len(phrases), model.predictor).cpu()
        return vectors[0] - vectors[1:].mean(0)

    distinct, counts = tokens.unique(return_counts=True)
    singles = torch.cat([words, distinct[counts.argsort(descending=True, stable=True)[:COMMON_WORDS]]])
    vectors = model.generator.vectors(singles, torch.arange(len(singles)), len(singles), model.predictor).cpu()
    alone, common = (vectors - vectors[len(words) :].mean(0)).split([len(words), len(singles) - len(words)])
    background = next(batches_of_units(model, background_row(model))).to(model.device)
    everyday = model.generator.cast(background, model.predictor).features.cpu()
    return Description(torch.cat(holds), vector_of, alone, common, -everyday.mean(0))


def marked_units(model: InvRatModel, job: Job) -> Marks | None:
    """Read the training rows whose spans touch some units and not others. Return None if there is no such row."""
    if RATIONALE not in job.train.column_names:
        return None
    has_marks = np.array([spans is not None for spans in values(job.train, RATIONALE)])
    if not has_marks.any():
        return None
    job = job.trial_on(has_marks)
    job = job.trial_on(token_sample(job.encoded, MARKED_TOKENS))
    each_row, parts, start = zip(values(job.train, TEXT), values(job.train, RATIONALE), strict=True), [], 0
    for units in batches_of_units(model, job.encoded):
        touched = torch.zeros(units.index.shape)
        for row, (text, spans) in enumerate(islice(each_row, len(touched))):
            offsets = model.tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
            starts, ends = torch.tensor(offsets).view(-1, 2).T
            for first, last in spans:
                touched[row, : len(starts)] += (starts < last) & (ends > first)
        counts = torch.zeros(units.sizes.shape).scatter_add(1, units.index.clamp(min=0), touched * (units.index >= 0))
        cast = model.generator.cast(units.to(model.device), model.predictor)
        parts.append((cast.features, margin(cast.votes), cast.cells[:, 0] + start, counts[units.present] > 0))
        start += len(touched)

    features, margins, rows, is_marked = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    marked = rows.bincount(is_marked.float())
    is_mixed = ((marked > 0) & (marked < rows.bincount()))[rows]
    return Marks(*(part[is_mixed] for part in (features, margins, rows, is_marked))) if is_mixed.any() else None
