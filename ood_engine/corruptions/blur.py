"""Blur that comes from the lens or from movement."""

import torch
from torch import Tensor

from ood_engine.corruptions import filters
from ood_engine.corruptions.dose import Dose


def defocus(images: Tensor, dose: Dose) -> Tensor:
    """Spread each point over a disc, as a lens that is out of focus does."""
    radius = dose.pick(3, 4, 6, 8, 10)
    steps = torch.arange(-radius, radius + 1.0)
    square = torch.cartesian_prod(steps, steps)
    disc = square[square.square().sum(dim=1) <= radius**2].to(images.device)
    weights = torch.full_like(disc[:, 0], 1 / len(disc))
    return filters.sum_of_shifts(images, disc[None], weights, radius, dose.length)


def glass(images: Tensor, dose: Dose) -> Tensor:
    """Imitate frosted glass by taking each pixel from a random place nearby."""
    sigma, scatter = dose.pick((0.7, 1.55), (0.9, 1.8), (1, 3.6), (1.1, 4), (1.5, 4.9))
    shifts = dose.draws.normal(2, *images.shape[2:]).mul_(scatter * dose.length)
    scattered = filters.displace(filters.gaussian_filter(images, sigma * dose.length), shifts)
    return filters.gaussian_filter(scattered, sigma * dose.length)


def motion(images: Tensor, dose: Dose) -> Tensor:
    """Blur along a random direction, as a camera that moves does."""
    steps, sigma = dose.pick((20, 3), (30, 5), (30, 8), (30, 12), (40, 15))
    return filters.motion_filter(images, dose, steps, sigma, towards=180)


def zoom(images: Tensor, dose: Dose) -> Tensor:
    """Average 16 ever closer views. Each of four passes doubles the number of views."""
    closest = dose.pick(1.1, 1.14, 1.18, 1.22, 1.27)
    places = filters.pixel_positions(images)
    for steps in (1, 2, 4, 8):
        closer = filters.displace(images, places * (closest ** (-steps / 15) - 1))
        images = closer.lerp_(images, 0.5)
    return images
