"""Train a model of texts whose units cast linear votes: over n-grams alone, or over a frozen encoder too."""

import logging
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy import sparse

from ..auditing.wordings import meanings_by
from ..data.spans import RATIONALE
from ..data.spooling import subset
from ..fitting.choices import deepest_unless_beaten, lead_of, shallowest_as_good, unseen_hits
from ..fitting.constants import AS_GOOD, FOLDS, MIN_COMPARED_ROWS, SINGLE_UNIT_SHARE, STEADIER_ERRORS
from ..fitting.data import UnitData
from ..model.configuration import InvRatConfig
from ..model.encoders.layers import cut_config, depth_of
from ..model.modeling import InvRatModel
from ..objectives import Objective
from .base import (
    SolvedRecipe,
    Trial,
    calibrate,
    expect_bias,
    has_folds,
    validation_score,
)
from .batching import token_sample
from .columns import binned, weigh_columns
from .familiarity import usual_values, usual_vectors, usual_words
from .job import Job
from .own_terms import OwnTerm, column_term, text_term, unit_poolings
from .questions import Question, fit_questions, fit_sampler, unseen_logits, write_weights
from .screening import drop_cues
from .subjects import choose_subjects, has_given_subject
from .unit_data import add_ngrams, choose_ngrams, features_of, standardize, unit_data, unit_vectors
from .vector_cache import CachedTrunk, with_trunk

logger = logging.getLogger(__name__)

# The most tokens, for the sake of time.
NGRAM_TOKENS = 7_000_000  # that the n-grams learn from
ENCODED_TOKENS = 450_000  # that a CPU encodes at first
MOST_ENCODED_TOKENS = 1_800_000  # that a GPU does, or a CPU for an undecided game
COMPARED_TOKENS = 150_000  # at each depth, where sources can be left out
SCREENED_TOKENS = 40_000  # and where they cannot, so that only a large gain counts
DEPTH_STEPS = 3  # a third of the layers, two thirds, or all


class NgramRecipe(SolvedRecipe):
    """Counts plain shortcuts out, fits the votes without each fold, and calibrates them."""

    questions: list[Question]  # of the last fit
    is_sampled: np.ndarray  # (rows,); True at those of the questions' `data`

    def accepts(self, config: InvRatConfig, objective: Objective) -> frozenset[str]:
        return super().accepts(config, objective) | {"detect"}

    def token_budget(self, args: Any) -> int:
        """Return how many tokens of the training rows get all features, and weigh the voters."""
        return MOST_ENCODED_TOKENS

    def validated(self, encoded: Dataset, args: Any) -> np.ndarray:
        return token_sample(encoded, self.token_budget(args) // 3)

    def tried(self, job: Job) -> np.ndarray:
        return job.sample(self.token_budget(job.args))

    def fit(self, model: InvRatModel, job: Job) -> None:
        self.drop_cues(model, job)
        if not (chosen := job.sample(NGRAM_TOKENS)).all():
            logger.info(f"The n-grams learn from {chosen.sum():,} of the {len(chosen):,} training rows.")
            job = job.sampled(chosen)
        choose_ngrams(model, job)
        self.is_sampled = job.sample(self.token_budget(job.args))
        self.solve(model, job, unit_data(model, job.encoded, job.folded_rows))
        self._calibrate(model, job)
        if not job.is_trial:
            usual = usual_words(model, self.questions[0].wider) | usual_vectors(self.questions[0].data)
            if (head := model.table_head) is not None:
                usual |= usual_values(head.processor, binned(head.processor, job.encoded))
            usual.give_to(model)

    def own_terms(self, model: InvRatModel, job: Job) -> list[OwnTerm]:
        terms = [self.text_term(model, job)]
        if (head := model.table_head) is not None:
            terms.append(column_term(head, binned(head.processor, job.encoded)))
        return terms

    def text_term(self, model: InvRatModel, job: Job) -> OwnTerm:
        """Return the term of the n-grams that these rows share, which the model's table is extended by."""
        shared = add_ngrams(model, job)
        data = unit_data(model, job.encoded, job.folded_rows)
        holders = np.bincount((data.summing @ data.ngrams).indices, minlength=len(shared))
        scales = shared * (np.log(len(data.rows) / holders.clip(1)) + 1)
        features = data.ngrams @ sparse.diags_array(scales)
        return text_term(model.predictor, [own @ features for own in unit_poolings(model, job, data)], scales)

    def drop_cues(self, model: InvRatModel, job: Job) -> None:
        drop_cues(model, job)

    def solve(self, model: InvRatModel, job: Job, wider: UnitData) -> None:
        """Fit the questions' votes, given all rows' n-grams."""
        if RATIONALE in job.train.column_names:
            logger.warning(
                "The training rows' marks, in the column 'rationale', are not used: n-grams have no subject."
            )
        wider = self._balanced(job, wider, job.units_of(wider, self.is_sampled))
        self.questions = fit_questions(model, job, job.units_of(wider, self.is_sampled), wider)

    def _balanced(self, job: Job, wider: UnitData, data: UnitData) -> UnitData:
        """Give every environment the same mix of labels, if that does better on sources that are left out."""
        rows = data.rows
        if rows.source is None or rows.evening.mixes or "balance_labels" not in job.target.flags:
            return wider
        evening = replace(rows.evening, mixes=True)
        balanced, plain = unseen_hits(data, [replace(rows, evening=evening)]), unseen_hits(data, [rows])
        if lead_of(balanced, plain, rows.env) <= AS_GOOD:
            return wider
        logger.info("Every environment is given the same mix of labels, which does better on those that are left out.")
        self.chosen["balance_labels"] = True
        return replace(wider, rows=replace(wider.rows, evening=evening))

    def _calibrate(self, model: InvRatModel, job: Job) -> None:
        """Set all that follows from the votes on unseen rows."""
        config, questions = model.config, self.questions
        expect_bias(model, questions[0].data.rows)
        fit_sampler(model, questions)
        known = None
        if model.table_head is not None:
            known = weigh_columns(model, job, questions[0], subset(job.encoded, self.is_sampled))

        def logits_of(shorten: bool) -> np.ndarray:
            logits = job.target.joined([unseen_logits(model, question, shorten, known) for question in questions])
            return logits if known is None else logits + known

        calibrate(model, job, [question.data.rows for question in questions], logits_of)
        are_single = (questions[0].data.units_per_row <= 1).mean() >= SINGLE_UNIT_SHARE
        config.doubts_disagreement = bool(are_single and len(questions) == 1 and known is None and not config.detected)
        config.validation_score = validation_score(self.answering(model), job)

    def fold_trials(self, model: InvRatModel, job: Job) -> list[Trial]:
        has_all_rows = len(self.is_sampled) == len(job.train)
        if len(self.questions) > 1 or model.table_head is not None or not (has_all_rows and has_folds(job)):
            return []
        trials, folds = [], job.folded_rows.fold
        for fold in range(FOLDS):
            other = self.answering(model).sharing_encoder()
            write_weights(other, job, self.questions, fold)
            trials.append(Trial(other, folds != fold, folds == fold))
        return trials


class SentenceRecipe(NgramRecipe):
    """Also chooses the encoder's depth, encodes each unit once, and plays the game for a subject."""

    plays_game = True
    _cache: CachedTrunk | None = None

    def accepts(self, config: InvRatConfig, objective: Objective) -> frozenset[str]:
        return super().accepts(config, objective) | {"encoded_tokens"}

    def token_budget(self, args: Any) -> int:
        return args.encoded_tokens or (ENCODED_TOKENS if args.device.type == "cpu" else MOST_ENCODED_TOKENS)

    def answering(self, model: InvRatModel) -> InvRatModel:
        return with_trunk(model, self.cached_trunk(model))

    def text_term(self, model: InvRatModel, job: Job) -> OwnTerm:
        data = unit_data(model, job.encoded, job.folded_rows)
        vectors = unit_vectors(model, job.encoded, self.cached_trunk(model), job.shows_progress)
        features, poolings = features_of(model.predictor, vectors), unit_poolings(self.answering(model), job, data)
        return text_term(model.predictor, [own @ features for own in poolings])

    def cached_trunk(self, model: InvRatModel) -> CachedTrunk:
        """Return the model's trunk behind a cache, which all of this run's fits and answers share."""
        trunk = model.predictor.trunk
        if isinstance(trunk, CachedTrunk):
            return trunk
        if self._cache is None or self._cache.trunk is not trunk:
            self._cache = CachedTrunk(trunk)
        return self._cache

    def drop_cues(self, model: InvRatModel, job: Job) -> None:
        drop_cues(model, job, meanings_by(self.answering(model)))

    def solve(self, model: InvRatModel, job: Job, wider: UnitData) -> None:
        if not self.is_sampled.all():
            logger.info(
                f"To save time, {self.is_sampled.sum():,} of the {len(self.is_sampled):,} training rows are encoded "
                "and play the game. The n-grams learn from the others too."
            )
        whole = self.cached_trunk(model)
        lower = self._better_trunk(model, job, wider)
        model.open_settings.discard("encoder_layers")
        if lower is whole:
            self._solve_with(whole, model, job, wider)
            return
        # A subject shows at any depth, and is found best by all the layers.
        if self._solve_with(lower, model, job, wider) > STEADIER_ERRORS:
            if self._solve_with(whole, model, job, wider) > STEADIER_ERRORS:
                return
            self._solve_with(lower, model, job, wider)
        depth, layers = depth_of(lower.trunk.encoder.config), depth_of(model.config.encoder_config)
        how = "on environments that were left out" if wider.rows.source is not None else "clearly, on held-out rows"
        logger.info(f"The encoder is cut to {depth} of its {layers} layers: {how}, that serves best.")
        model.predictor.trunk, self._cache = lower.trunk, lower
        cut_config(model.config.encoder_config, depth)

    def _solve_with(self, trunk: CachedTrunk, model: InvRatModel, job: Job, wider: UnitData) -> float:
        """Fit the votes and the subjects over this trunk. Return the lead of the steadiest subject."""

        def vectors_of(chosen: np.ndarray) -> torch.Tensor:
            return unit_vectors(model, subset(job.encoded, chosen), trunk, job.shows_progress)

        vectors = vectors_of(self.is_sampled)
        standardize(model.predictor, vectors)
        features = features_of(model.predictor, vectors)
        for validation in job.validation:  # here, since several processes share the work
            unit_vectors(model, validation, trunk, job.shows_progress)
        wider = self._balanced(job, wider, replace(job.units_of(wider, self.is_sampled), vectors=features))
        data = replace(job.units_of(wider, self.is_sampled), vectors=features)
        self.questions = fit_questions(model, job, data, wider, trunk)

        is_larger = job.sample(job.args.encoded_tokens or MOST_ENCODED_TOKENS)

        @cache
        def larger_features() -> np.ndarray:
            logger.info(f"{len(data.rows):,} rows leave the game undecided, so it is played on {is_larger.sum():,}.")
            return features_of(model.predictor, vectors_of(is_larger))

        def larger(question: Question) -> UnitData:
            return replace(job.units_of(question.wider, is_larger), vectors=larger_features())

        can_grow = is_larger.sum() > len(data.rows) and not job.is_trial
        return choose_subjects(
            model, job, self.questions, subset(job.encoded, self.is_sampled), trunk, larger if can_grow else None
        )

    def _better_trunk(self, model: InvRatModel, job: Job, wider: UnitData) -> CachedTrunk:
        """Compare the encoder's depths on a sample of the rows, unless something has settled the depth."""
        whole, layers = self.cached_trunk(model), depth_of(model.config.encoder_config)
        is_open = "encoder_layers" in model.open_settings and not has_given_subject(model, job, wider)
        depths = sorted({-(-layers * step // DEPTH_STEPS) for step in range(1, DEPTH_STEPS + 1)})
        if not is_open or len(depths) < 2 or len(wider.rows) < MIN_COMPARED_ROWS:
            return whole
        has_sources = wider.rows.source is not None
        most = COMPARED_TOKENS if has_sources else SCREENED_TOKENS
        chosen = job.sample(min(most, self.token_budget(job.args)))
        data, encoded, trunks = job.units_of(wider, chosen), subset(job.encoded, chosen), {layers: whole}

        def hits_at(depth: int) -> np.ndarray:
            if depth not in trunks:
                trunks[depth] = CachedTrunk(whole.trunk.with_layers(depth))
            vectors = unit_vectors(model, encoded, trunks[depth], job.shows_progress)
            standardize(model.predictor, vectors)
            own = replace(data, vectors=features_of(model.predictor, vectors))
            hits = unseen_hits(own, job.target.questions(data.rows))
            logger.debug(f"With {depth} layers, the balanced accuracy on unseen rows is {hits.mean():.1%}.")
            return hits

        if has_sources:
            return trunks[shallowest_as_good(depths, hits_at, data.rows.env)]
        return trunks[deepest_unless_beaten(depths, hits_at)]
