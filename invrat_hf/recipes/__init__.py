"""The ways to train a model. Each turns rows into arrays, calls `fitting`, and writes what it finds into the model."""

from ..model.configuration import InvRatConfig
from ..model.inputs.kinds import ADDITIVE_TABLES, PHOTOGRAPHS
from ..model.modeling import InvRatModel
from ..model.networks.frozen_trunks import SketchTrunk
from ..model.networks.voting import VotingPredictor
from ..objectives import Objective
from .alternating import AlternatingRecipe
from .base import Recipe
from .columns import ColumnRecipe
from .gradient import GradientRecipe
from .job import Job
from .patches import PatchRecipe
from .sentences import NgramRecipe, SentenceRecipe

__all__ = ["Job", "Recipe", "plain_recipe", "recipe_for"]

RECIPES: dict[str, type[Recipe]] = {ADDITIVE_TABLES.variant: ColumnRecipe, PHOTOGRAPHS.variant: PatchRecipe}


def recipe_for(model: InvRatModel, config: InvRatConfig, objective: Objective) -> Recipe:
    """Choose how a model is trained. Nothing else asks which variant it is in order to train it.

    Args:
        model: As it is before training.
        config: Its config, with the unit that training will use.
        objective: With the run's arguments.
    """
    recipe = plain_recipe(model)
    if recipe.takes_steps and AlternatingRecipe.suits(model, config, objective):
        return AlternatingRecipe()
    return recipe


def plain_recipe(model: InvRatModel) -> Recipe:
    """Choose a recipe by the model's networks alone. That is enough to adapt it, which has no objective."""
    if isinstance(model.predictor, VotingPredictor):
        return NgramRecipe() if isinstance(model.predictor.trunk, SketchTrunk) else SentenceRecipe()
    return RECIPES.get(model.config.inputs.variant, GradientRecipe)()
