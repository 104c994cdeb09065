"""The studies of the project's own defaults. `invrat benchmark` has those of the papers."""

from . import accuracy, natural, recipe, subjects, unplanted

STUDIES = {
    "accuracy": accuracy.accuracy,
    "frozen": accuracy.frozen,
    "unplanted": unplanted.unplanted,
    "subjects": subjects.subjects,
    "ablation": recipe.ablation,
    "choosing": recipe.choosing,
    "natural": natural.natural,
}
