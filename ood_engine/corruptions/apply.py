"""Applies any corruption by its name."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import xxhash
from torch import Tensor

from ood_engine.corruptions import blur, digital, noise, weather
from ood_engine.corruptions.catalogue import SIGMA, Condition
from ood_engine.corruptions.dose import Dose
from ood_engine.corruptions.draws import Draws, Seeds

VERSION = 1  # part of the feature cache's key: raise it when a corruption's output changes

# Each takes float values in 0..255, which it leaves unchanged, and may overshoot that range.
_FUNCTIONS: dict[str, Callable[[Tensor, Dose], Tensor]] = {
    "gaussian_noise": noise.gaussian,
    "shot_noise": noise.shot,
    "impulse_noise": noise.impulse,
    "defocus_blur": blur.defocus,
    "glass_blur": blur.glass,
    "motion_blur": blur.motion,
    "zoom_blur": blur.zoom,
    "snow": weather.snow,
    "frost": weather.frost,
    "fog": weather.fog,
    "brightness": weather.brightness,
    "contrast": digital.contrast,
    "elastic_transform": digital.elastic,
    "pixelate": digital.pixelate,
    "jpeg_compression": digital.jpeg,
}


def corrupt(pixels: Tensor, corruption: str, severity: float, seeds: Seeds = 0) -> Tensor:
    """Return a damaged copy of a batch of images, on the same device.

    Args:
        pixels: A uint8 tensor of batch x (1 or 3) x height x width.
        corruption: Its name, such as "fog".
        severity: From 0, which changes nothing, to 5.
        seeds: One for the batch, or one for each image.

    Returns:
        A uint8 tensor of the same shape.

    Example:
        >>> foggy = corrupt(pixels, "fog", 3)
    """
    Condition(corruption, severity).checked()
    if not severity:
        return pixels
    if corruption == SIGMA:
        return noise.gaussian_noise(pixels, severity, seeds)
    dose = Dose(int(severity), min(pixels.shape[2:]), Draws(seeds, len(pixels), pixels.device))
    damaged = _FUNCTIONS[corruption](pixels.contiguous().float(), dose)
    return damaged.clamp_(0, 255).round_().to(torch.uint8)


def seeds_of(digests: Sequence[str], corruption: str, seed: int = 0) -> np.ndarray:
    """Return a seed for each image, derived from its content.

    The severity is left out, so that an image gets the same pattern of fog or snow at each one.
    """
    names = (f"{digest} {corruption} {seed}".encode() for digest in digests)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, names), np.uint64)
