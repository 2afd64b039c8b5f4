"""Weather and daylight."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ood_engine.corruptions import filters
from ood_engine.corruptions.dose import FULL_SIZE, Dose

_ICE = (0.88, 1.0, 1.07)  # its tint
_ARM = 18  # of an ice crystal, in pixels at full size


def snow(images: Tensor, dose: Dose) -> Tensor:
    """Whiten the scene and add falling flakes."""
    from torchvision.transforms.v2.functional import rgb_to_grayscale

    # The flakes are the peaks of a noise field that exceed `cut`.
    mean, cut = dose.pick((0.1, 0.5), (0.2, 0.5), (0.55, 0.9), (0.55, 0.85), (0.55, 0.85))
    flake = max(dose.pick(3, 2, 4, 4.5, 2.5) * dose.length, 1)
    height, width = images.shape[2:]
    field = dose.draws.normal(1, round(height / flake), round(width / flake)).mul_(0.3).add_(mean)
    field = F.interpolate(field, (height, width), mode="bilinear", align_corners=True)
    steps, sigma = dose.pick((20, 4), (24, 4), (24, 8), (24, 8), (24, 12))
    flakes = filters.motion_filter(F.threshold(field, cut, 0).clamp_(max=1), dose, steps, sigma, 90)
    whitened = torch.maximum(images, rgb_to_grayscale(images) * 1.5 + 127.5)
    scene = images.lerp(whitened, dose.pick(0.2, 0.29, 0.31, 0.35, 0.45) * dose.strength)
    return scene.add_(flakes + flakes.flip(2, 3), alpha=255 * dose.strength)


def frost(images: Tensor, dose: Dose) -> Tensor:
    """Dim the scene and cover it with patchy frost and ice crystals."""
    dimming, ice = dose.pick((0, 0.4), (0.2, 0.6), (0.3, 0.7), (0.35, 0.79), (0.4, 0.88))
    patches = filters.fractal_noise(images, dose, fading=1.5)
    crystals = _crystals(patches, dose) + _crystals(patches, dose)
    pane = (0.3 + 0.4 * patches + 0.3 * crystals.tanh()) * (
        0.65 + 0.7 * dose.draws.uniform(1, 1, 1)
    )
    if images.shape[1] == 3:
        pane = pane * images.new_tensor(_ICE).view(3, 1, 1)
    return (images * (1 - dimming * dose.strength)).add_(pane, alpha=255 * ice * dose.strength)


def fog(images: Tensor, dose: Dose) -> Tensor:
    """Add a cloudy haze, and rescale so that the image gets no brighter than it was."""
    thickness, fading = dose.pick((1.5, 4), (2, 4), (2.5, 2.9), (3, 2.25), (3.6, 1.96))
    thickness *= 255 * dose.strength
    brightest = images.amax(dim=(1, 2, 3), keepdim=True)
    foggy = images.add(filters.fractal_noise(images, dose, fading), alpha=thickness)
    return foggy.mul_(brightest / (brightest + thickness))


def brightness(images: Tensor, dose: Dose) -> Tensor:
    """Add to the V of HSV, which keeps hue and saturation."""
    lift = 255 * dose.pick(0.1, 0.2, 0.3, 0.4, 0.5) * dose.strength
    images = images + 1e-3  # so that black turns grey
    value = images.amax(dim=1, keepdim=True)
    return images.mul_((value + lift).clamp_(max=255) / value)


def _crystals(patches: Tensor, dose: Dose) -> Tensor:
    """Draw six-armed stars with side branches, more of them where the frost is thick."""
    along = torch.arange(1.0, _ARM + 1, device=patches.device)
    arms = 60 * (dose.draws.uniform(1) + torch.arange(6, device=patches.device))
    points = [filters.unit_vectors(arms)[:, :, None] * along[:, None]]
    for fork in (5, 9, 13):
        for turn in (-60, 60):
            branch = (
                filters.unit_vectors(arms + turn)[:, :, None] * along[: (_ARM - fork) // 2, None]
            )
            points.append(points[0][:, :, fork, None] + branch)
    offsets = torch.cat(points, dim=2).flatten(1, 2)
    density = 120 / (FULL_SIZE * dose.length) ** 2
    starts = (dose.draws.uniform(*patches.shape[1:]) < density * patches).float()
    weights = torch.full_like(offsets[0, :, 0], 0.6 * dose.length**2)
    return filters.sum_of_shifts(starts, offsets, weights, _ARM + 1, dose.length)
