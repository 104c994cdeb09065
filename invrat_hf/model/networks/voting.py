"""The players over a frozen encoder of texts: each unit casts a linear vote, and a linear generator picks units."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from transformers import initialization as init

from ..configuration import InvRatConfig
from ..encoders.cpu import can_run_int8, int8_states, use_onednn
from ..encoders.ngrams import NgramEncoderConfig, NgramTable, ngram_keys, sketch
from ..encoders.repository import POOLINGS, Dense
from ..inputs.records import behind_separator
from ..inputs.units import Asked, Units, count_true
from .outputs import PredictorOutput, UnitOutput, margin, no_and_yes
from .trunk import Trunk, windows


class FrozenTrunk(Trunk):
    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        self.dense: Any = nn.ModuleList(map(Dense, config.dense_layers or ()))

    @property
    def runs_int8(self) -> bool:
        return self.config.int8 and can_run_int8(self.encoder)

    @property
    def tokens_per_call(self) -> int:  # type: ignore[override]
        """Keep the layers' outputs within a CPU's cache."""
        return 512 if self.runs_int8 else 1024

    @property
    def rows_per_call(self) -> int:  # type: ignore[override]
        """Padding would change the last bit of a state, and rounding to integers would magnify that."""
        return 0 if self.runs_int8 else 2

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def unit_tokens(self, units: Units) -> tuple[Tensor, Tensor]:
        """Return the tokens that are read for all units, end to end, and the number of each one's unit."""
        return units.inside(units.present)

    @torch.no_grad()
    def vectors(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        """Return (count, hidden) vectors of length 1, and each token's part in its unit's."""
        if len(tokens) == 0:
            return tokens.new_zeros(count, self.config.feature_size, dtype=torch.float), None
        with torch.autocast(tokens.device.type, enabled=False):
            return self.encode(tokens, numbers, count)

    def encode(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        config, width, modes = self.config, self.encoder.config.hidden_size, self.config.pooling.split("+")
        framed = torch.cat([tokens, tokens.new_tensor([*config.prefix_token_ids, *config.suffix_token_ids, 0])])
        if config.added_tokens and config.unk_token_id is not None:
            framed = framed.masked_fill(framed >= config.first_added_id, config.unk_token_id)
        shapes = ((count, width * len(modes)), (count, 1), (framed.shape[0], width))
        sums, lengths, parts = (tokens.new_zeros(shape, dtype=torch.float) for shape in shapes)
        layout = self._layout(*windows(numbers, config.window), tokens.shape[0])
        for (grid, attended), states in zip(layout, self._states(framed, layout), strict=True):
            counted = (attended & (attended.cumsum(1) > config.unpooled_tokens))[..., None]
            pooled, sizes = self._pooled(states, counted, framed[grid]), counted.sum(1).float()
            units = numbers[grid[:, len(config.prefix_token_ids)]]
            sums, lengths = _add_rows(sums, units, pooled * sizes), _add_rows(lengths, units, sizes)
            parts = _add_rows(parts, grid.flatten(), states.flatten(0, 1))
        vectors, parts = sums / lengths.clamp(min=1), parts[: tokens.shape[0]].repeat(1, len(modes)) / lengths[numbers]
        for layer in self.dense:  # a token's part follows the linear map; what that leaves over is shared evenly
            vectors, parts = layer(vectors), parts @ layer.linear.weight.T.float()
        return normalize(vectors), parts / vectors.norm(dim=1, keepdim=True).clamp(min=1e-12)[numbers]

    def _pooled(self, states: Tensor, counted: Tensor, ids: Tensor) -> Tensor:
        return torch.cat([POOLINGS[mode](states, counted) for mode in self.config.pooling.split("+")], 1)

    def _encoder_inputs(self, ids: Tensor) -> dict[str, Tensor]:
        return {"input_ids": ids}

    def _states(self, tokens: Tensor, layout: list[tuple[Tensor, Tensor]]) -> Iterable[Tensor]:
        if self.runs_int8:
            return int8_states(self.encoder, [tokens[grid] for grid, _ in layout])
        outputs = (self.encoder(**self._encoder_inputs(tokens[grid]), attention_mask=on.long()) for grid, on in layout)
        return (output.last_hidden_state.float() for output in outputs)


class PairTrunk(FrozenTrunk):
    """Reads each unit together with its text's pair, and pools the pair's states and those of the words around it.

    The unit's plain mean would let the text's overall tone stand in for what it says of the pair. So each token of the
    pair attends to the unit's tokens that are most like it (Parikh et al. 2016), and their neighbours share the weight.
    """

    sharpness, reach = 20, 3  # the attention's inverse temperature, and the tokens over which it fades by 1/e

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        use_onednn(self.encoder)

    def unit_tokens(self, units: Units) -> tuple[Tensor, Tensor]:
        (tokens, numbers), texts = super().unit_tokens(units), units.present.nonzero()[:, 0]
        separator = tokens.new_tensor(self.config.pair_separator).expand(len(units.inputs), -1)
        is_pair = units.readable & behind_separator(units.inputs, self.config)
        first = (~is_pair).argsort(dim=1, stable=True)[:, : int(is_pair.sum(1).max())]  # (batch, longest pair)
        tails = torch.cat([separator, units.inputs.gather(1, first)], 1)[texts]
        is_read = torch.cat([separator >= 0, is_pair.gather(1, first)], 1)[texts]
        numbers, order = torch.cat([numbers, is_read.nonzero()[:, 0]]).sort(stable=True)
        return torch.cat([tokens, tails[is_read]])[order], numbers

    def encode(self, tokens: Tensor, numbers: Tensor, count: int) -> tuple[Tensor, Tensor | None]:
        return super().encode(tokens, numbers, count)[0], None  # no word has a part of its own in the pair's states

    def _pooled(self, states: Tensor, counted: Tensor, ids: Tensor) -> Tensor:
        is_behind = behind_separator(ids, self.config)[..., None]
        in_unit, in_pair = counted & ~is_behind, counted & is_behind  # (units, positions, 1)
        is_word = ~torch.isin(ids, ids.new_tensor(self.config.pair_separator))[..., None]
        tokens = normalize(self.encoder.get_input_embeddings()(ids).float(), dim=2)
        attention = (self.sharpness * tokens @ tokens.mT).masked_fill(~in_unit, -1e4).softmax(1)
        places = torch.arange(ids.shape[1], device=ids.device)
        around = (-(places[:, None] - places).abs() / self.reach).exp() @ attention @ (in_pair & is_word).float()
        return torch.cat([POOLINGS["mean"](states, weights) for weights in (in_pair, (around + 1e-9) * in_unit)], 1)

    def _encoder_inputs(self, ids: Tensor) -> dict[str, Tensor]:
        types = pad(behind_separator(ids, self.config), (1, 0))[:, :-1].long()  # the separator ends the first text
        has_types = getattr(self.encoder.config, "type_vocab_size", 0) > 1
        return {"input_ids": ids} | ({"token_type_ids": types} if has_types else {})


def _add_rows(totals: Tensor, places: Tensor, rows: Tensor) -> Any:
    return totals.scatter_add_(0, places[:, None].expand_as(rows), rows)


@dataclass
class UnitVotes:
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

    def forward(
        self, units: Units, mask: Tensor, rehearse: bool = False, fills: Tensor | None = None
    ) -> PredictorOutput:
        cast = self.unit_votes(units)
        texts, places = cast.cells.unbind(1)
        return UnitOutput(cast.features, cast.votes * self.log_gain.exp(), texts, mask, places=places)

    def unit_votes(self, units: Units) -> UnitVotes:
        if self not in units.memos:
            with torch.no_grad(), torch.autocast(units.inputs.device.type, enabled=False):
                units.memos[self] = (
                    self._unit_votes(units) if units.asked is None else self._on_labels(units, units.asked)
                )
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

    def _unit_votes(self, units: Units) -> UnitVotes:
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
        return UnitVotes(cells, features, votes, tokens, numbers, sizes, token_votes, token_vectors)

    def _on_labels(self, units: Units, asked: Asked) -> UnitVotes:
        """Turn each row's votes into votes for or against its own label."""
        whole, cells = self.unit_votes(asked.units), units.present.nonzero()
        own_units = _numbered(asked.units.present)[asked.rows][units.present]
        own_tokens = _numbered(asked.units.index >= 0)[asked.rows][units.index >= 0]
        numbers, labels = units.inside(units.present)[1], asked.labels[cells[:, 0]]
        votes = no_and_yes(whole.votes[own_units, labels])
        token_votes = no_and_yes(self._by_token(whole)[own_tokens, labels[numbers]])
        features, sizes = whole.features[own_units], whole.sizes[own_units]
        return UnitVotes(cells, features, votes, whole.tokens[own_tokens], numbers, sizes, token_votes, None)

    def _by_token(self, cast: UnitVotes) -> Tensor:
        if cast.token_vectors is None:
            return cast.token_votes
        return cast.token_votes + cast.token_vectors @ self.weights[:-1].float() / self.spread

    def shares(self, units: Units, contributions: Tensor, direction: Tensor) -> Tensor:
        """(batch, positions): each unit's contribution, shared out among its tokens.

        `direction`, (batch, classes), turns a kept unit's vote into its contribution. What no token accounts for, such
        as the encoder's frame, is shared evenly.
        """
        cast = self.unit_votes(units)
        (texts, places), numbers = cast.cells.unbind(1), cast.numbers
        known = (self._by_token(cast) * direction[texts[numbers]]).sum(1) * self.log_gain.exp()
        rest = contributions[texts, places].scatter_add(0, numbers, -known) / cast.sizes
        return torch.zeros_like(units.index, dtype=known.dtype).masked_scatter(units.index >= 0, known + rest[numbers])


def _numbered(chosen: Tensor) -> Tensor:
    return chosen.flatten().cumsum(0).view_as(chosen) - 1


class LinearGenerator(nn.Module):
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
        cast = predictor.unit_votes(units)
        weights = self.token_weight[cast.tokens].float()
        if self.training:  # the weight of a rare token must not move, or it would show that some row held it
            is_shared = predictor.ngrams.rows(cast.tokens) < len(predictor.ngrams.keys) - 1
            weights = torch.where(is_shared, weights, weights.detach())
        by_tokens = weights / cast.sizes[cast.numbers].sqrt()
        scores = (margin(cast.votes) + (cast.features * self.weight).sum(1)).scatter_add(0, cast.numbers, by_tokens)
        line = self.relevance
        if units.asked is not None and line.ndim == 2:
            line = line[units.asked.labels[cast.cells[:, 0]]]
        relevance = (cast.features * line[..., :-1]).sum(1) + line[..., -1]
        scores = torch.where(relevance < 0, relevance + self.config.irrelevant_score, scores)
        return torch.zeros_like(units.sizes).masked_scatter(units.present, scores)
