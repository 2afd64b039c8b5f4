"""What a user chooses for a training run, and the defaults that follow the model."""

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ood_engine.common.options import check_number, check_options
from ood_engine.errors import UserError
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import SMALL_IMAGE
from ood_engine.training.recipes import RECIPES

DEPTHS = {
    "head": "A small head on the cached features. It takes seconds, and the network stays frozen.",
    "blocks": "The head and the last third of the network.",
    "full": "The whole network. For a large one, use a GPU.",
}
DEPTH_TITLES = {"head": "Head only", "blocks": "Last blocks", "full": "Whole network"}
IMPROVE = "auto"  # in place of a recipe: search for the best recipe and depth


@dataclass(frozen=True)
class Settings:
    """The settings of a run. Those that are None get defaults that follow the model."""

    recipe: str = "energy"
    depth: str = "head"
    epochs: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    batch: int | None = None  # known images in a step
    outlier_batch: int | None = None
    shift: float = 1 / 16  # of the augmentation, as a share of the side
    flip: bool = True
    freeze_norm: bool | None = None  # keep BatchNorm's statistics as they are
    options: dict[str, Any] = field(default_factory=dict)  # of the recipe
    check: bool = True  # take back part of the training if held-out images show a loss
    minutes: float = 8  # that the recipe `auto` may take

    def __post_init__(self) -> None:
        for what, chosen, offered in (
            ("recipe", self.recipe, [*RECIPES, IMPROVE]),
            ("depth", self.depth, DEPTHS),
        ):
            if chosen not in offered:
                raise UserError(f"There is no {what} {chosen!r}. Choose from {', '.join(offered)}.")
        for name, low, high in [
            ("epochs", 1, 10_000),
            ("learning_rate", 0, 10),
            ("seed", 0, 2**32),
            ("batch", 2, 10_000),
            ("shift", 0, 0.2),
            ("minutes", 0.01, 10_000),
        ]:
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low, high)
        if self.recipe != IMPROVE:
            recipe = RECIPES[self.recipe]
            check_options(recipe.title, recipe.options, self.options)
        elif self.options or self.depth != "head" or self.learning_rate is not None:
            raise UserError(
                f"The recipe {IMPROVE} chooses the depth, the learning rate and the options by "
                "itself. Leave them out, or name a recipe."
            )

    @property
    def title(self) -> str:
        return f"{RECIPES[self.recipe].title}, {DEPTH_TITLES[self.depth].lower()}"

    def uses_sgd(self, model: Model) -> bool:
        """Return whether the network is like the papers', and so gets their SGD, not AdamW."""
        return self.depth != "head" and model.encoder.for_images().preprocessing.size <= SMALL_IMAGE

    def completed(self, model: Model) -> "Settings":
        """Return these settings with every default filled in for `model`."""
        if self.depth != "head" and not model.encoder.takes_images:
            raise UserError("Precomputed features have no network to tune. Use the depth `head`.")
        recipe, on_cpu = RECIPES[self.recipe], model.encoder.device.type == "cpu"
        epochs, freeze_norm = 10, recipe.freezes_norm
        if model.notes.get("untrained"):
            epochs, rate, batch, outliers, freeze_norm = 50, 0.1, 128, 1, False
        elif self.depth == "head":
            rate, batch, outliers = 1e-3, 128, 2
        elif self.uses_sgd(model):
            rate, batch, outliers = 1e-2, 128, 1 if on_cpu else 2
        else:  # a batch this small makes poor statistics
            rate, batch, outliers, freeze_norm = 3e-5, 16 if on_cpu else 32, 1, True
            if on_cpu and self.depth == "blocks":
                epochs = 3  # without augmentation, longer runs forget what tells new kinds apart
        batch = self.batch or batch
        defaults = {
            "epochs": epochs,
            "learning_rate": rate,
            "batch": batch,
            "outlier_batch": outliers * batch * recipe.needs_outliers,
            "freeze_norm": freeze_norm,
        }
        options = {}
        for name, option in recipe.options.items():
            value: Any = option.default if self.options.get(name) is None else self.options[name]
            options[name] = np.ravel(value).tolist() if isinstance(option.default, tuple) else value
        unset: dict[str, Any] = {n: v for n, v in defaults.items() if getattr(self, n) is None}
        return dataclasses.replace(self, options=options, **unset)


def parse_option(name: str, typed: str) -> float | list[float]:
    """Read one number, or several that commas, semicolons or spaces separate."""
    parts = re.split(r"\s*[,;]\s*|\s+", typed.strip())
    # As in 0,01 or 1,5. Only a list such as 0.01,0.1 has a comma between digits for another reason.
    words = re.split(r"[,;]?\s+|;", typed)
    if any(re.fullmatch(r"[-+]?\d+(,\d+)+", word) for word in words):
        raise UserError(
            f"{name}: {typed!r} could be read in two ways. Write decimals with a point, such as "
            "0.01, and put a space after a comma that separates numbers."
        )
    try:
        numbers = [float(part) for part in parts]
    except ValueError:
        raise UserError(f"{name} takes numbers, such as 0.5; got {typed!r}.") from None
    return numbers if len(numbers) > 1 else numbers[0]
