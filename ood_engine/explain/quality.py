"""Is it a poor picture? Exposure, sharpness and noise, measured against the reference's own.

Each measure looks at the best or the most typical part of a picture, so that it depends as
little as possible on what the picture shows.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage


class Reading(NamedTuple):
    measure: str
    value: float
    low: float  # the range that nearly all reference images keep to
    high: float
    flaw: str | None  # such as "dark", if the value lies clearly outside that range


# By measure: the flaw of too little, and of too much.
_FLAWS = {
    "Highlights": ("dark", None),
    "Shadows": (None, "washed out"),
    "Sharpness": ("blurred", None),
    "Noise": (None, "noisy"),
}
_USUAL = (0.01, 0.99)
# How far beyond the usual range a flaw begins: a factor, and for "too much" also grey levels.
_MARGIN, _LEVELS = 1.2, 1.5
_CURVATURE = np.outer([1, -2, 1], [1, -2, 1]) / 6  # Immerkær's (1996) noise filter


def measure(pixels: np.ndarray) -> np.ndarray:
    """The measures of a height x width x channels image in 0..255."""
    grey = pixels.astype(np.float32).mean(axis=2)
    shadows, highlights = np.quantile(ndimage.uniform_filter(grey, 3), [0.01, 0.99])
    # Blur takes the finest detail first, so compare edges at two scales; contrast cancels out.
    fine, coarse = (
        np.quantile(np.abs(ndimage.laplace(scaled)), 0.99)
        for scaled in (grey, ndimage.gaussian_filter(grey, 1.5))
    )
    noise = np.median(np.abs(ndimage.convolve(grey, _CURVATURE))) / 0.6745
    return np.array([highlights, shadows, fine / max(coarse, 1e-3), noise])


class Standard:
    """What the reference's pictures are like."""

    def __init__(self, measured: Iterable[np.ndarray]) -> None:
        self._low, self._high = np.quantile(list(measured), _USUAL, axis=0)

    def readings(self, pixels: np.ndarray) -> list[Reading]:
        found = []
        each = zip(_FLAWS.items(), measure(pixels), self._low, self._high, strict=True)
        for (name, (too_little, too_much)), value, low, high in each:
            flaw = None
            if value < low / _MARGIN:
                flaw = too_little
            elif value > high * _MARGIN + _LEVELS:
                flaw = too_much
            found.append(Reading(name, float(value), float(low), float(high), flaw))
        return found

    def flaws(self, pixels: np.ndarray) -> list[str]:
        return [reading.flaw for reading in self.readings(pixels) if reading.flaw]
