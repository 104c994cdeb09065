"""The linear parts of a solved model, to which adapting adds the weights of a new source."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..fitting.constants import GROUPS
from ..fitting.data import UnitData
from ..model.inputs.table import bin_counts
from ..model.modeling import InvRatModel
from .batching import model_batches
from .job import Job


class OwnTerm(NamedTuple):
    features: list[Any]  # for each question (rows, width), dense or sparse
    # Takes (width, outputs) weights to add to the uncalibrated logits, and a factor for each output's old votes.
    add: Callable[[np.ndarray, np.ndarray], None]


def _like(values: np.ndarray, buffer: Tensor) -> Tensor:
    return torch.from_numpy(values).to(buffer)


@torch.no_grad()
def unit_poolings(reader: InvRatModel, job: Job, data: UnitData) -> list[sparse.csr_array]:
    """Return, for each question, the (rows, units) weights by which the model pools the units on its subject."""
    parts = []
    for inputs in model_batches(reader, job.encoded):
        units = reader.find_units(**inputs)[0]
        asked = reader.config.target.questions(units, None)[0]
        selection = reader.sampler(reader.generator(asked, reader.predictor), asked.sizes, False)
        weights = reader.read(asked, selection.best.float()).weights.unflatten(0, (len(units.inputs), -1))
        parts.append(weights.movedim(1, 0)[:, units.present].cpu())
    gain = reader.predictor.log_gain.exp().item()
    return [data.by_row(gain * own) for own in torch.cat(parts, 1).numpy()]


def text_term(predictor: Any, features: list[Any], of_ngrams: np.ndarray | None = None) -> OwnTerm:
    """Return the term of the units' vectors, or of their n-grams if those were scaled by `of_ngrams`."""

    def add(weights: np.ndarray, gains: np.ndarray) -> None:
        for votes in (predictor.weights, predictor.ngrams.votes):
            votes *= _like(gains, votes)
        if of_ngrams is None:
            predictor.weights += _like(weights, predictor.weights)
        else:
            predictor.ngrams.votes += _like(weights * of_ngrams[:, None], predictor.weights)

    return OwnTerm(features, add)


def column_term(head: Any, bins: np.ndarray) -> OwnTerm:
    """Return the term of a table: a factor on each column's vote, and a vote for each coarse range of its values.

    Args:
        head: A model's `additive_part`. A column that it has damped stays so.
        bins: (rows, columns).
    """
    predictor, sizes = head.predictor, bin_counts(head.processor.columns)
    starts, damped = np.cumsum([0, *sizes[:-1]]), predictor.table.damped or {}
    votes, groups = (np.split(own.cpu().numpy(), starts[1:]) for own in (predictor.votes.float(), predictor.groups))
    blocks = [
        sparse.csr_array(np.c_[own_votes, np.eye(GROUPS)[own_groups] / GROUPS**0.5] * damped.get(name, 1))
        for name, own_votes, own_groups in zip(head.processor.names, votes, groups, strict=True)
    ]
    basis = sparse.block_diag(blocks, "csr")  # (bins of all columns, width)
    firsts = np.arange(0, bins.size + 1, bins.shape[1])
    holds = sparse.csr_array((np.ones(bins.size), (bins + starts).ravel(), firsts), (len(bins), sum(sizes)))

    def add(weights: np.ndarray, _: np.ndarray) -> None:
        predictor.votes += _like(basis @ weights, predictor.votes)

    return OwnTerm([holds @ basis * predictor.log_gain.exp().item()], add)


@torch.no_grad()
def picture_term(model: InvRatModel, job: Job, at_once: int) -> OwnTerm:
    """Return the term of the vector of each picture's kept patches."""
    parts = []
    for inputs in model_batches(model, job.encoded, at_once):
        units = model.find_units(**inputs)[0]
        parts.append(model.read(units, model.select(units, None).best.float()).features.float().cpu())

    def add(weights: np.ndarray, _: np.ndarray) -> None:
        model.predictor.weights[:-1] += _like(weights, model.predictor.weights)

    return OwnTerm([torch.cat(parts).numpy()], add)
