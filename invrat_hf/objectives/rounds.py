"""One round of the game on a batch, and the estimators of the generator's gradient through its masks."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..errors import InvRatError
from ..model.configuration import reads_units_alone
from ..model.inputs.units import Units
from ..model.masking.samplers import Selection
from ..model.modeling import InvRatModel
from ..model.networks.outputs import PredictorOutput

ESTIMATORS: dict[str, type["Estimator"]] = {}


def over_processes(value: Tensor) -> Tensor:
    """The mean of `value` over all processes, with this process's gradient, which is averaged later."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return value
    total = value.detach().clone()
    torch.distributed.all_reduce(total)
    return total / torch.distributed.get_world_size() + (value - value.detach())


@dataclass
class Round:
    """One batch after the generator's move. It may hold several draws of each input's mask, one after another."""

    model: InvRatModel
    units: Units
    selection: Selection
    mask: Tensor  # (draws, units); a leaf, so that no predictor's loss reaches the generator
    opinion: PredictorOutput | None  # of the introspective generator's classifier
    labels: Tensor  # (draws,)
    environments: Tensor | None  # (draws,)
    weights: Tensor  # (batch,); 1 on average over the training set
    movers: Collection[str]  # the players whose turn it is
    imputations: int  # for each draw
    is_replay: bool = False  # only the generator's loss is wanted, and nothing may be remembered of it
    leaves_one_out: bool = False  # each cost comes once for every draw of an input, as it would be without that draw

    def read(self, mask: Tensor, by: Any = None) -> PredictorOutput:
        return self.model.read(self.units, mask, by, self.imputations)

    @cached_property
    def reading(self) -> PredictorOutput:
        """The predictor's, of the rationale."""
        return self.read(self.mask)

    @cached_property
    def own_costs(self) -> Tensor:
        return self.costs(self.reading)

    @cached_property
    def predictor_mask(self) -> Tensor:
        """What the predictors learn from: the rationale, unless the imputer keeps it from them."""
        if self.is_replay or not self.model.imputer.hides_generator:
            return self.mask
        return (torch.rand_like(self.mask) < 0.5).float() * self.units.present

    @cached_property
    def predictor_output(self) -> PredictorOutput:
        return self.reading if self.predictor_mask is self.mask else self.read(self.predictor_mask)

    @cached_property
    def predictor_loss(self) -> Tensor:
        return self.own_costs.mean() if self.predictor_output is self.reading else self.loss(self.predictor_output)

    def with_mask(self, mask: Tensor) -> "Round":
        return replace(self, mask=mask, is_replay=True)

    def without_each_draw(self) -> "Round":
        other = replace(self, is_replay=True, leaves_one_out=True)
        other.reading = self.reading
        return other

    def by_input(self, per_draw: Tensor) -> Tensor:
        """(draws,) -> (batch, draws of each), or leaving one out (draws of each, batch, the others)."""
        grid = per_draw.view(len(self.weights), -1)
        if not self.leaves_one_out:
            return grid
        return torch.stack([grid.roll(-draw, 1)[:, 1:] for draw in range(grid.shape[1])])

    def weighted(self, per_draw: Tensor) -> Tensor:
        """(batch,)."""
        return self.by_input(per_draw).mean(-1) * self.weights

    def costs(self, reading: PredictorOutput) -> Tensor:
        """(batch,), weighted: LEX's bound, -log of the label's mean probability. For one draw it is cross-entropy."""
        losses = self.by_input(reading.loss(self.labels))
        return (math.log(losses.shape[-1]) - (-losses).logsumexp(-1)) * self.weights

    def loss(self, reading: PredictorOutput) -> Tensor:
        return self.costs(reading).mean()

    def per_environment(self, per_row: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted mean within each environment, over all processes, and whether the batch holds it."""
        assert self.environments is not None
        empty = per_row.new_zeros(self.model.config.num_environments)
        totals, weights = (
            over_processes(empty.index_add(0, self.environments, summed))
            for summed in (per_row * self.weights, self.weights)
        )
        return totals / weights.clamp(min=1e-12), weights > 0


@dataclass
class Losses:
    generator: Tensor  # (batch,), weighted; without the sampler's penalties
    predictors: Tensor
    logged: dict[str, Tensor] = field(default_factory=dict)

    def __add__(self, other: "Losses") -> "Losses":
        return Losses(self.generator + other.generator, self.predictors + other.predictors, self.logged | other.logged)


Replay = Callable[[Round], Tensor]


class Estimator:
    """Subclassing it with a `name` makes it available as `estimator`."""

    name: str
    needs_mask_gradient = True
    uses_hard_mask_gradient = False
    needs_draws = True
    for_exact_effects = ""  # the estimator that stands in for it where units are read alone

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            ESTIMATORS[cls.name] = cls

    def check(self, model: InvRatModel) -> None:
        if self.needs_draws and not model.config.sample_masks:
            raise InvRatError(f"The {self.name} estimator learns from sampled masks. Leave out `sample_masks=False`.")
        if self.needs_mask_gradient and not model.predictor.is_differentiable:
            raise InvRatError("No gradient passes through this classifier. Use `estimator='reinforce'`.")

    def __call__(self, play: Round, costs: Tensor, replay: Replay) -> Tensor:
        raise NotImplementedError


class Pathwise(Estimator):
    """Straight through: the gradient in the hard mask goes to the sampler's relaxed one.

    It is biased, except for units that are read alone, whose gradient in the mask is their exact effect.
    """

    name = "pathwise"
    uses_hard_mask_gradient = True
    needs_draws = False

    def __call__(self, play: Round, costs: Tensor, replay: Replay) -> Tensor:
        through_mask = (play.selection.relaxed * _gradient(costs, play.mask)).sum() / len(costs)
        return through_mask + torch.as_tensor(play.selection.regulariser).mean()


class Reinforce(Estimator):
    """The score function. A draw's baseline is the cost without it, or that of the other inputs if it is alone."""

    name = "reinforce"
    needs_mask_gradient = False

    def __call__(self, play: Round, costs: Tensor, replay: Replay) -> Tensor:
        log_chances = play.by_input(play.selection.log_probability)
        with torch.no_grad():
            if log_chances.shape[1] > 1:
                baselines = replay(play.without_each_draw()).T
            else:
                baselines = (costs.sum() - costs)[:, None] / max(len(costs) - 1, 1)
        return ((costs.detach()[:, None] - baselines) * log_chances).sum(1).mean()


class Rebar(Estimator):
    """REINFORCE less the cost of a relaxed mask, whose mean comes back by its own gradient (Tucker et al. 2017)."""

    name = "rebar"
    for_exact_effects = Pathwise.name
    temperature = 0.5

    def check(self, model: InvRatModel) -> None:
        super().check(model)
        if not model.sampler.flips_coins:
            raise InvRatError("REBAR needs a coin per unit. Use `sampler='bernoulli'`, or another `estimator`.")
        if reads_units_alone(model.config):
            raise InvRatError("Phrases and sentences have exact gradients already. Use `estimator='pathwise'`.")

    def __call__(self, play: Round, costs: Tensor, replay: Replay) -> Tensor:
        logits = play.selection.logits
        assert logits is not None
        # Two noisy logits whose signs are the mask. The first stands for the free draw that the mask came from.
        drawn, given = (_noisy_logits_given(logits, play.selection.mask) for _ in range(2))
        drawn = logits + (drawn - logits).detach()
        devices = [logits.device] if logits.device.type != "cpu" else []
        with torch.random.fork_rng(devices, device_type=logits.device.type):  # the same fills for both
            _, through_drawn = self._relaxed(play, drawn, replay)
        baseline, through_given = self._relaxed(play, given, replay)
        log_chance = play.by_input(play.selection.log_probability).sum(1)
        return ((costs.detach() - baseline) * log_chance).mean() + through_drawn - through_given

    def _relaxed(self, play: Round, noisy: Tensor, replay: Replay) -> tuple[Tensor, Tensor]:
        relaxed = (noisy / self.temperature).sigmoid() * (1 - 1e-6) * play.units.present  # never 1: see `Imputer`
        leaf = relaxed.detach().requires_grad_()
        costs = replay(play.with_mask(leaf))
        return costs.detach(), (relaxed * _gradient(costs, leaf)).sum() / len(costs)


def _gradient(costs: Tensor, mask: Tensor) -> Tensor:
    # Of the sum and not the mean, which keeps half-precision gradients from underflowing.
    return torch.autograd.grad(costs.sum(), mask, retain_graph=True, materialize_grads=True)[0]


def _noisy_logits_given(logits: Tensor, mask: Tensor) -> Tensor:
    """logits + logistic noise, given that the sum is positive just where `mask` is. Stable for any logits."""
    sign = 2 * mask.float() - 1
    noise = torch.rand_like(logits).logit(1e-6)
    return sign * torch.nn.functional.softplus(noise + torch.nn.functional.softplus(sign * logits))
