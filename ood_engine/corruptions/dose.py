"""How much of a corruption a batch gets."""

from dataclasses import dataclass
from typing import TypeVar

from ood_engine.corruptions.draws import Draws

T = TypeVar("T")
FULL_SIZE = 224  # the image size for which the severities are defined


@dataclass(frozen=True)
class Dose:
    severity: int
    size: int  # the images' shorter side
    draws: Draws

    def pick(self, *by_severity: T) -> T:
        return by_severity[self.severity - 1]

    @property
    def length(self) -> float:
        """Scales distances, so that a blur covers the same part of any image."""
        return self.size / FULL_SIZE

    @property
    def strength(self) -> float:
        """Scales changes of value: a small image has fewer pixels to average damage out."""
        return min(self.length, 1) ** 0.5
