"""Filters and patterns that several corruptions share. Distances are in pixels."""

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional as F

from ood_engine.corruptions.dose import Dose


def gaussian_filter(images: Tensor, sigma: float) -> Tensor:
    """Blur the images with a Gaussian kernel."""
    # torchvision takes over a second to import, which most corruptions need not wait for.
    from torchvision.transforms.v2.functional import gaussian_blur

    width = 2 * math.ceil(3 * sigma) + 1
    # Two thin kernels cost far less than one square one.
    return gaussian_blur(gaussian_blur(images, [width, 1], [sigma] * 2), [1, width], [sigma] * 2)


def sum_of_shifts(
    images: Tensor, offsets: Tensor, weights: Tensor, reach: float, length: float
) -> Tensor:
    """Return the weighted sum of shifted copies of each image, as one convolution.

    `offsets` is (1 or images) x copies x 2 and no longer than `reach`; both are scaled by
    `length`. Shifts of less than a pixel count too, which is all that a small image gets.
    """
    spread = max(length, 1)
    pad = math.ceil(reach * length + spread - 1)
    taps = torch.arange(-pad, pad + 1, device=images.device)
    shares = (1 - (offsets[..., None] * length - taps).abs() / spread).clamp_(min=0)
    across, down = (shares / shares.sum(dim=-1, keepdim=True)).unbind(dim=2)
    kernel = (down * weights[:, None]).mT @ across
    height, width = images.shape[-2:]
    shape = [next_fast_len(side + 2 * pad, real=True) for side in (height, width)]
    padded = F.pad(images, [pad] * 4, mode="replicate")
    spectrum = torch.fft.rfft2(padded, shape) * torch.fft.rfft2(kernel[:, None], shape)
    return torch.fft.irfft2(spectrum, shape)[..., 2 * pad :, 2 * pad :][..., :height, :width]


def unit_vectors(degrees: Tensor) -> Tensor:
    """Return the unit vector (x, y) of each angle, along a new last axis."""
    angle = degrees.deg2rad()
    return torch.stack([angle.cos(), angle.sin()], dim=-1)


def motion_filter(images: Tensor, dose: Dose, steps: int, sigma: float, towards: float) -> Tensor:
    """Blur in a random direction within 45 degrees of `towards`, fading as half a Gaussian."""
    distance = torch.arange(steps + 1.0, device=images.device)
    weights = (-0.5 * (distance / sigma) ** 2).softmax(dim=0)
    offsets = unit_vectors(towards - 45 + 90 * dose.draws.uniform(1)) * distance[:, None]
    return sum_of_shifts(images, offsets, weights, steps, dose.length)


def pixel_positions(images: Tensor) -> Tensor:
    """Return each pixel's (x, y) from the image's centre, as 1 x 2 x height x width."""
    axes = [torch.arange(side, device=images.device) - (side - 1) / 2 for side in images.shape[2:]]
    return torch.stack(torch.meshgrid(axes[::-1], indexing="xy"))[None]


def displace(images: Tensor, shifts: Tensor) -> Tensor:
    """Give each pixel the value found `shifts` away, shaped as `pixel_positions` returns."""
    height, width = images.shape[2:]
    grid = pixel_positions(images) + shifts
    grid[:, 0] *= 2 / width
    grid[:, 1] *= 2 / height
    grid = grid.permute(0, 2, 3, 1).contiguous().expand(len(images), -1, -1, -1)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def fractal_noise(images: Tensor, dose: Dose, fading: float) -> Tensor:
    """Return a cloudy pattern from 0 to 1 for each image.

    Details that are half as large are `fading` times fainter.
    """
    height, width = images.shape[2:]
    field, amplitude = dose.draws.uniform(1, 3, 3), 1.0
    while field.shape[-1] < max(height, width):
        side, amplitude = 2 * field.shape[-1] - 1, amplitude / fading
        field = F.interpolate(field, (side, side), mode="bilinear", align_corners=True)
        field.add_(dose.draws.uniform(1, side, side), alpha=amplitude)
    field -= field.amin(dim=(2, 3), keepdim=True)
    field /= field.amax(dim=(2, 3), keepdim=True)
    return F.interpolate(field, (height, width), mode="bilinear")
