"""Weigh a text against the columns beside it.

Each half is fitted alone, on all the rows that it can afford, and each would then claim what they both know. So the
text and every column get a gain, fitted to the text's answers on rows that it has not seen.
"""

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..data.spooling import sample_of, values
from ..model.inputs.binned_table import bin_counts
from ..model.modeling import InvRatModel
from .batching import model_batches
from .calibration import minimised
from .confounds import offsets_of
from .feeding import Feed

STACKED_VALUES = 20_000_000  # rows times columns times classes
USUAL, DOUBT = 2.0, 2.0  # before any row: the mean logit of a column's gain, and the standard deviation of any


@torch.no_grad()
def weigh_halves(model: InvRatModel, feed: Feed) -> None:
    """No column's gain exceeds 1, so a vote that invariance has damped stays so."""
    assert model.beside is not None
    columns, classes = model.beside.predictor, model.config.num_labels
    rows = sample_of(feed.trained_on, STACKED_VALUES // len(model.processor.names) // classes)
    text, votes = _votes(model, rows, feed)
    labels, weights = (torch.tensor(list(values(rows, name))) for name in ("labels", "weights"))
    known = columns.base.cpu() + (0 if (offsets := offsets_of(rows)) is None else torch.from_numpy(offsets))
    prior = torch.cat([torch.zeros(1 + classes), torch.full(votes.shape[2:], USUAL)])

    def loss(point: Tensor) -> Tensor:
        gain, bias, gains = point.float().split([1, classes, votes.shape[2]])
        misfit = cross_entropy(text * gain.exp() + votes @ gains.sigmoid() + known + bias, labels, reduction="none")
        return (misfit * weights / weights.mean()).double().sum() + ((point - prior) / DOUBT).square().sum() / 2

    gain, bias, gains = minimised(loss, prior, steps=200).to(columns.base).split([1, classes, votes.shape[2]])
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
