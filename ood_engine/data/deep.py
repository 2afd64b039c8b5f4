"""Brings samples of more than 8 bits, which Pillow would clip, into the range 0..255."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ood_engine.errors import UserError

# The sample value that is shown as white when 0 is black, or else the pair (black, white).
Levels = float | Sequence[float]

_SENSOR_WHITES = [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]
_STRIP_PIXELS = 1 << 20  # converted at once, so that no float copy of a whole image is made
_SAMPLED_PIXELS = 1 << 18
_TAIL = 0.1  # the percentage of pixels at either end that may be dead or hot
_MARGIN = 0.05  # of a learnt range, left free at either end
_LEAST_USED = 0.2  # of the range from 0 to white; with less, the picture would be flat


class _Extent(NamedTuple):
    low: float  # of the picture, without fill values and stray pixels
    high: float
    peak: float  # the largest value, or the white level where the image reveals it


def to_8_bit(samples: np.ndarray, levels: Levels | None) -> np.ndarray:
    """Return grey or RGB pixels for height x width x channels samples, with alpha shown on white.

    Without `levels`, they are guessed from this image alone.
    """
    colour, alpha = _split(samples)
    black, white = _range_for(colour, levels)
    opaque = _guess_white(alpha) if alpha.size else 0
    pixels = np.empty(colour.shape, np.uint8)
    rows = max(1, _STRIP_PIXELS // colour.shape[1])
    for top in range(0, len(colour), rows):
        strip = slice(top, top + rows)
        # In double precision, since a narrow range may lie far from 0.
        scaled = (colour[strip].astype(float).clip(black, white) - black) * (255 / (white - black))
        scaled[~np.isfinite(colour[strip])] = 0
        if opaque:
            scaled = 255 + (scaled - 255) * np.nan_to_num(alpha[strip] / opaque).clip(0, 1)
        pixels[strip] = scaled.round()
    return pixels


def learn_levels(images: Iterable[np.ndarray]) -> Levels | None:
    """Return the levels of a camera or scanner, from several of its images. None if there are none.

    The usual range, from 0 to the sensor's white, is kept if the pictures make use of it.
    """
    extents = [_extent(_split(samples)[0]) for samples in images]
    if not extents:
        return None
    lows, highs, peaks = zip(*extents, strict=True)
    low, high = min(lows), max(highs)
    white = 1.0 if max(peaks) == 1 else _level_above(max(peaks))
    is_usual = not _reaches_below_zero(low, high) and high - low >= _LEAST_USED * white
    return white if is_usual or low == high else _with_margin(low, high)


def describe(levels: Levels) -> str:
    black, white = levels if isinstance(levels, Sequence) else (0, levels)
    return f"{black:.6g} (black) to {white:.6g} (white)"


def refuse_normalised(samples: np.ndarray) -> None:
    """Refuse an array that is ready for a network, and would be normalised twice."""
    if samples.dtype.kind == "f" and -4 < samples.min() < -0.5 and samples.max() < 4:
        raise UserError("its values look normalised; give pixels in 0..1 or 0..255")


def _range_for(colour: np.ndarray, levels: Levels | None) -> tuple[float, float]:
    if isinstance(levels, Sequence):
        return levels[0], levels[1]
    if levels is None and colour.dtype.kind in "if":
        low, high, _ = _extent(colour)
        if low < high and _reaches_below_zero(low, high):
            return _with_margin(low, high)
    # A level learnt from integers says nothing of floats in 0..1, nor the other way round.
    own = _guess_white(colour)
    if levels is None or (own == 1) != (levels == 1) or _widened_from_8_bit(colour):
        return 0, own
    return 0, levels


def _extent(colour: np.ndarray) -> _Extent:
    own = _guess_white(colour)
    if _widened_from_8_bit(colour):
        return _Extent(0, own, own)
    values = _sampled(colour).astype(float)
    values = values[np.isfinite(values)]
    # Borders, and pixels without data, are filled with one value below all others.
    inside = values[values > values.min(initial=np.inf)]
    inside = inside if inside.size and np.ptp(inside) else values
    low, high = np.percentile(inside, [_TAIL, 100 - _TAIL]) if inside.size else (0, 0)
    return _Extent(float(low), float(high), own if own == 1 else max(_peak(colour), 2.0))


def _reaches_below_zero(low: float, high: float) -> bool:
    return low < -_MARGIN * (high - low)  # noise around black does not count


def _with_margin(low: float, high: float) -> tuple[float, float]:
    margin = _MARGIN * (high - low)
    return low - margin, high + margin


def _widened_from_8_bit(samples: np.ndarray) -> bool:
    if samples.dtype.kind != "u" or samples.dtype.itemsize != 2:
        return False
    values = _sampled(samples)
    # A flat frame of 1,024 or 2,048 is no evidence of a shift by eight bits.
    is_shifted = not (values & 255).any() and len(np.unique(values)) > 4
    return bool(values.any()) and (is_shifted or not (values % 257).any())


def _guess_white(samples: np.ndarray) -> float:
    """Return the white level that a lone image most likely has."""
    peak = _peak(samples)
    # Processed floats overshoot 1 a little.
    if samples.dtype.kind in "fb" and peak <= 2:
        return 1.0
    if samples.dtype.itemsize != 2 or samples.dtype.kind == "f":
        return _level_above(peak)
    return 65535.0 if peak > 4095 or _widened_from_8_bit(samples) else 4095.0


def _level_above(peak: float) -> float:
    return next((level for level in _SENSOR_WHITES if peak <= level), peak)


def _peak(samples: np.ndarray) -> float:
    if samples.dtype.kind == "f":
        return float(samples.max(where=np.isfinite(samples), initial=0))
    return float(samples.max())


def _sampled(samples: np.ndarray) -> np.ndarray:
    step = max(1, int((samples.shape[0] * samples.shape[1] / _SAMPLED_PIXELS) ** 0.5))
    return samples[::step, ::step]


def _split(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    colours = 1 if samples.shape[2] < 3 else 3
    return samples[..., :colours], samples[..., colours:]
