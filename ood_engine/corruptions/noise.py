"""Sensor noise."""

import torch
from torch import Tensor

from ood_engine.corruptions.draws import Draws, Seeds


def gaussian_noise(pixels: Tensor, sigma: float | Tensor, seeds: Seeds = 0) -> Tensor:
    """Add noise to a batch x channels x height x width tensor, and clip it to 0..255.

    `sigma` is on the same scale: one value, or one for each image. The type of `pixels` is
    kept, so uint8 is rounded.
    """
    noise = Draws(seeds, len(pixels), pixels.device).normal(*pixels.shape[1:])
    spread = torch.as_tensor(sigma, dtype=torch.float32, device=pixels.device).view(-1, 1, 1, 1)
    noisy = noise.mul_(spread).add_(pixels).clamp_(0, 255)
    return (noisy if pixels.is_floating_point() else noisy.round_()).to(pixels.dtype)
