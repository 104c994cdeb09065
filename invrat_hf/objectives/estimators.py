"""Ways to get the generator's gradient through a mask of zeros and ones.

Each gives a scalar whose gradient estimates that of the mean of `costs` for the generator, and is nothing for any
other player. `costs` is (batch,), and `replay` gives it for a changed round.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..errors import InvRatError
from ..model.configuration import reads_units_alone
from ..model.modeling import InvRatModel
from .rounds import Round

Replay = Callable[[Round], Tensor]
ESTIMATORS: dict[str, type["Estimator"]] = {}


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
