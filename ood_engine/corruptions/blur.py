"""Blur from lens and movement."""

import torch
from torch import Tensor

from ood_engine.corruptions import filters
from ood_engine.corruptions.dose import Dose


def defocus(images: Tensor, dose: Dose) -> Tensor:
    """Each point spreads over a disc."""
    radius = dose.pick(3, 4, 6, 8, 10)
    steps = torch.arange(-radius, radius + 1.0)
    square = torch.cartesian_prod(steps, steps)
    disc = square[square.square().sum(dim=1) <= radius**2].to(images.device)
    weights = torch.full_like(disc[:, 0], 1 / len(disc))
    return filters.smear(images, disc[None], weights, radius, dose.length)


def glass(images: Tensor, dose: Dose) -> Tensor:
    """Frosted glass: each pixel is taken from a random place nearby."""
    sigma, scatter = dose.pick((0.7, 1.55), (0.9, 1.8), (1, 3.6), (1.1, 4), (1.5, 4.9))
    shifts = dose.draws.normal(2, *images.shape[2:]).mul_(scatter * dose.length)
    scattered = filters.displace(filters.soften(images, sigma * dose.length), shifts)
    return filters.soften(scattered, sigma * dose.length)


def motion(images: Tensor, dose: Dose) -> Tensor:
    steps, sigma = dose.pick((20, 3), (30, 5), (30, 8), (30, 12), (40, 15))
    return filters.streak(images, dose, steps, sigma, towards=180)


def zoom(images: Tensor, dose: Dose) -> Tensor:
    """The mean of 16 ever closer views. Each pass doubles the number of views."""
    closest = dose.pick(1.1, 1.14, 1.18, 1.22, 1.27)
    places = filters.from_centre(images)
    for steps in (1, 2, 4, 8):
        closer = filters.displace(images, places * (closest ** (-steps / 15) - 1))
        images = closer.lerp_(images, 0.5)
    return images
