"""What all objectives share: playing a round, and keeping each player's gradient to itself."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..errors import InvRatError
from ..modeling import PLAYERS, InvRatModel
from ..units import Units
from .estimators import ESTIMATORS, Reinforce
from .invariance import CITATION, invariance_losses
from .regimes import REGIMES, Regime
from .rounds import Losses, Round

OBJECTIVES: dict[str, type["Objective"]] = {}
OVERRIDES = ("estimator", "mask_samples", "imputations", "regime")


class Objective(ABC):
    """Says which players exist and what each one minimises. `args` are the `InvRatTrainingArguments`."""

    name: ClassVar[str]
    citation: ClassVar[str] = ""  # for model cards
    invariant = False  # has the invariance term; `--invariance` turns it on
    selects: ClassVar[bool] = True  # or reads the whole text
    composable: ClassVar[bool] = True  # takes the invariance term, a classifier, and another estimator or sample size
    compares_environments: ClassVar[bool] = False  # in its own losses
    has_own_adversary: ClassVar[bool] = False

    # What the user may set otherwise.
    settings: ClassVar[dict[str, Any]] = {}  # of the model
    by_kind: ClassVar[dict[str, dict[str, Any]]] = {}  # for a kind of input, changes to those and to the four below
    estimator = "pathwise"
    mask_samples = imputations = 1
    regime = "self"  # where there is a classifier to explain

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OBJECTIVES[cls.name] = cls

    def __init__(self, args: Any) -> None:
        given = [name for name in ("invariance", *OVERRIDES) if getattr(args, name)]
        if given and not self.composable:
            others = ", ".join(name for name, kind in OBJECTIVES.items() if kind.composable)
            raise InvRatError(f"--{given[0]} does not combine with {self.name}. Set --objective to one of: {others}.")
        vars(self).update({name: getattr(args, name) for name in OVERRIDES if name in given})
        self.args = args
        self.invariant = self.invariant or args.invariance
        self.needs_environments = self.compares_environments or self.invariant
        self.has_adversary = self.has_own_adversary or self.invariant

    def citations(self) -> list[str]:
        return [own for own in (self.citation, CITATION * self.invariant) if own]

    def settle_regime(self, model: InvRatModel) -> Regime:
        if model.given_classifier is None and self.args.regime is None:
            self.regime = "free"
        regime = REGIMES[self.regime]
        if regime.needs_classifier != (model.given_classifier is not None):
            raise InvRatError(
                "The regimes fixed, self and surrogate need a --classifier to explain, and free has no use for one. "
                f"Change --regime, which is {self.regime}."
            )
        if model.config.frozen_predictor and not regime.freezes:
            raise InvRatError("This model's predictor is a frozen classifier. Set --regime to self or fixed.")
        if regime.freezes and (self.invariant or not self.composable or self.args.schedule != "joint"):
            raise InvRatError(
                "A frozen classifier cannot learn invariance or take turns. Use --objective lex with no --schedule, "
                "or --regime surrogate."
            )
        return regime

    def prepare(self, model: InvRatModel) -> None:
        """Give the model its parts, and check that they fit together."""
        self.equip(model)
        if self.selects and model.generator is None:
            raise InvRatError(
                f"This model keeps the whole input, so {self.name} has no generator to train. Build one "
                "with another --sampler, or use --objective erm."
            )
        if REGIMES[self.regime].freezes and model.given_classifier is not None:
            if model.config.folded:
                raise InvRatError("A frozen classifier has no encoder to share. Use another --objective.")
            model.equip(frozen_predictor=True)
            if model.config.kind == "text":  # it takes the rationale as a shorter text, not as one with made-up words
                model.suggest(imputer="removal")
            if self.args.estimator is None and not model.predictor.is_differentiable:
                self.estimator, self.mask_samples = Reinforce.name, self.args.mask_samples or max(self.mask_samples, 4)
        elif self.args.estimator is None and self.selects and model.predictor.reads_alone:
            self.estimator = ESTIMATORS[self.estimator].for_exact_effects or self.estimator
        ESTIMATORS[self.estimator]().check(model)

    def equip(self, model: InvRatModel) -> None:
        """Add to the model any part that this objective needs."""
        settings = self.settings | self.by_kind.get(model.config.kind, {})
        model.suggest(**settings)
        vars(self).update(
            {name: settings[name] for name in OVERRIDES if name in settings and not getattr(self.args, name)}
        )

    def predictor_pace(self, model: InvRatModel) -> float:
        """A factor on the predictor's learning rate."""
        return 1.0

    @abstractmethod
    def losses(self, play: Round) -> Losses: ...

    def _all_losses(self, play: Round) -> Losses:
        losses = self.losses(play)
        if self.invariant:
            losses += invariance_losses(play, self.args)
        penalties = play.model.sampler.penalties(play.mask, play.units.sizes)
        penalties = {name: play.by_input(own).mean(-1) for name, own in penalties.items()}
        return Losses(losses.generator + sum(penalties.values()), losses.predictors, losses.logged | penalties)

    def __call__(
        self,
        model: InvRatModel,
        units: Units,
        labels: Tensor,
        *,
        weights: Tensor,
        environments: Tensor | None = None,
        movers: Collection[str] = PLAYERS,
        **_: Any,
    ) -> dict[str, Tensor]:
        """Play one round. One backward pass from `loss` gives each player the gradient of its own loss."""
        generator_moves = "generator" in movers and model.generator is not None
        opinion = model.introspect(units)
        draws, estimator = self.mask_samples, ESTIMATORS[self.estimator]()
        with torch.set_grad_enabled(generator_moves):
            selection = model.select(units, opinion, draws)
        mask = selection.mask.float().requires_grad_(generator_moves and estimator.uses_hard_mask_gradient)
        units, labels = units.repeat(draws), labels.repeat_interleave(draws)
        environments = None if environments is None else environments.repeat_interleave(draws)
        rehearse = self.invariant and "adversary" in movers
        play = Round(
            model, units, selection, mask, opinion, labels, environments, weights, movers, rehearse, self.imputations
        )

        losses = self._all_losses(play)
        penalty = torch.as_tensor(selection.penalty).mean()
        generator_loss = losses.generator.mean() + penalty
        predictors_rest = generator_moves and len(movers) == 1
        total = (losses.predictors.detach() if predictors_rest else losses.predictors) + generator_loss.detach()
        if generator_moves:
            surrogate = estimator(play, losses.generator, lambda other: self._all_losses(other).generator) + penalty
            total = total + (surrogate - surrogate.detach())

        share_kept = (selection.best * units.sizes).sum() / units.sizes.sum().clamp(min=1)
        logged = {**losses.logged, "generator_loss": generator_loss, "share_kept": share_kept}
        if selection.starved is not None:
            logged["share_starved"] = selection.starved.float()
        return {"loss": total} | {name: value.detach().mean() for name, value in logged.items()}
