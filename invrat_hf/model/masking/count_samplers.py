"""LEX's distributions over masks, which count units and not their sizes. Tensors are (batch, units)."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from .samplers import KeepAll, Sampler, Selection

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
    """For EVAL-X: training masks of every size that know nothing of the input. Inference keeps all."""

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
