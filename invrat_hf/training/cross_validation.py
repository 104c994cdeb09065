"""Answer each training row by a fit that has not seen it, so that the verdict on a small file has all its rows."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..data.spooling import subset
from ..evaluation.answers import Answers, Fold
from ..model.modeling import InvRatModel
from ..model.networks.voting import FoldFits
from ..model.pipeline import RationaleExtractionPipeline
from . import additive_start
from .feeding import Feed
from .folds import FOLDS, folds_and_copies

FEW_ROWS = 2000


def answered_folds(model: InvRatModel, feed: Feed, fits: FoldFits | None) -> list[Fold]:
    """Return none unless the file is small, and the model's votes can be had without each fold."""
    train, config = feed.rows.train, model.config
    is_small = train is not None and len(train) <= FEW_ROWS and feed.rows.held_out and feed.rows.stream is None
    if not (is_small and (fits or config.inputs.is_additive)) or config.target.has_several or model.beside:
        return []
    folds, found = folds_and_copies(train, feed.rows.group)[0], []
    for fold in range(FOLDS) if len(np.unique(folds)) == FOLDS else ():
        with _without_fold(model, feed, fits, fold, folds) as fitted:
            answers = Answers(
                RationaleExtractionPipeline(model=fitted, device=model.device), subset(train, folds == fold)
            )
            answers.results  # noqa: B018  # while the fit is in place
        found.append(Fold(answers, subset(train, folds != fold)))
    return found


@contextmanager
def _without_fold(
    model: InvRatModel, feed: Feed, fits: FoldFits | None, fold: int, folds: np.ndarray
) -> Iterator[InvRatModel]:
    if fits is None:
        other, level = copy.deepcopy(model), additive_start.logger.level
        additive_start.logger.setLevel(logging.ERROR)  # it has said all this of the whole fit
        try:
            additive_start.fit_columns(other, subset(feed.encoded, folds != fold), feed.plan.damps_columns)
        finally:
            additive_start.logger.setLevel(level)
        yield other
        return
    predictor = model.predictor
    whole = predictor.ngrams.votes, predictor.weights
    predictor.ngrams.votes, predictor.weights = (own[fold].to(model.device) for own in (fits.ngram_votes, fits.weights))
    try:
        yield model
    finally:
        predictor.ngrams.votes, predictor.weights = whole
