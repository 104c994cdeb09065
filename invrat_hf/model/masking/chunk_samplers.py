"""Samplers that keep one run of `chunk_length` words."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from ..inputs.units import Units
from .samplers import Sampler, Selection, ThresholdSampler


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
        """Each text has one unit, its run."""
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
