"""The players over a frozen encoder: each unit casts a linear vote, and a linear gate says which are heard."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import initialization as init

from ..configuration import InvRatConfig
from ..encoders.ngrams import NgramEncoderConfig, NgramTable, ngram_keys, sketch
from ..inputs.units import Asked, Units, count_true
from .frozen_trunk import FrozenTrunk, PairTrunk
from .readings import Reading, UnitReading, loudness, no_and_yes


@dataclass
class Ballots:
    """All that is known of a batch's units. Each depends on its own tokens alone."""

    cells: Tensor  # (units, 2); each one's text, and its place there
    features: Tensor  # (units, hidden); centred, and of mean square length 1
    votes: Tensor  # (units, classes)
    tokens: Tensor  # (tokens,)
    numbers: Tensor  # (tokens,); each one's unit
    sizes: Tensor  # (units,)
    token_votes: Tensor  # (tokens, classes); of the n-grams
    token_vectors: Tensor | None  # (tokens, hidden); each one's part in its unit's vector


class VotingPredictor(nn.Module):
    """A unit's vote is linear in its vector and its n-grams. A convex fit sets them, and the game only their gain."""

    is_differentiable = True  # in the mask
    centre: Tensor
    spread: Tensor
    weights: Tensor  # (hidden + 1, classes); the last row is a vote that every unit casts

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.config, width = config, config.feature_size
        is_pretrained = config.encoder_config.model_type != NgramEncoderConfig.model_type
        self.trunk = (PairTrunk if config.reads_pairs else FrozenTrunk)(config) if is_pretrained else None
        self.ngrams = NgramTable(config.ngram_count, config.num_labels)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones((width,) if config.reads_pairs else ()))
        self.register_buffer("weights", torch.zeros(width + 1, config.num_labels))
        self.log_gain = nn.Parameter(torch.zeros(()))

    def forward(self, units: Units, mask: Tensor, rehearse: bool = False, fills: Tensor | None = None) -> Reading:
        ballots = self.ballots(units)
        texts, places = ballots.cells.unbind(1)
        return UnitReading(ballots.features, ballots.votes * self.log_gain.exp(), texts, mask, places=places)

    def ballots(self, units: Units) -> Ballots:
        if self not in units.memos:
            with torch.no_grad(), torch.autocast(units.inputs.device.type, enabled=False):
                units.memos[self] = self._ballots(units) if units.asked is None else self._on_labels(units, units.asked)
        return units.memos[self]

    def unit_vectors(self, units: Units) -> tuple[Tensor, Tensor | None]:
        """Return each unit's vector; and unless that comes from a cache, each token's part in it."""
        tokens, numbers = units.inside(units.present) if self.trunk is None else self.trunk.unit_tokens(units)
        if units.precomputed.vectors and len(tokens):
            return units.precomputed.vectors(tokens, numbers), None
        return self.vectors(tokens, numbers, count_true(units.present))

    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        if self.trunk is None:
            return sketch(tokens, numbers, count, len(self.centre)), None
        return self.trunk.vectors(tokens, numbers, count)

    def _ballots(self, units: Units) -> Ballots:
        tokens, numbers = units.inside(units.present)
        cells, count, sizes = units.present.nonzero(), count_true(units.present), units.sizes[units.present]
        (vectors, token_vectors), fits = self.unit_vectors(units), units.precomputed
        features = (vectors - self.centre) / self.spread
        rows = self.ngrams.rows(ngram_keys(tokens, numbers, self.config.token_count))
        if fits.ngram_votes is not None and fits.weights is not None and units.folds is not None:
            # On rows that it has fitted, the predictor is too good for the game or a calibration to learn anything.
            folds = units.folds[cells[:, 0]]
            singles, pairs = fits.ngram_votes.to(rows.device)[folds[numbers], rows]
            by_fold = pad(features, (0, 1), value=1.0) @ fits.weights.to(features)
            votes = by_fold[folds, torch.arange(count, device=folds.device)]
        else:
            singles, pairs = self.ngrams.votes[rows].float().unbind()
            votes = features @ self.weights[:-1].float() + self.weights[-1]
        # A pair's vote is shared between its two tokens.
        token_votes = (singles + (pairs + pad(pairs, (0, 0, 0, 1))[1:]) / 2) / sizes[numbers, None].sqrt()
        votes = votes.scatter_add(0, numbers[:, None].expand_as(token_votes), token_votes)
        return Ballots(cells, features, votes, tokens, numbers, sizes, token_votes, token_vectors)

    def _on_labels(self, units: Units, asked: Asked) -> Ballots:
        """Each row's votes are for or against its own label."""
        whole, cells = self.ballots(asked.units), units.present.nonzero()
        own_units = _numbered(asked.units.present)[asked.rows][units.present]
        own_tokens = _numbered(asked.units.index >= 0)[asked.rows][units.index >= 0]
        numbers, labels = units.inside(units.present)[1], asked.labels[cells[:, 0]]
        votes = no_and_yes(whole.votes[own_units, labels])
        token_votes = no_and_yes(self._by_token(whole)[own_tokens, labels[numbers]])
        features, sizes = whole.features[own_units], whole.sizes[own_units]
        return Ballots(cells, features, votes, whole.tokens[own_tokens], numbers, sizes, token_votes, None)

    def _by_token(self, ballots: Ballots) -> Tensor:
        if ballots.token_vectors is None:
            return ballots.token_votes
        return ballots.token_votes + ballots.token_vectors @ self.weights[:-1].float() / self.spread

    def shares(self, units: Units, contributions: Tensor, direction: Tensor) -> Tensor:
        """(batch, positions): each unit's contribution, shared out among its tokens.

        `direction`, (batch, classes), turns a kept unit's vote into its contribution. What no token accounts for, such
        as the encoder's frame, is shared evenly.
        """
        ballots = self.ballots(units)
        (texts, places), numbers = ballots.cells.unbind(1), ballots.numbers
        known = (self._by_token(ballots) * direction[texts[numbers]]).sum(1) * self.log_gain.exp()
        rest = contributions[texts, places].scatter_add(0, numbers, -known) / ballots.sizes
        return torch.zeros_like(units.index, dtype=known.dtype).masked_scatter(units.index >= 0, known + rest[numbers])


def _numbered(chosen: Tensor) -> Tensor:
    return chosen.flatten().cumsum(0).view_as(chosen) - 1


class Gate(nn.Module):
    """Scores a unit by how loud its vote is, and learns from its vector and its tokens when that misleads."""

    trunk = None
    relevance: Tensor  # (hidden + 1,), or a row for each label; a unit below zero on this line is on another subject

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(config.feature_size))
        self.token_weight = nn.Parameter(torch.empty(config.token_count))
        rows = (config.num_labels,) if config.relevance_per_label else ()
        self.register_buffer("relevance", torch.zeros(*rows, config.feature_size + 1))
        self.config = config
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.zeros_(self.weight)
        init.zeros_(self.token_weight)

    def forward(self, units: Units, predictor: Any, gate: Tensor | None = None) -> Tensor:
        """(batch, units) scores."""
        ballots = predictor.ballots(units)
        weights = self.token_weight[ballots.tokens].float()
        if self.training:  # the weight of a rare token must not move, or it would show that some row held it
            is_shared = predictor.ngrams.rows(ballots.tokens) < len(predictor.ngrams.keys) - 1
            weights = torch.where(is_shared, weights, weights.detach())
        by_tokens = weights / ballots.sizes[ballots.numbers].sqrt()
        scores = (loudness(ballots.votes) + (ballots.features * self.weight).sum(1)).scatter_add(
            0, ballots.numbers, by_tokens
        )
        line = self.relevance
        if units.asked is not None and line.ndim == 2:
            line = line[units.asked.labels[ballots.cells[:, 0]]]
        relevance = (ballots.features * line[..., :-1]).sum(1) + line[..., -1]
        scores = torch.where(relevance < 0, relevance + self.config.irrelevant_score, scores)
        return torch.zeros_like(units.sizes).masked_scatter(units.present, scores)
