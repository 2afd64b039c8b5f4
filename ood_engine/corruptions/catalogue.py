"""The names of the corruptions, for menus and tables. Importing it loads no PyTorch."""

from collections.abc import Iterable
from typing import NamedTuple

from ood_engine.errors import UserError

# The common corruptions of Hendrycks and Dietterich (2019), under their usual names.
COMMON = {
    "gaussian_noise": "Gaussian noise",
    "shot_noise": "shot noise",
    "impulse_noise": "impulse noise",
    "defocus_blur": "defocus blur",
    "glass_blur": "glass blur",
    "motion_blur": "motion blur",
    "zoom_blur": "zoom blur",
    "snow": "snow",
    "frost": "frost",
    "fog": "fog",
    "brightness": "brightness",
    "contrast": "low contrast",
    "elastic_transform": "elastic warping",
    "pixelate": "pixelation",
    "jpeg_compression": "JPEG compression",
}
SEVERITIES = (1, 2, 3, 4, 5)
# Gaussian noise whose severity is σ itself, on the 0..255 scale, whatever the image's size.
SIGMA = "gaussian_sigma"


class Condition(NamedTuple):
    """One corruption at one severity."""

    corruption: str
    severity: float  # 0 is the clean image

    def checked(self) -> "Condition":
        """Return this condition, or raise a `UserError` if it does not exist."""
        if self.corruption == SIGMA:
            if not 0 <= self.severity <= 255:
                raise UserError(f"σ must lie between 0 and 255; got {self.severity:g}.")
        elif self.corruption not in COMMON:
            raise UserError(f"No corruption is called {self.corruption}: {', '.join(COMMON)}.")
        elif self.severity not in (0, *SEVERITIES):
            raise UserError(f"The severity must be a whole number to 5; got {self.severity:g}.")
        return self

    def __str__(self) -> str:
        if not self.severity:
            return "no damage"
        if self.corruption == SIGMA:
            return f"Gaussian noise of σ = {self.severity:g}"
        return f"{COMMON[self.corruption]} at severity {self.severity:g}"


def grid(corruptions: Iterable[str] = COMMON, sigmas: Iterable[float] = ()) -> list[Condition]:
    """List every severity of `corruptions`, then noise of each of `sigmas`.

    Each corruption starts with its clean condition, of severity 0.
    """
    common = [Condition(name, level) for name in corruptions for level in (0, *SEVERITIES)]
    noise = [Condition(SIGMA, sigma) for sigma in sorted(sigmas)]
    conditions = common + ([Condition(SIGMA, 0), *noise] if noise else [])
    if not conditions:
        raise UserError("Name at least one corruption or σ.")
    return [condition.checked() for condition in dict.fromkeys(conditions)]


def title(corruption: str) -> str:
    """Return a corruption's name as a heading shows it."""
    name = COMMON.get(corruption, "Gaussian noise by σ")
    return name[0].upper() + name[1:]
