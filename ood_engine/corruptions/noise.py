"""Sensor noise."""

import functools

import torch
from torch import Tensor

from ood_engine.corruptions.dose import Dose
from ood_engine.corruptions.draws import Draws, Seeds

_QUANTILES = 1024


def gaussian_noise(pixels: Tensor, sigma: float | Tensor, seeds: Seeds = 0) -> Tensor:
    """Add noise to a batch x channels x height x width tensor, and clip it to 0..255.

    `sigma` is on the same scale: one value, or one for each image. The type of `pixels` is
    kept, so uint8 is rounded.
    """
    noisy = _with_noise(pixels, sigma, Draws(seeds, len(pixels), pixels.device)).clamp_(0, 255)
    return (noisy if pixels.is_floating_point() else noisy.round_()).to(pixels.dtype)


def gaussian(images: Tensor, dose: Dose) -> Tensor:
    sigma = 255 * dose.pick(0.08, 0.12, 0.18, 0.26, 0.38) * dose.strength
    return _with_noise(images, sigma, dose.draws)


def shot(images: Tensor, dose: Dose) -> Tensor:
    """Replace each value by a Poisson count of photons."""
    at_white = dose.pick(60, 25, 12, 5, 3) / dose.strength**2
    chance = dose.draws.uniform(*images.shape[1:]).mul_(_QUANTILES).long()
    place = chance.add_(images.long(), alpha=_QUANTILES)
    return _poisson_quantiles(at_white, images.device).flatten()[place]


def impulse(images: Tensor, dose: Dose) -> Tensor:
    """Set random values to black or white: salt-and-pepper noise."""
    share = dose.pick(0.03, 0.06, 0.09, 0.17, 0.27) * dose.strength
    chance = dose.draws.uniform(*images.shape[1:])
    return images.masked_fill(chance < share / 2, 0).masked_fill_(chance > 1 - share / 2, 255)


def _with_noise(images: Tensor, sigma: float | Tensor, draws: Draws) -> Tensor:
    spread = torch.as_tensor(sigma, dtype=torch.float32, device=images.device).view(-1, 1, 1, 1)
    return draws.normal(*images.shape[1:]).mul_(spread).add_(images)


@functools.lru_cache(maxsize=16)
def _poisson_quantiles(at_white: float, device: torch.device) -> Tensor:
    """Tabulate Poisson quantiles for each of 256 grey levels.

    Sampling looks them up, because `torch.poisson` cannot be seeded image by image.
    """
    means = torch.linspace(0, at_white, 256, dtype=torch.float64)[:, None]
    at_most = torch.special.gammaincc(torch.arange(1, 2 * at_white + 20), means)
    chances = (torch.arange(_QUANTILES, dtype=torch.float64) + 0.5) / _QUANTILES
    return (torch.searchsorted(at_most, chances.repeat(256, 1)) * (255 / at_white)).to(device)
