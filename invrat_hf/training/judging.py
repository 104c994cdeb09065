"""Get the verdict on a model that has just been trained: on its validation rows, and on fits that leave rows out."""

from typing import Any

from datasets import Dataset

from ..data.spooling import sample_of, subset
from ..evaluation.answers import Answers
from ..evaluation.baselines import Fold
from ..evaluation.verdict import MAX_ROWS, NEW_ENVIRONMENT, Trials, verdict
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..recipes import Job, Recipe
from ..recipes.base import Trial
from .rows import Rows

FEW_ROWS = 2000  # up to which the verdict has all training rows answered, each by a fit that has not seen it


def judged(model: InvRatModel, recipe: Recipe, rows: Rows, job: Job | None) -> dict[str, Any]:
    """Return the results' `verdict` and forecast; or nothing, for several validation sets or token ids with no text.

    Args:
        job: That trained the model, if this trainer did.
    """
    if not isinstance(rows.validation, Dataset) or model.config.kind not in rows.validation.column_names:
        return {}
    folds, sources = [], []
    if job is not None and model.config.kind in job.train.column_names:
        if rows.held_out is not None and len(job.train) <= FEW_ROWS:
            folds = [_answered(trial, job) for trial in recipe.fold_trials(model, job)]
        sources = [_answered(trial, job) for trial in recipe.source_trials(model, job)]
    trials = Trials(folds, sources, len(rows.summary.environments), rows.source_column)
    checks = verdict(_answers(recipe.answering(model), sample_of(rows.validation, MAX_ROWS)), rows.train, trials)
    forecast = checks[NEW_ENVIRONMENT].get("balanced_accuracy")
    return ({} if forecast is None else {"new_environment_balanced_accuracy": forecast}) | {"verdict": checks}


def _answered(trial: Trial, job: Job) -> Fold:
    return Fold(_answers(trial.model, subset(job.train, trial.unseen)), trial.seen)


def _answers(model: InvRatModel, rows: Dataset) -> Answers:
    return Answers(RationaleExtractionPipeline(model=model, device=model.device), rows)
