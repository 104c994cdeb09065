"""Samplers turn the generator's scores into a mask. All tensors are (batch, units) unless noted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

EXPLORATION = 0.1  # share of draws made by a fair coin, so that the predictors keep meeting rejected units
SCORE_DECAY = 0.005
BAR_MOMENTUM = 0.05
WIDENING = 0.25  # the share of the rest of a text that the threshold sampler's draws add
SAMPLERS: dict[str, type["Sampler"]] = {}


@dataclass
class Selection:
    best: Tensor  # bool; the mask that inference uses
    mask: Tensor  # bool; the mask of this pass: a draw in training, else `best`
    probabilities: Tensor
    relaxed: Tensor  # receives the loss's gradient in the mask and passes it on to the scores
    log_probability: Tensor  # (batch,); of `mask`
    regulariser: Tensor | float = 0.0  # (batch,); goes with the gradient through `relaxed`
    penalty: Tensor | float = 0.0  # (batch,); a part of the generator's loss that no draw affects
    starved: Tensor | None = None  # (batch,); True where only the rule "at least one unit" keeps anything
    logits: Tensor | None = None


class Sampler(nn.Module, ABC):
    """Subclassing it with a `name` makes it available as `sampler`."""

    name: ClassVar[str]
    words_only: ClassVar[bool] = True
    uses_chunk_length: ClassVar[bool] = False
    uses_keep: ClassVar[bool] = False
    flips_coins: ClassVar[bool] = False  # a plain one per unit, and gives their logits
    may_want_none: ClassVar[bool] = False  # takes a `sparsity` of 0
    needs_generator: ClassVar[bool] = True
    has_fixed_size: ClassVar[bool] = True  # or asks the predictor how much is needed
    flags: ClassVar[tuple[str, ...]] = ()  # the optional settings that it reads
    size_advice: ClassVar[str]  # what to change when the mask keeps everything or nothing

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            SAMPLERS[cls.name] = cls

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        """Select units by their scores. `sizes` counts each unit's positions, and is 0 at padding."""

    def shortened(
        self, selection: Selection, read: Callable[[Tensor], Any], calibrated: Callable[[Tensor], Tensor]
    ) -> Selection:
        """Drop the units that the answer does not need, if that decides the size. `read` gives a mask's reading."""
        return selection

    def narrowed(self, units: Any, selection: Selection, words: Callable[[], Any]) -> tuple[Any, Selection]:
        """The units and the selection that an answer is read from, if they are not those of the game."""
        return units, selection

    def penalties(self, mask: Tensor, sizes: Tensor) -> dict[str, Tensor]:
        """Named (batch,) terms of the generator's loss, differentiable in the mask."""
        return {}

    def fit(self, scores: Tensor, sizes: Tensor, is_best: Tensor) -> None:
        """Set what depends on the training texts, from all their units' scores, where no gradient step does.

        Args:
            scores: (units,), as are the others.
            is_best: True at each text's best unit.
        """

    def ranking(self, scores: Tensor, present: Tensor) -> Tensor:
        # Repeated phrases tie. Rounding lets position break the tie, not noise that depends on the batch.
        rounded = (scores.detach() * self.config.score_steps).round()
        return rounded.masked_fill(~present, -torch.inf).argsort(dim=1, descending=True, stable=True)

    def take_best(self, scores: Tensor, sizes: Tensor, budget: Tensor) -> Tensor:
        """The best units, to the size nearest `budget`, and at least one."""
        order = self.ranking(scores, sizes > 0)
        ranked_sizes = sizes.gather(1, order)
        before = ranked_sizes.cumsum(1) - ranked_sizes
        fits = (before + ranked_sizes / 2 <= budget) | (before == 0)
        return torch.zeros_like(fits).scatter(1, order, fits) & (sizes > 0)

    def wanted_share(self, count: Tensor) -> Tensor | float:
        """Return the share of `count` units that is to be kept."""
        return self.config.sparsity if self.config.keep is None else self.config.keep / count.clamp(min=1)


class BudgetSampler(Sampler):
    """Keep the same share of every text, so that the size of the mask says nothing of the label.

    The loss's gradient in a unit's probability goes to its score as it is (the natural gradient), and scores
    decay. Each score then settles at its unit's worth, and a harmful unit ranks below an idle one. Through
    a sigmoid both would stop moving just under the threshold, from where a shortcut drifts back in.
    """

    name = "budget"
    words_only = False
    size_advice = "Change `sparsity`, or choose a smaller `unit` if each text is a single unit."

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        return self._within(self.config.sparsity, scores, sizes, draw)

    def _within(self, share: float, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present = sizes > 0
        total = sizes.sum(1, keepdim=True)
        budget = share * total
        mean_size = total / present.sum(1, keepdim=True).clamp(min=1)
        probabilities = _shift_to_budget(scores, sizes, budget.maximum(mean_size)) * present
        best = self.take_best(scores, sizes, budget)
        mask, log_probability = flip_coins(probabilities, best, present, draw)
        return Selection(best, mask, probabilities, scores, log_probability, _decay(scores, present))


class ThresholdSampler(BudgetSampler):
    """Keep each text's best unit and all that clear one bar, set so that `sparsity` is kept of the training texts.

    A few sentences fit a share of one text badly: a review may spend none of them on the service, or all. Training
    draws are wider than that. A unit is then worth only what it adds to the others, which a sentence on a
    correlated topic does not.
    """

    name = "threshold"
    bar: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.register_buffer("bar", torch.zeros(()))

    @property
    def share(self) -> float:
        return float(self.config.sparsity)

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present, share, bar = sizes > 0, self.share, self.bar
        first = self.take_best(scores, sizes, torch.zeros_like(sizes[:, :1]))
        if self.training and present.any() and scores.isfinite().all():
            # Early on all scores rise together. The lagging bar would then show a collapse that is none.
            bar = self._follow(scores.detach().masked_fill(first, torch.inf)[present], sizes[present])
        best = first | (((scores > bar) | (share == 1)) & present)
        if draw:
            return replace(self._within(share + WIDENING * (1 - share), scores, sizes, draw), best=best)
        probabilities = (scores - self.bar).sigmoid() * present
        return Selection(best, best, probabilities, scores, scores.new_zeros(scores.shape[0]), _decay(scores, present))

    def fit(self, scores: Tensor, sizes: Tensor, is_best: Tensor) -> None:
        self.bar.zero_()
        self._follow(scores.masked_fill(is_best, torch.inf), sizes)

    def _follow(self, scores: Tensor, sizes: Tensor) -> Tensor:
        """Move the bar toward this batch's own: the score of the best unit that its share has no room for."""
        ranked, order = scores.sort(descending=True)
        left_out = ranked[(sizes[order].cumsum(0) > self.share * sizes.sum()) & ranked.isfinite()]
        if len(left_out):
            self.bar.lerp_(left_out[0].to(self.bar.dtype), BAR_MOMENTUM if self.bar else 1.0)
        return left_out[0] if len(left_out) else self.bar


class PenaltySampler(Sampler):
    """Let the generator decide how many words to keep, with soft terms for how many and how scattered.

    With deterministic masks it keeps the words whose probability is above a half. With sampled ones it keeps
    as many of the best as a draw would hold: a threshold could leave none where draws meet the target.
    """

    name = "penalty"
    flags = ("sparsity_weight", "continuity_weight")
    size_advice = "Raise `sparsity_weight`, or use `sampler='budget'`."

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present = sizes > 0
        probabilities = scores.sigmoid() * present
        wanted = probabilities.detach() if self.config.sample_masks else scores > 0
        size = (wanted * sizes).sum(1, keepdim=True)
        best = self.take_best(scores, sizes, size)
        mask, log_probability = flip_coins(probabilities, best, present, draw)
        starved = present.any(1) & (size[:, 0] < 0.5)
        return Selection(best, mask, probabilities, probabilities, log_probability, starved=starved)

    def penalties(self, mask: Tensor, sizes: Tensor) -> dict[str, Tensor]:
        """Return the terms of InvRat's released code, each shared out among the texts.

        The share kept is that of the whole batch, and the changes are averaged over its padded width.
        """
        excess = (mask * sizes).sum(1) - self.config.sparsity * sizes.sum(1)  # (batch,); in tokens
        distance = excess * excess.sum().sign() / sizes.sum(1).mean().clamp(min=1)
        left, right = mask[:, :-1], mask[:, 1:]
        # The two are equal for 0s and 1s. The first also has a gradient where neighbours agree, which is right
        # for draws and would lock a deterministic mask in its first shape.
        changes = left + right - 2 * left * right if self.config.sample_masks else (left - right).abs()
        return {
            "sparsity_loss": self.config.sparsity_weight * distance,
            "continuity_loss": self.config.continuity_weight * changes.sum(1) / max(changes.shape[1], 1),
        }


class KeepAll(Sampler):
    """Keeps every unit, for the full-text objectives."""

    name = "all"
    words_only = needs_generator = False
    size_advice = "Choose another `sampler`."

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present = sizes > 0
        return Selection(present, present, present.float(), scores, scores.new_zeros(scores.shape[0]))


def _decay(scores: Tensor, present: Tensor) -> Tensor:
    return SCORE_DECAY / 2 * (scores.square() * present).sum(1)


def _shift_to_budget(scores: Tensor, sizes: Tensor, budget: Tensor) -> Tensor:
    """Probabilities sigmoid(score - t), with t found by bisection so that the expected size is `budget`."""
    with torch.no_grad():
        high = (scores.abs() * (sizes > 0)).amax(1, keepdim=True) + 20
        low = -high
        for _ in range(24):
            middle = (low + high) / 2
            too_many = ((scores - middle).sigmoid() * sizes).sum(1, keepdim=True) > budget
            low, high = torch.where(too_many, middle, low), torch.where(too_many, high, middle)
    return (scores - middle).sigmoid()


def flip_coins(probabilities: Tensor, best: Tensor, present: Tensor, draw: bool) -> tuple[Tensor, Tensor]:
    chance = probabilities * (1 - EXPLORATION) + EXPLORATION / 2
    mask = (torch.rand_like(chance) < chance) & present if draw else best
    return mask, (torch.where(mask, chance, 1 - chance).log() * present).sum(1)


class SettleSampler(Sampler):
    """Units whose score is above a floor are heard. Of those it keeps the loudest, as many as the answer needs."""

    name = "settle"
    words_only = False
    has_fixed_size = False
    size_advice = "Set `sparsity` or `keep`."

    def forward(self, scores: Tensor, sizes: Tensor, draw: bool) -> Selection:
        present, margin = sizes > 0, scores - self.config.score_floor
        eligible = self.take_best(scores, sizes, torch.zeros_like(sizes[:, :1])) | ((margin > 0) & present)
        return Selection(eligible, eligible, margin.sigmoid() * present, scores, scores.new_zeros(scores.shape[0]))

    def shortened(
        self, selection: Selection, read: Callable[[Tensor], Any], calibrated: Callable[[Tensor], Tensor]
    ) -> Selection:
        """Stop where no further unit would change the label, or move its probability by much."""
        if self.config.keeps_subject:
            return selection
        eligible = selection.best
        reading = read(eligible.float())
        loudness = reading.loudness() * selection.probabilities
        if (dissent := reading.dissent(calibrated)) is not None:  # read first, so that both sides are shown
            is_surest = (dissent > 0) & (dissent == dissent.amax(1, keepdim=True))
            loudness = torch.where(is_surest, loudness.amax(1, keepdim=True) + 1, loudness)
        order = self.ranking(loudness, eligible)
        probabilities = calibrated(reading.running_logits(order)).softmax(2)  # (batch, units, classes)
        labels = probabilities.argmax(2)
        sureness = probabilities.gather(2, labels[:, -1:, None].expand_as(labels[..., None]))[..., 0]
        differs = (labels != labels[:, -1:]) | ((sureness - sureness[:, -1:]).abs() > self.config.settled_within)
        places = torch.ones_like(order).cumsum(1)
        needed = (differs * places).amax(1, keepdim=True) + 1
        best = torch.zeros_like(eligible).scatter(1, order, places <= needed) & eligible
        return replace(selection, best=best, mask=best)
