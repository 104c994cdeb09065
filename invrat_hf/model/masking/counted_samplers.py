"""Samplers that count: LEX's distributions over a number of units, and the paper's one chunk of words.

Tensors are (batch, units).
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, logsigmoid, pad

from ..inputs.units import Units
from .samplers import KeepAll, Sampler, Selection, ThresholdSampler

SCORE_DECAY = 0.002  # keeps the draws varied, so that a unit whose worth shows late is still tried
FAR_BELOW = -1e4  # a score that is never drawn, and whose sums stay finite


class SubsetSampler(Sampler):
    """Exactly k units: the best after Gumbel noise, which is k draws without replacement."""

    name = "subset"
    words_only = False
    uses_keep = True
    size_advice = "Change `keep` or `sparsity`."

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present = sizes > 0
        count = present.sum(1, keepdim=True)
        wanted = (self.wanted_share(count) * count + 0.49).long().clamp(min=1).minimum(count)
        order = self.ranking(scores, present)
        best = _first(order, wanted)
        probabilities = (scores - _boundary(scores, order, wanted, count)).sigmoid() * present
        noisy = scores
        if draw:
            noisy = scores - torch.empty_like(scores).exponential_().log()
            order = noisy.detach().masked_fill(~present, -torch.inf).argsort(1, descending=True)
        if not self.training:
            return Selection(best, best, probabilities, scores, scores.new_zeros(scores.shape[0]))
        relaxed = (noisy - _boundary(noisy, order, wanted, count)).sigmoid() * present
        log_probability = _log_chance(scores, present, order, wanted)
        decay = SCORE_DECAY / 2 * (scores.square() * present).sum(1) / count[:, 0].clamp(min=1)
        return Selection(best, _first(order, wanted), probabilities, relaxed, log_probability, penalty=decay)


class BernoulliSampler(Sampler):
    """A coin per unit. The generator pays for their mean's distance from `sparsity`, which at 0 is the L1 penalty."""

    name = "bernoulli"
    flags = ("sparsity_weight",)
    words_only = False
    uses_keep = flips_coins = may_want_none = True
    size_advice = "Change `sparsity_weight`, or use `sampler='subset'`."

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present = sizes > 0
        probabilities, wanted = scores.sigmoid() * present, (scores > 0) & present
        count = present.sum(1, keepdim=True)
        best = wanted | _first(self.ranking(scores, present), count.clamp(max=1))
        mask = torch.rand_like(probabilities) < probabilities if draw else best
        log_probability = (logsigmoid(torch.where(mask, scores, -scores)) * present).sum(1)
        distance = (probabilities.sum(1, keepdim=True) / count.clamp(min=1) - self.wanted_share(count)).abs()[:, 0]
        return Selection(
            best,
            mask,
            probabilities,
            probabilities,
            log_probability,
            penalty=self.config.sparsity_weight * distance,
            starved=present.any(1) & ~wanted.any(1),
            logits=scores,
        )


class RandomSampler(KeepAll):
    """Draws EVAL-X's training masks, of every size and blind to the input. Inference keeps all."""

    name = "random"

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        whole = super().forward(scores, sizes, draw)
        coins = torch.rand_like(sizes) < torch.rand_like(sizes[:, :1]) if draw else True
        return replace(whole, mask=whole.mask & coins)


def _first(order: Tensor, wanted: Tensor) -> Tensor:
    early = torch.arange(order.shape[1], device=order.device) < wanted
    return torch.zeros_like(early).scatter(1, order, early)


def _boundary(scores: Tensor, order: Tensor, wanted: Tensor, count: Tensor) -> Tensor:
    """(batch, 1): midway between the last unit that is kept and the first that is not."""
    around = pad(scores.gather(1, order), (1, 1)).gather(1, torch.cat([wanted, wanted + 1], 1))
    return torch.where(wanted < count, around.mean(1, keepdim=True), FAR_BELOW)


def _log_chance(scores: Tensor, present: Tensor, order: Tensor, wanted: Tensor) -> Tensor:
    """(batch,): of drawing the first `wanted` units in this order."""
    ranked = scores.masked_fill(~present, FAR_BELOW).gather(1, order)
    steps = ranked - ranked.flip(1).logcumsumexp(1).flip(1)
    return (steps * (torch.arange(order.shape[1], device=order.device) < wanted)).sum(1)


class ChunkSampler(Sampler):
    """The generator scores words in their context, and a run by the words that it covers."""

    name = "chunk"
    uses_chunk_length = True
    size_advice = "Change `chunk_length` to suit the length of the texts."

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present, length = sizes > 0, self.config.chunk_length
        start_scores, allowed = _runs(scores, present, length)
        log_starts = start_scores.masked_fill(~allowed, -torch.inf).log_softmax(1)
        start = best_start = self.ranking(start_scores, allowed)[:, 0]
        if draw:  # Gumbel-max: unlike multinomial, it survives a NaN long enough for the trainer to report it
            start = (log_starts - torch.empty_like(log_starts).exponential_().log()).argmax(1)
        probabilities = _sums(log_starts.exp(), length, (length - 1, 0)) * present
        best, mask = (_cover(place, present, length) for place in (best_start, start))
        return Selection(best, mask, probabilities, probabilities, log_starts.gather(1, start[:, None])[:, 0])


class WindowSampler(ThresholdSampler):
    """The game is played on sentences, whose effects are exact. The run is laid over the best of them."""

    name = "window"
    uses_chunk_length = True
    size_advice = ChunkSampler.size_advice
    share = 0.15  # of the text, in the game, which does not depend on the run's length

    def narrowed(self, units: Units, selection: Selection, words: Callable[[], Units]) -> tuple[Units, Selection]:
        """Give each text one unit, its run of words."""
        cut, length, chances = words(), self.config.chunk_length, selection.probabilities.detach()
        odds = units.spread(selection.relaxed.detach().masked_fill(~units.present, -1e4).softmax(1))
        totals = torch.zeros_like(cut.sizes).scatter_add(1, cut.index.clamp(min=0), odds * (cut.index >= 0))
        start_scores, allowed = _runs(totals / cut.sizes.clamp(min=1), cut.present, length)
        inside = cut.spread(_cover(self.ranking(start_scores, allowed)[:, 0], cut.present, length).long())
        run = replace(units, index=inside - 1, memos={})
        chance = (units.spread(chances) * inside).sum(1, keepdim=True) / run.sizes.clamp(min=1)
        return run, Selection(run.present, run.present, chance, chance, selection.log_probability)


def _runs(scores: Tensor, present: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """The score of the run that starts at each word, and whether the text has room for it."""
    last_start = (present.sum(1, keepdim=True) - length).clamp(min=0)
    allowed = torch.arange(scores.shape[1], device=scores.device) <= last_start
    return _sums(scores * present, length, (0, length - 1)) / length**0.5, allowed


def _sums(values: Tensor, length: int, padding: tuple[int, int]) -> Tensor:
    return avg_pool1d(pad(values, padding)[:, None], length, stride=1)[:, 0] * length


def _cover(start: Tensor, present: Tensor, length: int) -> Tensor:
    places = torch.arange(present.shape[1], device=present.device)
    return (places >= start[:, None]) & (places < start[:, None] + length) & present
