"""The players over a frozen encoder of texts: each unit casts a linear vote, and a linear generator picks units."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..configuration import InvRatConfig
from ..encoders.ngrams import NgramEncoderConfig, NgramTable, ngram_keys
from ..inputs.units import Asked, Units, count_true
from .frozen_trunks import FrozenTrunk, PairTrunk, SketchTrunk, full_precision
from .outputs import no_and_yes
from .pooling import PooledVotes


@dataclass
class UnitVotes:
    """All that is known of a batch's units. Each depends on its own tokens alone."""

    cells: Tensor  # (units, 2); each one's text, and its place there
    features: Tensor  # (units, hidden); centred, and of mean square length 1
    votes: Tensor  # (units, classes)
    tokens: Tensor  # (tokens,)
    numbers: Tensor  # (tokens,); each one's unit
    sizes: Tensor  # (units,)
    token_votes: Any = None  # (tokens, classes); each one's part in its unit's vote, as far as that is known


def on_grid(values: Tensor, cells: Tensor, grid: Tensor) -> Tensor:
    """Lay (units, ...) values out at their `cells` of a (batch, units) grid, with zeros elsewhere."""
    return values.new_zeros(*grid.shape, *values.shape[1:]).index_put(tuple(cells.unbind(1)), values)


class VotingPredictor(nn.Module):
    """Gives each unit a vote that is linear in its vector and its n-grams. `fitting.fit_votes` finds the weights."""

    centre: Tensor  # (hidden,)
    spread: Tensor
    weights: Tensor  # (hidden + 1, classes); the last row is a vote that every unit casts
    log_gain: Tensor  # of the text's votes, beside those of a table's columns

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config = config
        self.trunk: Any = self._trunk_class(config)(config)
        self.ngrams = NgramTable(config.ngram_count, config.num_labels)
        width = config.feature_size
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("weights", torch.zeros(width + 1, config.num_labels))
        self.register_buffer("log_gain", torch.zeros(()))

    @staticmethod
    def _trunk_class(config: InvRatConfig) -> Any:
        return SketchTrunk if isinstance(config.encoder_config, NgramEncoderConfig) else FrozenTrunk

    def forward(self, units: Units, mask: Tensor, fills: Tensor | None = None) -> PooledVotes:
        cast = self.unit_votes(units)
        return self.pooled(on_grid(cast.votes * self.log_gain.exp(), cast.cells, mask), mask)

    def pooled(self, votes: Tensor, mask: Tensor) -> PooledVotes:
        """Pool (questions, units, classes) votes by the model's own rule."""
        config = self.config
        return PooledVotes(votes, mask, config.target.detected(mask), config.sharpness, config.doubts_disagreement)

    def unit_votes(self, units: Units) -> UnitVotes:
        """Encode a batch's units and cast their votes, once for both players."""
        if self not in units.memos:
            with torch.no_grad(), full_precision(units.inputs.device):
                units.memos[self] = self._cast(units) if units.asked is None else self._on_labels(units, units.asked)
        return units.memos[self]

    def _cast(self, units: Units) -> UnitVotes:
        tokens, numbers = units.inside(units.present)
        sizes = units.sizes[units.present]
        vectors, token_vectors = self.trunk.vectors(*self.trunk.unit_tokens(units), count_true(units.present))
        features, weights = (vectors - self.centre) / self.spread, self.weights.float()

        rows = self.ngrams.rows(ngram_keys(tokens, numbers, self.config.token_count))
        singles, pairs = self.ngrams.votes[rows].float().unbind()
        # A pair's vote is shared between its two tokens.
        token_votes = (singles + (pairs + pad(pairs, (0, 0, 0, 1))[1:]) / 2) / sizes[numbers, None].sqrt()

        votes = features @ weights[:-1] + weights[-1]
        votes = votes.scatter_add(0, numbers[:, None].expand_as(token_votes), token_votes)
        if token_vectors is not None:
            token_votes = token_votes + token_vectors @ weights[:-1] / self.spread
        return UnitVotes(units.present.nonzero(), features, votes, tokens, numbers, sizes, token_votes)

    def _on_labels(self, units: Units, asked: Asked) -> UnitVotes:
        """Turn each row's votes into votes for or against its own label."""
        whole, cells = self.unit_votes(asked.units), units.present.nonzero()
        own_units = _numbered(asked.units.present)[asked.rows][units.present]
        own_tokens = _numbered(asked.units.index >= 0)[asked.rows][units.index >= 0]
        numbers, labels = units.inside(units.present)[1], asked.labels[cells[:, 0]]
        votes = no_and_yes(whole.votes[own_units, labels])
        token_votes = no_and_yes(whole.token_votes[own_tokens, labels[numbers]])
        features, sizes = whole.features[own_units], whole.sizes[own_units]
        return UnitVotes(cells, features, votes, whole.tokens[own_tokens], numbers, sizes, token_votes)

    def shares(self, units: Units, reading: PooledVotes, direction: Tensor) -> Tensor:
        """Share each unit's contribution out among its tokens: (batch, positions).

        What no token accounts for, such as the encoder's frame, is shared evenly.

        Args:
            direction: (batch, classes); along it contributions are measured.
        """
        cast = self.unit_votes(units)
        (texts, places), numbers = cast.cells.unbind(1), cast.numbers
        weights = reading.weights[texts, places] * self.log_gain.exp()
        known = (cast.token_votes * direction[texts[numbers]]).sum(1) * weights[numbers]
        rest = reading.contributions(direction)[texts, places].scatter_add(0, numbers, -known) / cast.sizes
        return torch.zeros_like(units.index, dtype=known.dtype).masked_scatter(units.index >= 0, known + rest[numbers])


class PairPredictor(VotingPredictor):
    """Reads each unit with its text's pair, and scales each of the features by its own spread."""

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        self.spread = torch.ones(config.feature_size)

    @staticmethod
    def _trunk_class(config: InvRatConfig) -> Any:
        return PairTrunk


def _numbered(chosen: Tensor) -> Tensor:
    return chosen.flatten().cumsum(0).view_as(chosen) - 1


class LinearGenerator(nn.Module):
    """Scores a unit by how loud its vote is, unless it is on another subject."""

    relevance: Tensor  # (hidden + 1,), or a row for each label; a unit below zero on this line is on another subject
    weight: Tensor | None  # (hidden,), and (vocabulary,) for the next; see `InvRatConfig.tuned_scores`
    token_weight: Tensor | None

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config = config
        rows = (config.num_labels,) if config.relevance_per_label else ()
        self.register_buffer("relevance", torch.zeros(*rows, config.feature_size + 1))
        self.register_buffer("weight", torch.zeros(config.feature_size) if config.tuned_scores else None)
        self.register_buffer("token_weight", torch.zeros(config.token_count) if config.tuned_scores else None)

    def forward(self, units: Units, predictor: Any, gate: Tensor | None = None) -> Tensor:
        """Return (batch, units) scores."""
        cast = self.cast(units, predictor)
        loudness = predictor.pooled(on_grid(cast.votes, cast.cells, units.sizes), units.present.float()).loudness()
        if self.weight is not None and self.token_weight is not None:
            by_tokens = self.token_weight[cast.tokens].float() / cast.sizes[cast.numbers].sqrt()
            tuning = (cast.features * self.weight).sum(1).scatter_add(0, cast.numbers, by_tokens)
            loudness = loudness + on_grid(tuning, cast.cells, units.sizes)

        line = self.relevance
        if units.asked is not None and line.ndim == 2:
            line = line[units.asked.labels[cast.cells[:, 0]]]
        relevance = (cast.features * line[..., :-1]).sum(1) + line[..., -1]
        return self.scores(loudness, on_grid(relevance, cast.cells, units.sizes)) * units.present

    def cast(self, units: Units, predictor: Any) -> UnitVotes:
        """Return the features that the lines are drawn in, and the votes."""
        return predictor.unit_votes(units)

    def vectors(self, tokens: Tensor, numbers: Tensor, count: int, predictor: Any) -> Tensor:
        """Return the (count, hidden) vectors, not yet centred, of the units that `numbers` put these tokens in."""
        return predictor.trunk.vectors(tokens, numbers, count)[0]

    def scores(self, loudness: Tensor, relevance: Tensor) -> Tensor:
        """Rank the units of other subjects below all the rest, the nearest first."""
        return torch.where(relevance < 0, relevance + self.config.irrelevant_score, loudness)
