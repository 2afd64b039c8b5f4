"""A recipe is a loss and, if it needs one, its own step. Every module here is found by itself."""

from ood_engine.training.recipes.base import RECIPES, Recipe

RECIPES.discover(__name__, first="energy")
__all__ = ["RECIPES", "Recipe"]
