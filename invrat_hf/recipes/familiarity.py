"""Give a solved model what it needs to say whether an input is `familiar`."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy import sparse

from ..fitting.data import UnitData
from ..fitting.familiarity import limits_for, main_axes, unseen_distances, unseen_rare_shares
from ..model.inputs.privacy import MIN_ROWS
from ..model.inputs.table import bin_counts
from ..model.modeling import InvRatModel
from ..model.networks.familiarity import DISTANCE, NEW_VALUES, RARE_VALUES, RARE_WORDS, Familiarity
from .batching import model_batches


@dataclass
class Usual:
    """What the training rows are like: the buffers of `Familiarity`, and each row's signs when it is left out."""

    buffers: dict[str, np.ndarray] = field(default_factory=dict)
    signs: dict[str, np.ndarray] = field(default_factory=dict)

    def __or__(self, other: "Usual") -> "Usual":
        return Usual(self.buffers | other.buffers, self.signs | other.signs)

    def give_to(self, model: InvRatModel) -> None:
        shapes = {name: list(values.shape) for name, values in self.buffers.items()}
        model.config.familiarity = {"shapes": shapes, "limits": limits_for(self.signs)}
        familiarity = Familiarity(model.config)
        familiarity.load_state_dict({name: torch.tensor(values) for name, values in self.buffers.items()})
        model.familiarity = familiarity.to(model.device)


def usual_words(model: InvRatModel, data: UnitData) -> Usual:
    """Note the tokens in the model's table of n-grams. The unknown token stands for any, so it is never common."""
    keys = model.predictor.ngrams.keys.cpu().numpy()
    is_token = (keys < len(model.token_flags)) & (keys != model.config.unk_token_id)
    is_common = np.zeros(len(model.token_flags))
    is_common[keys[is_token]] = 1
    counts = sparse.csr_array(data.by_row(np.sqrt(data.size)) @ data.ngrams)[:, is_token]
    sizes = np.bincount(data.row, data.size, len(data.rows))
    return Usual({"is_common": is_common}, {RARE_WORDS: unseen_rare_shares(counts, sizes, data.rows.fold, MIN_ROWS)})


def usual_vectors(data: UnitData) -> Usual:
    """Note the main axes of the units' vectors, if they have any."""
    if data.vectors is None:
        return Usual()
    vectors = data.vectors[:, :-1]
    axes, precisions = main_axes(vectors.T @ vectors, len(vectors))
    distances = np.bincount(data.row, unseen_distances(vectors, data.rows.fold[data.row]), len(data.rows))
    return Usual({"axes": axes, "precisions": precisions}, {DISTANCE: distances / data.units_per_row.clip(1)})


def usual_values(processor: Any, bins: np.ndarray) -> Usual:
    """Note how common each bin of a table is, given the training rows' (rows, columns) bins."""
    sizes = bin_counts(processor.columns)
    bins = bins + np.cumsum([0, *sizes[:-1]])
    counts = np.bincount(bins.ravel(), minlength=sum(sizes))
    surprises = np.where(counts > 0, np.log((len(bins) + 1) / counts.clip(1)), 0)
    ranges = np.array([column.get("range", (-math.inf, math.inf)) for column in processor.columns], float).T
    bounds = ranges + np.array([[-1], [1]]) * np.diff(ranges, axis=0)  # as far again on each side
    without_own = counts[bins] - 1
    signs = {RARE_VALUES: np.log(len(bins) / without_own.clip(1)).sum(1), NEW_VALUES: (without_own == 0).sum(1)}
    return Usual({"surprises": surprises, "bounds": bounds}, signs)


@torch.no_grad()
def admit(model: InvRatModel, reader: InvRatModel, encoded: Dataset) -> None:
    """Widen the model's limits until rows like these are familiar too. `reader` gives the same answers sooner."""
    if model.familiarity is None:
        return
    batches = [reader.signs_of(**inputs) for inputs in model_batches(reader, encoded)]
    limits = model.familiarity.limits
    wanted = limits_for({name: torch.cat([own[name] for own in batches]).cpu().numpy() for name in limits})
    limits.update({name: max(limit, wanted[name]) for name, limit in limits.items()})
