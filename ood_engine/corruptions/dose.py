"""Scales a corruption's parameters to its severity and to the size of the images."""

from dataclasses import dataclass
from typing import TypeVar

from ood_engine.corruptions.draws import Draws

T = TypeVar("T")
FULL_SIZE = 224  # the image size for which the severities are defined


@dataclass(frozen=True)
class Dose:
    """All that a corruption needs besides the images: severity, size and random numbers."""

    severity: int
    size: int  # the images' shorter side
    draws: Draws

    def pick(self, *by_severity: T) -> T:
        """Return the value for this severity, given those for severities 1 to 5."""
        return by_severity[self.severity - 1]

    @property
    def length(self) -> float:
        """The factor for distances, which makes a blur cover the same part of any image."""
        return self.size / FULL_SIZE

    @property
    def strength(self) -> float:
        """The factor for changes of value, lower where there are fewer pixels to average over."""
        return min(self.length, 1) ** 0.5
