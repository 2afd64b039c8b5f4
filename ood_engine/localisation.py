"""How well heat maps point at the flaws that a user's masks mark."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ood_engine.common.progress import Progress, silent
from ood_engine.data import masks
from ood_engine.data.items import ImageSet, Item
from ood_engine.detector import Detector
from ood_engine.errors import UserError

_NEAR_PIXELS, _NEAR_SHARE = 16, 0.02  # of the longer side, where that is more
_LONGEST_SIDE = 1024  # larger masks are measured at a whole fraction of their size
_BINS, _HOTTEST = 4096, 16  # pixels are counted by heat, so that none need be kept


class Localisation(NamedTuple):
    masks: int
    peak_hit_rate: float  # the share of images whose hottest pixel is on or near the mask
    pixel_auroc: float  # of masked against other pixels, over all of these images


def localise(
    detector: Detector, images: ImageSet, items: Sequence[Item], progress: Progress = silent
) -> Localisation | None:
    """Measure the heat maps of those `items` of `images` that have a mask which marks something."""
    pairs = [(item, its) for item in items if (its := images.mask_of(item))]
    counts, hits = np.zeros((2, _BINS)), []
    for done, (item, mask_item) in enumerate(pairs):
        progress("Comparing with the masks", done, len(pairs))
        with contextlib.suppress(UserError):  # an unreadable mask counts as none
            if (mask := masks.read(mask_item)).any():
                near = max(_NEAR_PIXELS, _NEAR_SHARE * max(mask.shape))
                step = -(-max(mask.shape) // _LONGEST_SIDE)
                mask = ndimage.maximum_filter(mask, step)[::step, ::step]
                heat = detector.heat_at(item, (mask.shape[1], mask.shape[0]))
                hits.append(step * _peak_distance(heat, mask) <= near)
                bins = np.minimum(heat * (_BINS / _HOTTEST), _BINS - 1).astype(int)
                counts += [np.bincount(bins[where], minlength=_BINS) for where in (~mask, mask)]
    if not hits:
        return None
    good, flawed = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return Localisation(len(hits), float(np.mean(hits)), float(flawed @ (good.cumsum() - good / 2)))


def _peak_distance(heat: np.ndarray, mask: np.ndarray) -> float:
    peak = np.unravel_index(heat.argmax(), heat.shape)
    return float(np.linalg.norm(np.argwhere(mask) - peak, axis=1).min())
