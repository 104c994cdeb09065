"""What all objectives share: playing a round, and keeping each player's gradient to itself."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from ..errors import InvRatError
from ..model.configuration import changed, reads_units_alone
from ..model.inputs.units import Units
from ..model.modeling import PLAYERS, InvRatModel
from .invrat import CITATION, invariance_losses
from .rounds import ESTIMATORS, Losses, Reinforce, Round

OBJECTIVES: dict[str, type["Objective"]] = {}
JOINT = "joint"  # the schedule under which all players step on every batch
OVERRIDES = ("estimator", "mask_samples", "imputations", "regime")


class Regime(NamedTuple):
    imitates: bool  # the labels are the classifier's answers: post-hoc, as against in-situ
    freezes: bool  # the classifier is the predictor

    @property
    def needs_classifier(self) -> bool:
        return self.imitates or self.freezes


REGIMES = {
    "free": Regime(imitates=False, freezes=False),
    "fixed": Regime(imitates=False, freezes=True),
    "self": Regime(imitates=True, freezes=True),
    "surrogate": Regime(imitates=True, freezes=False),
}


class Objective(ABC):
    """Says which players exist and what each one minimises. `args` are the `InvRatTrainingArguments`."""

    name: ClassVar[str]
    citation: ClassVar[str] = ""  # for model cards
    invariant = False  # has the invariance term; `invariance` turns it on
    selects: ClassVar[bool] = True  # or reads the whole text
    composable: ClassVar[bool] = True  # takes the invariance term, a classifier, and another estimator or sample size
    compares_environments: ClassVar[bool] = False  # in its own losses
    has_own_adversary: ClassVar[bool] = False
    suits_frozen_encoder: ClassVar[bool] = False  # it trains the generator, and needs no predictor to learn

    flags: ClassVar[tuple[str, ...]] = ()  # the optional settings that only this objective reads
    requires: ClassVar[dict[str, Any]] = {}  # settings of the model that give it the players and parts to train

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
            others = ", ".join(name for name, cls in OBJECTIVES.items() if cls.composable)
            raise InvRatError(f"`{given[0]}` does not combine with {self.name}. Set `objective` to one of: {others}.")
        vars(self).update({name: getattr(args, name) for name in OVERRIDES if name in given})
        self.args = args
        self.invariant = (self.invariant or args.invariance) and args.gap_weight > 0
        self.needs_environments = self.compares_environments or self.invariant
        self.has_adversary = self.has_own_adversary or self.invariant

    @property
    def may_alternate(self) -> bool:
        """Whether the gap may be left to turns between the steps, as `AlternatingRecipe` takes them."""
        return False

    def citations(self) -> list[str]:
        return [citation for citation in (self.citation, CITATION if self.invariant else None) if citation]

    def settle_regime(self, model: InvRatModel) -> Regime:
        if model.given_classifier is None and self.args.regime is None:
            self.regime = "free"
        regime = REGIMES[self.regime]
        if regime.needs_classifier != (model.given_classifier is not None):
            raise InvRatError(
                "The regimes fixed, self and surrogate need a `classifier` to explain, and free has no use for one. "
                f"Change `regime`, which is {self.regime}."
            )
        if model.config.frozen_predictor and not regime.freezes:
            raise InvRatError("This model's predictor is a frozen classifier. Set `regime` to self or fixed.")
        if regime.freezes and (self.invariant or not self.composable or self.args.schedule != JOINT):
            raise InvRatError(
                "A frozen classifier cannot learn invariance or take turns. Use `objective='lex'` with no `schedule`, "
                "or `regime='surrogate'`."
            )
        return regime

    def default_settings(self, model: InvRatModel) -> dict[str, Any]:
        """The settings that it requires, and those that it prefers where the user left them open. Nothing changes."""
        left_open = model.open_settings | {name for name in OVERRIDES if not getattr(self.args, name)}
        preferred = self.settings | self.by_kind.get(model.config.kind, {})
        return {name: value for name, value in preferred.items() if name in left_open} | self.requires

    def choices(self, model: InvRatModel) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the model's settings and the estimator's. Nothing changes."""
        default_settings, classifier = self.default_settings(model), model.given_classifier
        game = {name: default_settings.pop(name, getattr(self, name)) for name in OVERRIDES}
        if REGIMES[game["regime"]].freezes and classifier is not None:
            if default_settings.get("folded", model.config.folded):
                raise InvRatError("A frozen classifier has no encoder to share. Use another `objective`.")
            default_settings["frozen_predictor"] = True
            if model.config.inputs.has_tokens and "imputer" in model.open_settings:
                # It takes the rationale as a shorter text, not one with made-up words.
                default_settings["imputer"] = "removal"
            if self.args.estimator is None and not classifier.is_differentiable:
                game |= {
                    "estimator": Reinforce.name,
                    "mask_samples": self.args.mask_samples or max(game["mask_samples"], 4),
                }
        elif (
            self.args.estimator is None and self.selects and reads_units_alone(changed(model.config, default_settings))
        ):
            game["estimator"] = ESTIMATORS[game["estimator"]].for_exact_effects or game["estimator"]
        return default_settings, game

    def equip(self, model: InvRatModel) -> None:
        """Add to the model any part that this objective needs. After the trainer's plan, that is a subclass's own."""
        settings, game = self.choices(model)
        model.add_heads(**settings)
        vars(self).update(game)

    def prepare(self, model: InvRatModel) -> None:
        """Give the model its parts, and check that they fit together."""
        self.equip(model)
        if self.selects and model.generator is None:
            raise InvRatError(
                f"This model keeps the whole input, so {self.name} has no generator to train. Build one "
                "with another `sampler`, or use `objective='erm'`."
            )
        ESTIMATORS[self.estimator]().check(model)

    def predictor_pace(self, model: InvRatModel) -> float:
        """A factor on the predictor's learning rate."""
        return 1.0

    @abstractmethod
    def losses(self, play: Round) -> Losses: ...

    def _all_losses(self, play: Round) -> Losses:
        losses = self.losses(play)
        if self.invariant and play.model.aware_head is not None:  # or it responds between the steps
            losses += invariance_losses(play, self.args)
        penalties = play.model.sampler.penalties(play.mask, play.units.sizes)
        penalties = {name: play.by_input(penalty).mean(-1) for name, penalty in penalties.items()}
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
        play = Round(model, units, selection, mask, opinion, labels, environments, weights, movers, self.imputations)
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
