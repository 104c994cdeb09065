"""Fit the votes of a table's columns, and weigh them against a text beside them."""

import logging

import numpy as np
import torch
from datasets import Dataset
from scipy.special import softmax
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..data.spooling import sample_of, tables, values
from ..model.inputs.table import bin_counts
from ..model.modeling import InvRatModel
from ..model.networks.column_votes import ColumnsBeside
from ..tabular.additive import fit_additive
from ..tabular.shapes import GROUPS, binned_columns
from .batching import Collator, given_weights, model_batches, offsets_of
from .calibration import minimize_lbfgs, unweighting_bias
from .feeding import Feed

logger = logging.getLogger(__name__)


FITTED_VALUES = 30_000_000  # rows times columns, or times classes
STACKED_VALUES = 20_000_000  # rows times columns times classes
SETTLED_SHARE = 0.2  # how far leaving columns out may move a probability, in standard deviations over the rows
PRIOR_MEAN, PRIOR_STD = 2.0, 2.0  # before any row: the mean logit of a column's gain, and the standard deviation of any


def fit_columns(model: InvRatModel | ColumnsBeside, encoded: Dataset, is_invariant: bool) -> None:
    predictor, processor, classes = model.predictor, model.processor, model.config.num_labels
    rows = sample_of(encoded, FITTED_VALUES // max(len(processor.names), 3 * classes))
    if len(rows) < len(encoded):
        logger.info(f"The votes are fitted on {len(rows):,} of the {len(encoded):,} training rows, drawn at random.")
    batches = (Collator(processor).inputs(part.to_pylist())["input_values"] for part in tables(rows, "input_values"))
    columns = binned_columns(np.concatenate([processor.bins(batch).short() for batch in batches]), processor.columns)
    labels, environments = (np.fromiter(values(rows, name), np.int64) for name in ("labels", "environments"))
    offsets = np.zeros((len(rows), classes)) if (given := offsets_of(rows)) is None else given
    fit = fit_additive(columns, labels, offsets, environments if is_invariant else None, given_weights(rows))

    def stored(parts: list[np.ndarray], dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.tensor(np.concatenate(parts), dtype=dtype, device=predictor.base.device)

    # The fit does not even out the classes, as calibration expects every fit to have done.
    predictor.base = stored([fit.base - unweighting_bias(encoded, classes).numpy()])
    predictor.votes = stored(fit.votes)
    predictor.groups = stored([column.groups for column in columns], torch.long)
    predictor.pair_votes = stored([np.zeros((0, classes)), *fit.pair_votes.values()])
    table, names = predictor.table, processor.names
    table.pairs, table.pair_groups = [list(pair) for pair in fit.pair_votes], GROUPS
    table.damped = {names[shift.column]: round(shift.trust, 2) for shift in fit.shifts if shift.trust < 1}
    if isinstance(model, InvRatModel):  # rows that the columns hardly tell apart take finer probabilities to rank
        logits = fit.base + sum(votes[column.bins] for votes, column in zip(fit.votes, columns, strict=True))
        spread = float(np.sqrt(softmax(logits, axis=1).var(0).sum() / 2))
        model.config.settled_within = min(model.config.settled_within, round(SETTLED_SHARE * spread, 4))
    if table.pairs:
        logger.info(f"These also vote together: {'; '.join(f'{names[a]!r} and {names[b]!r}' for a, b in table.pairs)}.")
    for name, trust in table.damped.items():
        effect = f"its vote is damped to {trust:.0%}" if trust else "it has no vote"
        logger.warning(f"The link of column {name!r} to the label differs between environments, so {effect}.")


@torch.no_grad()
def stack_text_and_columns(model: InvRatModel, feed: Feed) -> None:
    """Fit a gain for the text and for each column, on the text's answers to rows that it has not seen.

    Each half is fitted alone, and would claim what both know. No column's gain exceeds 1, so a damped vote stays so.
    """
    assert model.beside is not None
    columns, classes = model.beside.predictor, model.config.num_labels
    rows = sample_of(feed.trained_on, STACKED_VALUES // len(model.processor.names) // classes)
    text, votes = _votes(model, rows, feed)
    labels, weights = (torch.tensor(list(values(rows, name))) for name in ("labels", "weights"))
    known = columns.base.cpu() + (0 if (offsets := offsets_of(rows)) is None else torch.from_numpy(offsets))
    prior = torch.cat([torch.zeros(1 + classes), torch.full(votes.shape[2:], PRIOR_MEAN)])

    def loss(point: Tensor) -> Tensor:
        gain, bias, gains = point.float().split([1, classes, votes.shape[2]])
        misfit = cross_entropy(text * gain.exp() + votes @ gains.sigmoid() + known + bias, labels, reduction="none")
        return (misfit * weights / weights.mean()).double().sum() + ((point - prior) / PRIOR_STD).square().sum() / 2

    gain, bias, gains = minimize_lbfgs(loss, prior, steps=200).to(columns.base).split([1, classes, votes.shape[2]])
    sizes = bin_counts(columns.table.features) + [columns.table.pair_groups**2] * len(columns.table.pairs or ())
    each = gains.sigmoid().repeat_interleave(torch.tensor(sizes, device=gains.device))[:, None]
    model.predictor.log_gain += gain[0]
    columns.base += bias
    columns.votes *= each[: len(columns.votes)]
    columns.pair_votes *= each[len(columns.votes) :]


def _votes(model: InvRatModel, rows: Dataset, feed: Feed) -> tuple[Tensor, Tensor]:
    """Return the text's (rows, classes) logits, and the (rows, classes, columns and pairs) votes."""
    assert model.beside is not None
    found = []
    for inputs in model_batches(model.eval(), rows, 64, feed.precomputed):
        units, whole = model.find_units(**inputs)[0], model.beside(inputs["input_values"])
        votes = torch.cat([whole.alone, whole.together[:, : len(whole.pairs)]], 1).transpose(1, 2)
        found.append((model.read(units, model.select(units, None, known=whole).mask.float()).logits, votes))
    text, votes = (torch.cat(parts).float().cpu() for parts in zip(*found, strict=True))
    return text, votes
