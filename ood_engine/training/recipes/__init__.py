"""A recipe is a loss and, if it needs one, its own step. Each has a file."""

from ood_engine.training.recipes.base import Recipe
from ood_engine.training.recipes.doe import Doe
from ood_engine.training.recipes.dro import Dro
from ood_engine.training.recipes.dul import Dul
from ood_engine.training.recipes.energy import EnergyBounded
from ood_engine.training.recipes.mixoe import MixOe
from ood_engine.training.recipes.ndcc import Ndcc
from ood_engine.training.recipes.oe import OutlierExposure
from ood_engine.training.recipes.plain import Plain
from ood_engine.training.recipes.vos import Vos

RECIPES: dict[str, type[Recipe]] = {
    recipe.name: recipe
    for recipe in (EnergyBounded, OutlierExposure, Doe, Dul, Ndcc, MixOe, Vos, Dro, Plain)
}
__all__ = ["RECIPES", "Recipe"]
