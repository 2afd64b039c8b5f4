"""What a user chooses for a training run, and the defaults that follow the model."""

import dataclasses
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


@dataclass(frozen=True)
class Settings:
    """None leaves a setting to `completed`."""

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

    def __post_init__(self) -> None:
        for what, chosen, offered in (
            ("recipe", self.recipe, RECIPES),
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
        ]:
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), low, high)
        recipe = RECIPES[self.recipe]
        check_options(recipe.title, recipe.options, self.options)

    def uses_sgd(self, model: Model) -> bool:
        """The papers' optimiser, for networks like theirs. Heads and large networks get AdamW."""
        return self.depth != "head" and model.encoder.for_images().preprocessing.size <= SMALL_IMAGE

    def completed(self, model: Model) -> "Settings":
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
    try:
        numbers = [float(part) for part in typed.split(",")]
    except ValueError:
        raise UserError(f"{name} takes numbers, such as 0.5; got {typed!r}.") from None
    return numbers if len(numbers) > 1 else numbers[0]
