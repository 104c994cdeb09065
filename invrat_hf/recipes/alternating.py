"""Train an encoder of phrases or sentences by turns: steps for the predictor, then the other players' best response."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad
from tqdm.auto import tqdm

from ..data.spans import RATIONALE
from ..data.spooling import values
from ..fitting.constants import MIN_GAME_ROWS
from ..fitting.data import UnitData
from ..fitting.game import Game
from ..fitting.stacking import Fit
from ..fitting.subject import Topics, with_level
from ..fitting.token_topics import MOST_TOPICS, token_topics
from ..fitting.unsteady import TIE, unsteady_few
from ..model.configuration import InvRatConfig, reads_units_alone
from ..model.modeling import InvRatModel
from ..model.networks.topics import TURNS, damped
from ..objectives import Objective
from .batching import token_counts
from .flags import OF_THE_GAP
from .gradient import GradientRecipe
from .job import Job
from .questions import Question
from .subjects import choose_subjects
from .unit_data import batches_of_units, shared_ngrams, standardize

logger = logging.getLogger(__name__)

PLAYED_TOKENS = 1_800_000  # the most that a turn reads
# The first turn comes after one epoch, before the predictor has memorised its rows; but within these.
FEWEST_STEPS = 100
LATEST_SHARE = 0.2  # of all steps
VOTE_RIDGE = 1e-3  # of the regression of the votes on the topics
OF_THE_TURNS = ("turns_taken", "keeps_subject", "game")  # in the config; the lines are among the weights


class AlternatingRecipe(GradientRecipe):
    """Takes gradient steps with no gap. At its turns, the game of `fitting` says which units may be kept."""

    _played: Job | None = None  # the rows of the turns; None where they would have nothing to go by

    @staticmethod
    def suits(model: InvRatModel, config: InvRatConfig, objective: Objective) -> bool:
        """Say whether this is InvRat or RNP over units that are read alone, with none of the gradient game's parts."""
        has_one_encoder = config.shared_trunk and not config.introspective and model.given_classifier is None
        return objective.may_alternate and config.inputs.has_tokens and reads_units_alone(config) and has_one_encoder

    def accepts(self, config: InvRatConfig, objective: Objective) -> frozenset[str]:
        return super().accepts(config, objective) - OF_THE_GAP

    def settings(self, model: InvRatModel, objective: Objective) -> tuple[dict[str, Any], dict[str, Any]]:
        of_model, of_objective = objective.choices(model)
        width = model.predictor.trunk.encoder.get_input_embeddings().weight.shape[1]
        return of_model | {"aware": False, "topic_size": min(width, MOST_TOPICS), "turns_taken": 0}, of_objective

    def prepare(self, model: InvRatModel, job: Job, objective: Objective) -> None:
        self._prepare_parts(model, job, objective)
        played = job.sampled(job.sample(PLAYED_TOKENS))
        if not model.generator.table.any():  # a model that is trained further keeps the topics of its first weights
            _fit_topics(model, played)
        has_marks = RATIONALE in job.train.column_names and any(values(job.train, RATIONALE))
        if job.is_invariant or has_marks or model.config.about is not None:
            self._job, self._played = job, played
            self.tokens_of_turns = TURNS * int(token_counts(played.encoded).sum())

    def resume(self, model: InvRatModel, saved: InvRatConfig) -> None:
        model.config.update({name: getattr(saved, name) for name in OF_THE_TURNS})

    def take_turn(self, model: InvRatModel, state: Any) -> dict[str, float] | None:
        config, steps_per_epoch = model.config, state.max_steps / max(state.num_train_epochs, 1)
        interval = min(max(steps_per_epoch, FEWEST_STEPS), LATEST_SHARE * state.max_steps)
        turn = config.turns_taken + 1
        if self._played is None or turn > TURNS or state.global_step < turn * interval:
            return None
        logger.info(f"Turn {turn}, after {state.global_step:,} steps of the predictor: the other players respond.")
        found = self._respond(model.eval(), self._played)
        config.turns_taken = TURNS if config.keeps_subject else turn  # later votes are more memorised, and no better
        return {"turn": turn} | found

    def _respond(self, model: InvRatModel, played: Job) -> dict[str, float]:
        """Drop any few units that open most of the gap, and seek a subject among the rest."""
        generator, turn = model.generator, model.config.turns_taken
        if turn == 0:
            generator.steadiness.zero_()
        data, votes = _cast_votes(model, played)
        if played.is_invariant and len(data.rows) >= MIN_GAME_ROWS:
            generator.steadiness[turn] = _steady_line(model, data, votes * _are_steady(model, data))
        are_steady = _are_steady(model, data)
        question = _question(data, votes * are_steady)
        steadier_by = choose_subjects(model, self._job, [question], played.encoded, None, None)
        if not model.config.keeps_subject:
            logger.info("No one subject is kept, so the generator chooses among all by their worth.")
        return {"share_unsteady": float((~are_steady).sum() / max(len(votes), 1)), "steadier_by": steadier_by}


@dataclass(frozen=True)
class _CastVotes(Fit):
    """The trained encoder's votes. The weights only say which way in the topics they lie."""

    votes: np.ndarray  # (units, classes)

    def unseen_votes(self, data: UnitData) -> np.ndarray:
        return self.votes


def _fit_topics(model: InvRatModel, job: Job) -> None:
    """Give the generator its table of topics, from the encoder's embeddings as they are now."""
    generator, parts = model.generator, []
    embeddings = model.predictor.trunk.encoder.get_input_embeddings().weight.detach().float().cpu().numpy()
    for units in batches_of_units(model, job.encoded):
        tokens, numbers = (part.numpy() for part in units.inside(units.present))
        shape = (int(units.present.sum()), len(embeddings))
        parts.append(sparse.csr_array((np.ones(len(tokens), np.float32), (numbers, tokens)), shape=shape))
    counts = sparse.vstack(parts, format="csr")
    keys, holders = shared_ngrams(model, job)
    is_token = keys < len(embeddings)
    texts_with = np.bincount(keys[is_token], holders[is_token], len(embeddings))
    table = token_topics(embeddings, counts, texts_with, len(job.train))
    generator.table[: len(table)] = torch.from_numpy(table)
    standardize(generator, damped(torch.from_numpy(counts @ table)))


@torch.no_grad()
def _cast_votes(model: InvRatModel, job: Job) -> tuple[UnitData, np.ndarray]:
    """Return the rows' units with their topics, and the predictor's (units, classes) votes."""
    parts, start = [], 0
    with tqdm(desc="Voting", total=len(job.train), unit=" rows", disable=not job.shows_progress, leave=False) as bar:
        for units in batches_of_units(model, job.encoded):
            cast = model.generator.cast(units.to(model.device), model.predictor)
            own = (cast.cells[:, 0] + start, cast.sizes, pad(cast.features, (0, 1), value=1.0), cast.votes)
            parts.append([part.cpu() for part in own])
            start += len(units.inputs)
            bar.update(len(units.inputs))
    rows, sizes, topics, votes = (torch.cat(part).numpy() for part in zip(*parts, strict=True))
    return UnitData(job.folded_rows, rows, sizes, vectors=topics), votes - votes.mean(1, keepdims=True)


def _are_steady(model: InvRatModel, data: UnitData) -> np.ndarray:
    """Return (units, 1), and False at those that the generator has found to be shortcuts."""
    return (model.generator.steadiness_of(torch.from_numpy(data.vectors[:, :-1])) >= 0).numpy()[:, None]


def _question(data: UnitData, votes: np.ndarray) -> Question:
    topics = data.vectors
    ridge = VOTE_RIDGE * max(len(topics), 1) * np.eye(topics.shape[1], dtype=np.float32)
    weights = np.linalg.solve(topics.T @ topics + ridge, topics.T @ votes)
    return Question(data, data, _CastVotes({"vectors": weights[None]}, votes), None)


def _steady_line(model: InvRatModel, data: UnitData, votes: np.ndarray) -> Tensor:
    """Return the (topics + 1,) line below which lie the few units that open most of the gap, or else zeros."""
    directions = model.generator.directions(torch.from_numpy(data.vectors[:, :-1]))
    features = directions - directions.mean(0)
    features /= features.square().sum(1).mean().sqrt().clamp(min=1e-3)
    question = _question(replace(data, vectors=pad(features, (0, 1), value=1.0).numpy()), votes)
    topics = Topics.of(features.T @ features / len(features), torch.from_numpy(question.fit.weights["vectors"][0, :-1]))
    game = Game.of(question.data, question.votes, features @ topics.axes, by_environment=True)
    if not game.environments.any() or (few := unsteady_few(game)) is None:
        return torch.zeros(features.shape[1] + 1)
    logger.info(
        f"The generator gives up {few.share:.0%} of the units, which open most of the gap. The others' link to the "
        f"label is steadier by {few.steadier_by:.1f} standard errors."
    )
    line = with_level(directions, -topics.axes @ few.line, 1 - few.share)
    line[-1] -= TIE
    return line
