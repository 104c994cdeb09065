"""Keep units, the best first, until the answer is settled."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .samplers import Sampler, Selection, flip_coins

DRAWN = 0.6  # of the units that are heard, in training; a unit is then worth what it adds to some of the others
DECAY = 0.05  # a score settles at its unit's worth in nats, over this


class SettleSampler(Sampler):
    """Units whose score is above a floor are heard. Of those it keeps the loudest, as many as the answer needs."""

    name = "settle"
    words_only = False
    has_fixed_size = False
    size_advice = "Set `sparsity` or `keep`."

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present, margin = sizes > 0, scores - self.config.score_floor
        heard = self.take_best(scores, sizes, torch.zeros_like(sizes[:, :1])) | ((margin > 0) & present)
        probabilities = margin.sigmoid() * present
        mask, log_probability = flip_coins(DRAWN * probabilities, heard, present, draw)
        return Selection(
            heard, mask, probabilities, scores, log_probability, DECAY / 2 * (scores.square() * present).sum(1)
        )

    def shortened(
        self, selection: Selection, read: Callable[[Tensor], Any], calibrated: Callable[[Tensor], Tensor]
    ) -> Selection:
        """Stop where no further unit would change the label, or move its probability by much."""
        if self.config.keeps_subject:
            return selection
        heard = selection.best
        with torch.no_grad():
            reading = read(heard.float())
            order = self.ranking(reading.loudness() * selection.probabilities, heard)
            probabilities = calibrated(reading.running_logits(order)).softmax(2)  # (batch, units, classes)
        labels = probabilities.argmax(2)
        sureness = probabilities.gather(2, labels[:, -1:, None].expand_as(labels[..., None]))[..., 0]
        differs = (labels != labels[:, -1:]) | ((sureness - sureness[:, -1:]).abs() > self.config.settled_within)
        places = torch.ones_like(order).cumsum(1)
        needed = (differs * places).amax(1, keepdim=True) + 1
        best = torch.zeros_like(heard).scatter(1, order, places <= needed) & heard
        return replace(selection, best=best, mask=best if selection.mask is heard else selection.mask)
