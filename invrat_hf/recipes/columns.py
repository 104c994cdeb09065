"""Train the additive model of a table, alone or beside a text."""

import copy
import logging
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy.special import softmax

from ..data.spooling import sample_mask, subset, tables
from ..fitting.additive import fit_additive, independent_shares
from ..fitting.calibration import fit_table_gains, unweighting_bias
from ..fitting.constants import FOLDS, GROUPS, SETTLED_SHARE
from ..fitting.data import RowData
from ..fitting.shapes import binned_columns
from ..model.configuration import InvRatConfig
from ..model.inputs.table import bin_counts
from ..model.modeling import InvRatModel
from ..objectives import Objective
from .base import (
    SolvedRecipe,
    Trial,
    expect_bias,
    has_folds,
    labelled_validation,
    raw_logits_on,
    set_threshold,
    validation_rows,
    validation_score,
    without_logs,
)
from .batching import unpacked
from .familiarity import usual_values
from .job import Job
from .own_terms import OwnTerm, column_term
from .questions import Question, unseen_logits

logger = logging.getLogger(__name__)

# The most, for the sake of time.
FITTED_VALUES = 30_000_000  # rows times columns, or times classes
VALIDATED_ROWS = 10_000
TRIED_ROWS = 20_000


class ColumnRecipe(SolvedRecipe):
    """Fits every column's votes at once, and calibrates them on the validation rows."""

    def accepts(self, config: InvRatConfig, objective: Objective) -> frozenset[str]:
        return super().accepts(config, objective) - {"weight_classes"}

    def validated(self, encoded: Dataset, args: Any) -> np.ndarray:
        return sample_mask(len(encoded), VALIDATED_ROWS)

    def tried(self, job: Job) -> np.ndarray:
        return sample_mask(len(job.train), TRIED_ROWS)

    def fit(self, model: InvRatModel, job: Job) -> None:
        config, rows = model.config, table_rows(job)
        logits, bins = fit_columns(model, job)
        usual_values(model.processor, bins).give_to(model)
        # Rows that the columns hardly tell apart take finer probabilities to rank.
        spread = float(np.sqrt(softmax(logits, axis=1).var(0).sum() / 2))
        config.settled_within = min(config.settled_within, round(SETTLED_SHARE * spread, 4))
        expect_bias(model, rows)
        if (validation := labelled_validation(job)) is not None:
            job.target.calibrate(config, [validation_rows(job, validation)], lambda _: raw_logits_on(model, validation))
        if job.args.false_positive_rate is not None:
            self._set_threshold(model, job)
        config.validation_score = validation_score(model, job)

    def _set_threshold(self, model: InvRatModel, job: Job) -> None:
        job = job.trial_on(self.tried(job))
        logits = np.zeros((len(job.train), model.config.num_labels))
        for fold in np.unique(folds := job.folded_rows.fold):
            other = model.sharing_encoder()
            with without_logs():
                fit_columns(other, job.trial_on(folds != fold))
            logits[folds == fold] = column_votes(other, subset(job.encoded, folds == fold)).logits
        set_threshold(model, job, [job.rows], logits, job.args.detect, job.args.false_positive_rate)

    def own_terms(self, model: InvRatModel, job: Job) -> list[OwnTerm]:
        return [column_term(model, binned(model.processor, job.encoded))]

    def fold_trials(self, model: InvRatModel, job: Job) -> list[Trial]:
        if not has_folds(job):
            return []
        trials, folds = [], job.folded_rows.fold
        for fold in range(FOLDS):
            other = model.sharing_encoder()  # with its calibration, which the validation rows gave
            with without_logs():
                fit_columns(other, job.trial_on(folds != fold))
            trials.append(Trial(other, folds != fold, folds == fold))
        return trials


def table_rows(job: Job) -> RowData:
    """Return the rows as a table's fit weighs them. Its base takes up the classes' rates, so those are not evened."""
    return replace(job.rows, evening=replace(job.rows.evening, classes=False, environments=False))


def binned(processor: Any, encoded: Dataset) -> np.ndarray:
    """Return the rows' (rows, columns) bins."""
    batches = (unpacked(processor, part[0].to_pylist()) for part in tables(encoded, "input_values"))
    return np.concatenate([processor.bins(batch).short() for batch in batches])


def fit_columns(head: Any, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Fit the votes of a model's `additive_part`. Return the fitted rows' logits, and their (rows, columns) bins."""
    predictor, processor = head.predictor, head.processor
    chosen = sample_mask(len(job.train), FITTED_VALUES // max(len(processor.names), 3 * job.config.num_labels))
    if not chosen.all():
        logger.info(f"The votes are fitted on {chosen.sum():,} of the {len(chosen):,} training rows, drawn at random.")
    bins = binned(processor, subset(job.encoded, chosen))
    columns = binned_columns(bins, *processor.bin_layout)
    rows = table_rows(job).take(chosen)
    weights = rows.weight * independent_shares(rows.y, job.groups[chosen])
    fit = fit_additive(columns, rows.y, rows.offset, rows.env if job.drops_cues else None, weights)

    def stored(parts: list[np.ndarray], dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.tensor(np.concatenate(parts), dtype=dtype, device=predictor.base.device)

    predictor.base, predictor.votes = stored([fit.base]), stored(fit.votes)
    predictor.groups = stored([column.groups for column in columns], torch.long)
    predictor.pair_votes = stored([np.zeros((0, rows.classes)), *fit.pair_votes.values()])
    table, names = predictor.table, processor.names
    table.pairs, table.pair_groups = [list(pair) for pair in fit.pair_votes], GROUPS
    table.damped = {names[shift.column]: round(shift.trust, 2) for shift in fit.shifts if shift.trust < 1}

    if table.pairs:
        logger.info(f"These also vote together: {'; '.join(f'{names[a]!r} and {names[b]!r}' for a, b in table.pairs)}.")
    for name, trust in table.damped.items():
        effect = f"its vote is damped to {trust:.0%}" if trust else "it has no vote"
        logger.warning(f"The link of column {name!r} to the label differs between environments, so {effect}.")
    return fit.base + sum(votes[column.bins] for votes, column in zip(fit.votes, columns, strict=True)), bins


def column_votes(head: Any, encoded: Dataset) -> Any:
    """Return the `ColumnVotes` of all columns of these rows, on the CPU."""
    values = torch.cat([unpacked(head.processor, part[0].to_pylist()) for part in tables(encoded, "input_values")])
    units = head.processor.find_units(values, None, None, None)[0]
    return copy.deepcopy(head.predictor).cpu()(units, units.sizes)


def weigh_columns(model: InvRatModel, job: Job, question: Question, encoded: Dataset) -> np.ndarray:
    """Fit the columns beside a text, and a gain for the text and for each. Return the columns' (rows, classes) logits.

    Args:
        question: The text's, with its votes.
        encoded: Its rows.
    """
    head, rows = model.additive_part, question.data.rows
    fit_columns(head, job)
    columns = head.predictor
    columns.base -= torch.from_numpy(unweighting_bias(rows)).to(columns.base)  # as the text's classes are weighted
    whole = column_votes(head, encoded)
    text = unseen_logits(model, question, True, whole.logits.numpy())
    votes = torch.cat([whole.alone, whole.together], 1).mT.numpy()
    log_gain, bias, gains = fit_table_gains(text, votes, whole.base.numpy(), rows)

    sizes = bin_counts(columns.table.features) + [columns.table.pair_groups**2] * len(columns.table.pairs)
    by_bin = torch.from_numpy(gains.repeat(sizes))[:, None].to(columns.votes)
    model.predictor.log_gain += log_gain
    columns.base += torch.from_numpy(bias).to(columns.base)
    columns.votes *= by_bin[: len(columns.votes)]
    columns.pair_votes *= by_bin[len(columns.votes) :]
    return column_votes(head, encoded).logits.numpy()
