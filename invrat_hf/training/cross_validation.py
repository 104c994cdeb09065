"""Answer each training row by a fit that has not seen it, so that the verdict on a small file has all its rows."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ..data.spooling import subset
from ..evaluation.answers import Answers, Fold
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from .batching import FOLDS, folds_and_copies
from .column_fit import fit_columns
from .feeding import Feed

FEW_ROWS = 2000


def answered_folds(model: InvRatModel, feed: Feed) -> list[Fold]:
    """Return none unless the file is small, and the model's votes can be had without each fold."""
    train, config = feed.rows.train, model.config
    is_small = train is not None and len(train) <= FEW_ROWS and feed.rows.held_out and feed.rows.stream is None
    has_fits = feed.precomputed.weights is not None or config.inputs.is_additive
    if not (is_small and has_fits) or config.target.has_several or model.beside:
        return []
    folds, found = folds_and_copies(train, feed.rows.group)[0], []
    for fold in range(FOLDS) if len(np.unique(folds)) == FOLDS else ():
        fitted = _refitted(model, feed, folds != fold) if config.inputs.is_additive else model
        precomputed = replace(feed.precomputed, fold=fold)
        extract = RationaleExtractionPipeline(model=fitted, device=model.device, precomputed=precomputed)
        found.append(Fold(Answers(extract, subset(train, folds == fold)), subset(train, folds != fold)))
    return found


def _refitted(model: InvRatModel, feed: Feed, is_seen: np.ndarray) -> InvRatModel:
    other = copy.deepcopy(model)
    with without_logs():
        fit_columns(other, subset(feed.encoded, is_seen), feed.plan.drops_cues)
    return other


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
