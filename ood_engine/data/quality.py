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


class Flaw(NamedTuple):
    """One flaw, among many pictures."""

    is_clear: np.ndarray
    is_doubtful: np.ndarray  # clear, or at least worse than most reference pictures
    in_reference: int  # how many of the reference's measured pictures clearly have it
    measured: int


# By measure: its flaw, and whether that is too little of it or too much.
_FLAWS = {
    "Highlights": ("dark", True),
    "Shadows": ("washed out", False),
    "Sharpness": ("blurred", True),
    "Noise": ("noisy", False),
}
MEASURES = len(_FLAWS)
_IS_TOO_LITTLE = np.array([is_too_little for _, is_too_little in _FLAWS.values()])
_USUAL, _MOST = (0.01, 0.99), (0.1, 0.9)
# How far beyond the usual range a flaw begins: a factor, and for "too much" also grey levels.
_MARGIN, _LEVELS = 1.2, 1.5
_CURVATURE = np.outer([1, -2, 1], [1, -2, 1]) / 6  # Immerkær's (1996) noise filter


def measure(pixels: np.ndarray) -> np.ndarray:
    """Return the measures of a height x width x channels image in 0..255."""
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
        self._measured = np.array(list(measured))
        self._low, self._high = np.quantile(self._measured, _USUAL, axis=0)

    def readings(self, pixels: np.ndarray) -> list[Reading]:
        values = measure(pixels)
        each = zip(
            _FLAWS.items(), values, self._low, self._high, self._is_poor(values), strict=True
        )
        return [
            Reading(name, float(value), float(low), float(high), flaw if is_poor else None)
            for (name, (flaw, _)), value, low, high, is_poor in each
        ]

    def among(self, measured: np.ndarray) -> dict[str, Flaw]:
        """Return each flaw of many pictures, which have a row each. A row of NaN has none."""
        clear, own = self._is_poor(measured), self._is_poor(self._measured).sum(axis=0)
        low, high = np.quantile(self._measured, _MOST, axis=0)
        doubtful = clear | np.where(_IS_TOO_LITTLE, measured < low, measured > high)
        return {
            flaw: Flaw(clear[:, at], doubtful[:, at], int(own[at]), len(self._measured))
            for at, (flaw, _) in enumerate(_FLAWS.values())
        }

    def _is_poor(self, values: np.ndarray) -> np.ndarray:
        too_little, too_much = values < self._low / _MARGIN, values > self._high * _MARGIN + _LEVELS
        return np.where(_IS_TOO_LITTLE, too_little, too_much)

    def flaws(self, pixels: np.ndarray) -> list[str]:
        return [reading.flaw for reading in self.readings(pixels) if reading.flaw]
