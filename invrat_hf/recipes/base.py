"""What all recipes share: their interface, and the calibration that ends each."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from datasets import Dataset
from tqdm.auto import tqdm

from ..data.columns import WEIGHT
from ..data.labels import label_numbers
from ..data.spooling import sample_of
from ..errors import InvRatError, some_of
from ..fitting.calibration import require_rows_for, unweighting_bias
from ..fitting.constants import FOLDS
from ..fitting.data import RowData
from ..model.configuration import TRAINED_INSTEAD, InvRatConfig
from ..model.modeling import InvRatModel
from ..objectives import OBJECTIVES, Objective
from ..targets import target_for
from ..targets.base import UnseenLogits
from .batching import model_batches
from .flags import OF_THRESHOLDS
from .job import Job, column_of, given_weights
from .own_terms import OwnTerm

logger = logging.getLogger(__name__)

SCORED_ROWS = 5000  # of a validation set, for calibration


class Trial(NamedTuple):
    """A model that has not seen some of the training rows."""

    model: InvRatModel
    seen: np.ndarray  # (rows,); bool, as is the next
    unseen: np.ndarray


class Recipe(ABC):
    """One way to train a model. `recipe_for` chooses it, and the trainer then asks it for all that differs."""

    takes_steps: ClassVar[bool] = False  # of gradient descent, so that it has checkpoints
    plays_game: ClassVar[bool] = False  # so that lambda's size counts, and not only whether it is 0
    tokens_of_turns = 0  # the most that `take_turn` will read

    def __init__(self) -> None:
        self.chosen: dict[str, Any] = {}  # the settings that the last fit chose for itself

    def accepts(self, config: InvRatConfig, objective: Objective) -> frozenset[str]:
        """Name those of `flags.OPTIONAL` that have an effect."""
        args, flags = objective.args, set(target_for(config.problem_type).flags)
        if objective.invariant:
            flags.add("drop_cues")
        if args.gap_weight == 0 or (objective.invariant and self.plays_game):
            flags.add("gap_weight")
        if args.false_positive_rate is not None:
            flags |= OF_THRESHOLDS
        return frozenset(flags)

    @abstractmethod
    def settings(self, model: InvRatModel, objective: Objective) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return what the model's config needs for this recipe, and what the objective does. Nothing changes."""

    def validated(self, encoded: Dataset, args: Any) -> np.ndarray:
        """Return True at the validation rows that there is time for."""
        return np.ones(len(encoded), bool)

    def prepare(self, model: InvRatModel, job: Job, objective: Objective) -> None:  # noqa: B027
        """Do what must be done before the trainer builds an optimizer or loads a checkpoint."""

    def resume(self, model: InvRatModel, saved: InvRatConfig) -> None:  # noqa: B027
        """Take up from a checkpoint's config what its weights do not hold."""

    def take_turn(self, model: InvRatModel, state: Any) -> dict[str, float] | None:
        """Let the players that take no steps respond, if it is their turn at this `TrainerState`. Return its log."""
        return None

    @abstractmethod
    def fit(self, model: InvRatModel, job: Job) -> None:
        """Solve, in place, for all that gradient steps do not learn. Any such steps have been taken."""

    def is_fitted(self, model: InvRatModel) -> bool:
        """Say whether training should adapt this model, which would forget all in a new fit."""
        return False

    def answering(self, model: InvRatModel) -> InvRatModel:
        """Return the model, or a copy that gives the same answers sooner."""
        return model

    def own_terms(self, model: InvRatModel, job: Job) -> list[OwnTerm]:
        """Return the model's linear parts, with the job's features. Without any, adapting only recalibrates."""
        return []

    def fold_trials(self, model: InvRatModel, job: Job) -> list[Trial]:
        """Return the fitted model without each fold, where that is quick."""
        return []

    def source_trials(self, model: InvRatModel, job: Job) -> list[Trial]:
        """Return a model fitted without each fold of environments, where that is quick."""
        return []


class SolvedRecipe(Recipe):
    """Sets the weights by convex fits, which are quick enough to repeat without some of the rows."""

    def settings(self, model: InvRatModel, objective: Objective) -> tuple[dict[str, Any], dict[str, Any]]:
        if not objective.suits_frozen_encoder:
            others = " or ".join(name for name, cls in OBJECTIVES.items() if cls.suits_frozen_encoder)
            raise InvRatError(f"{objective.name} trains an encoder, as {others} need not. {TRAINED_INSTEAD}")
        return {}, {}

    def prepare(self, model: InvRatModel, job: Job, objective: Objective) -> None:
        check_threshold(job)

    def is_fitted(self, model: InvRatModel) -> bool:
        return model.config.logit_bias is not None

    @abstractmethod
    def tried(self, job: Job) -> np.ndarray:
        """Return True at the rows on which there is time to repeat the fit."""

    def refitted(self, model: InvRatModel, job: Job, seen: np.ndarray) -> InvRatModel:
        """Repeat every step that reads labels on these rows alone, in a copy of the model."""
        other = self.answering(model).sharing_encoder()
        with without_logs():
            type(self)().fit(other, job.trial_on(seen))
        return other

    def source_trials(self, model: InvRatModel, job: Job) -> list[Trial]:
        if job.sources is None:
            return []
        trials, is_tried, folds = [], self.tried(job), np.unique(job.sources)
        for fold in tqdm(folds, "Leaving sources out", unit=" fits", disable=not job.shows_progress, leave=False):
            seen, unseen = is_tried & (job.sources != fold), is_tried & (job.sources == fold)
            unseen &= ~np.isin(job.keys, job.keys[seen])
            if unseen.any() and len(np.unique(job.strata[seen])) > 1:
                trials.append(Trial(self.refitted(model, job, seen), seen, unseen))
        return trials


def has_folds(job: Job) -> bool:
    """Say whether no fold is empty, as some are where the rows are of very few groups."""
    return len(np.unique(job.folded_rows.fold)) == FOLDS


def forget_calibration(config: InvRatConfig) -> None:
    """Make the model give its raw logits."""
    config.update({"logit_scale": 1.0, "logit_bias": None, "thresholds": None, "decision_shift": None})
    config.update({"false_positive_rate": None, "validation_score": None, "doubts_disagreement": False})


def output_named(config: InvRatConfig, label: str) -> int:
    """Return the number of the class or label that `detect` names."""
    try:
        return label_numbers([str(label)], config.id2label, False)[0]
    except InvRatError as error:
        names = some_of(list(map(repr, config.id2label.values())), 30)
        raise InvRatError(f"`detect` is {label!r}. Name one of the labels: {names}.") from error


def calibrate(model: InvRatModel, job: Job, questions: Sequence[RowData], logits_of: UnseenLogits) -> None:
    """Fit the calibration and any threshold, to the logits of rows that the fit has not seen."""
    job.target.calibrate(model.config, questions, logits_of)
    if job.args.false_positive_rate is not None:
        set_threshold(model, job, questions, logits_of(False), job.args.detect, job.args.false_positive_rate)


def set_threshold(
    model: InvRatModel, job: Job, questions: Sequence[RowData], logits: np.ndarray, label: str, rate: float
) -> None:
    """Make the model give the label to this share of the rows that lack it, given unseen rows' uncalibrated logits."""
    output = output_named(model.config, label)
    rows = questions[job.target.asked(output)[0]]
    if not job.is_trial:  # a fit on fewer rows gets the highest threshold that those allow
        require_rows_for(rate, int((rows.y != job.target.asked(output)[1]).sum()))
    job.target.set_threshold(model.config, output, rate, logits, rows)
    model.config.false_positive_rate = {model.config.id2label[output]: rate}


def check_threshold(job: Job) -> None:
    """Refuse a label that the rows lack, and a rate that they are too few for, before any is encoded."""
    if job.args.detect is not None:
        question, own_class = job.target.asked(output_named(job.config, job.args.detect))
        if job.args.false_positive_rate is not None:
            negatives = (job.target.questions(job.rows)[question].y != own_class).sum()
            require_rows_for(job.args.false_positive_rate, int(negatives))


def expect_bias(model: InvRatModel, rows: RowData) -> None:
    """Start the calibration from the bias that undoes these rows' weights."""
    forget_calibration(model.config)
    model.config.logit_bias = unweighting_bias(rows).tolist()
    model.config.class_rates = (np.bincount(rows.y, rows.count, rows.classes) / rows.count.sum()).round(6).tolist()


def labelled_validation(job: Job) -> Dataset | None:
    """Return a sample of the first validation set, if it has labels."""
    if not job.validation or "labels" not in job.validation[0].column_names:
        return None
    return sample_of(job.validation[0], SCORED_ROWS)


def validation_rows(job: Job, validation: Dataset) -> RowData:
    """Return the arrays of validation rows. Without weights, each has its class's mean weight in training."""
    y, train = column_of(validation, "labels"), job.rows
    count = given_weights(validation)
    if WEIGHT not in validation.column_names:
        sizes = np.bincount(train.y, minlength=train.classes)
        count = ((np.bincount(train.y, train.count, train.classes) + 1e-9) / (sizes + 1e-9))[y]
    return RowData(y, train.classes, count, np.zeros_like(y), None)


@torch.no_grad()
def logits_on(model: InvRatModel, encoded: Dataset) -> np.ndarray:
    """Return the model's (rows, outputs) logits."""
    batches = model_batches(model.eval(), encoded)
    return torch.cat([model(**inputs).logits.cpu() for inputs in batches]).double().numpy()


def raw_logits_on(model: InvRatModel, encoded: Dataset) -> np.ndarray:
    """Return the (rows, classes) logits of a model of classes, without its calibration."""
    config = model.config
    shift = np.add(config.logit_bias or 0, config.decision_shift or 0)
    return (logits_on(model, encoded) - shift) / config.logit_scale


def validation_score(model: InvRatModel, job: Job) -> list[int] | None:
    """Count the validation rows that the model gets right, and all of them, for `evaluate` to compare with."""
    if (validation := labelled_validation(job)) is None:
        return None
    right = job.target.decide(logits_on(model, validation), model.config) == column_of(validation, "labels")
    return [int(right.reshape(len(validation), -1).all(1).sum()), len(validation)]


@contextmanager
def without_logs() -> Iterator[None]:
    """Silence the package during a trial fit, whose rows the user has never seen."""
    package = logging.getLogger(__name__.partition(".")[0])
    level = package.level
    package.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package.setLevel(level)
