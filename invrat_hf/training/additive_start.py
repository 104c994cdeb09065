"""Fit the additive model's votes before the game, in a way that is the same on every seed."""

import logging

import numpy as np
import torch
from datasets import Dataset

from ..data.spooling import sample_of, tables, values
from ..model.modeling import InvRatModel
from ..model.networks.columns_beside import ColumnsBeside
from ..tabular.additive import fit_additive
from ..tabular.bins import GROUPS, binned_columns
from .batching import Collator, given_weights
from .calibration import unweighting_bias
from .confounds import offsets_of

logger = logging.getLogger(__name__)

FITTED_VALUES = 30_000_000  # rows times columns, or times classes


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
    if table.pairs:
        logger.info(f"These also vote together: {'; '.join(f'{names[a]!r} and {names[b]!r}' for a, b in table.pairs)}.")
    for name, trust in table.damped.items():
        effect = f"its vote is damped to {trust:.0%}" if trust else "it has no vote"
        logger.warning(f"The link of column {name!r} to the label differs between environments, so {effect}.")
