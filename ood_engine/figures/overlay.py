"""Pictures under a heat map."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from ood_engine.data import content
from ood_engine.data.items import Item
from ood_engine.figures import style

if TYPE_CHECKING:
    from ood_engine.detector import Detector

_WARM, _HOT = np.array((255, 200, 40)), np.array(ImageColor.getrgb(style.FLAGGED))
_TINT_FROM, _TINT_TO = 0.8, 1.4  # of a detector's heat, in which 1 is the outline's level
_LINES_PER_SIDE = 250


def under_heat(pixels: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Tint the image from yellow to red as `strength` goes from 0 to 1.

    The image is made grey first, so that its own colours cannot be mistaken for the tint.
    """
    grey = 0.85 * pixels.mean(axis=2, keepdims=True, dtype=np.float32)
    return _tinted(grey, strength, 0.75)


def with_flaws(
    picture: Image.Image, detector: "Detector", item: Item, cached: bool = True
) -> Image.Image:
    """Return `picture`, which shows `item` at any size, with the flaws that `detector` finds."""
    heat = detector.heat_at(item, picture.size, cached)
    return Image.fromarray(outlined(np.asarray(picture), heat))


def outlined(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Outline where a detector's `heat` exceeds 1, with a tint that leaves the flaw visible."""
    drawn = _tinted(pixels, (heat - _TINT_FROM) / (_TINT_TO - _TINT_FROM), 0.4)
    width = 1 + max(heat.shape) // _LINES_PER_SIDE
    inside = heat > 1
    if min(heat.shape) > 8 * width:  # a region that reaches the edge is outlined there too
        frame = np.ones_like(inside)
        frame[2 * width : -2 * width, 2 * width : -2 * width] = False
        inside, reached = inside & ~frame, inside & frame
    else:
        reached = np.zeros_like(inside)
    for reach, colour in ((2 * width, 255), (width, _HOT)):  # white shows on any ground
        drawn[(ndimage.maximum_filter(inside, 2 * reach + 1) & ~inside) | reached] = colour
    return drawn


def _tinted(pixels: np.ndarray, strength: np.ndarray, most_opacity: float) -> np.ndarray:
    """Look colours up by strength, which keeps a large picture's copies few."""
    steps = np.linspace(0, 1, 256)[:, None]
    table = np.c_[_WARM + steps * (_HOT - _WARM), 255 * most_opacity * np.sqrt(steps)]
    tint = Image.fromarray(table.astype(np.uint8)[(255 * strength.clip(0, 1)).astype(np.uint8)])
    picture = _as_image(pixels.astype(np.uint8, copy=False)).convert("RGB")
    picture.paste(tint, mask=tint)
    return np.array(picture)


def data_url(pixels: np.ndarray) -> str:
    """Return an address that holds `pixels`, in 0..255, without the losses of a JPEG."""
    return content.data_url(_as_image(pixels.round().astype(np.uint8)), "PNG")


def _as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
