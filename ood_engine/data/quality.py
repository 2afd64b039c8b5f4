"""Is it a poor picture? Exposure, sharpness and noise, measured against the reference's own.

Each measure looks at the best or the most typical part of a picture, so that it depends as
little as possible on what the picture shows.
"""

from collections.abc import Callable, Iterable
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
# Nobody sees a black that is a few levels lighter.
_MARGIN, _LEVELS = 1.2, np.array([0, 6, 0, 1.5])
_CURVATURE = np.outer([1, -2, 1], [1, -2, 1]) / 6  # Immerkær's (1996) noise filter
_SPOIL: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "Highlights": lambda pixels, level: pixels * (1 - level),
    "Shadows": lambda pixels, level: pixels + level * (255 - pixels),
    "Sharpness": lambda pixels, level: ndimage.gaussian_filter(pixels, 8 * level**2, axes=(0, 1)),
    "Noise": lambda pixels, level: np.random.default_rng(0).normal(pixels, 80 * level**2),
}
_SPOIL_LEVELS = (0.25, 0.4, 0.55, 0.65, 0.75, 0.85, 0.95)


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


def spoil_like(pixels: np.ndarray, poor: Iterable[Reading]) -> np.ndarray:
    """Return `pixels` with each flaw of another picture, about as strongly as that has it."""
    spoilt = pixels.astype(np.float32)
    for reading in (reading for reading in poor if reading.flaw):
        at = list(_FLAWS).index(reading.measure)
        tried = [_SPOIL[reading.measure](spoilt, level).clip(0, 255) for level in _SPOIL_LEVELS]
        spoilt = tried[np.argmin([abs(measure(each)[at] - reading.value) for each in tried])]
    return spoilt.round().astype(np.uint8)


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
