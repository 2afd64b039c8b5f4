"""Outliers made from the reference, for users who have none. They use PyTorch's generator."""

import torch
import torch.nn.functional as F
from torch import Tensor


def generate_images(pixels: Tensor, count: int) -> Tensor:
    """`count` uint8 images like the N x C x H x W `pixels`, but of nothing in particular."""
    sources = pixels[torch.randint(len(pixels), (count,))].cpu()
    kinds = (_jigsaw, _smeared, _clouds, _cut_out, _stripes, _strokes)
    made = [kinds[number % len(kinds)](image.float()) for number, image in enumerate(sources)]
    return torch.stack(made).clamp(0, 255).round().to(torch.uint8)


def generate_features(features: Tensor, count: int) -> Tensor:
    """Rows whose columns come from different images, so each value is usual but no row is."""
    rows = torch.randint(len(features), (count, features.shape[1]))
    return features.gather(0, rows.to(features.device))


def _field(shape: torch.Size, channels: int = 1, finest: int = 12) -> Tensor:
    """Smooth noise with values in 0..1."""
    coarse = torch.rand(1, channels, *torch.randint(3, finest + 1, (2,)).tolist())
    return F.interpolate(coarse, shape[1:], mode="bicubic")[0].clamp(0, 1)


def _jigsaw(image: Tensor) -> Tensor:
    channels, height, width = image.shape
    side = max(2, min(height, width) // int(torch.randint(4, 9, ())))
    tiles = F.unfold(image, side, stride=side)
    tiles = tiles.view(channels, side, side, -1)[..., torch.randperm(tiles.shape[1])]
    turned = torch.where(torch.rand(tiles.shape[3]) < 0.5, tiles, tiles.transpose(1, 2).flip(1))
    return F.fold(turned.flatten(0, 2), image.shape[1:], side, stride=side)


def _smeared(image: Tensor) -> Tensor:
    grid = 2 * _field(image.shape, 2, finest=6).permute(1, 2, 0) - 1
    return F.grid_sample(image[None], grid[None], align_corners=False)[0]


def _clouds(image: Tensor) -> Tensor:
    grain = torch.randn_like(image) * 60 * torch.rand(()) ** 2
    return 255 * _field(image.shape, len(image)) + grain


def _cut_out(image: Tensor) -> Tensor:
    """A shapeless patch on the colour of the image's corner."""
    return torch.where(_field(image.shape, finest=6) > 0.55, _smeared(image), image[:, :1, :1])


def _stripes(image: Tensor) -> Tensor:
    down, across = (torch.linspace(0, 1, length) for length in image.shape[1:])
    phase = 25 * (torch.randn(()) * down[:, None] + torch.randn(()) * across)
    return _two_colours(image, (phase + 6 * _field(image.shape)).sin() / 2 + 0.5)


def _strokes(image: Tensor) -> Tensor:
    """Contour lines of a smooth field."""
    nearness = (_field(image.shape, finest=5) - 0.5).abs() / (0.04 + 0.1 * torch.rand(()))
    return _two_colours(image, (2 - 2 * nearness).clamp(0, 1))


def _two_colours(image: Tensor, share: Tensor) -> Tensor:
    return torch.lerp(image[:, :1, :1], 255 * torch.rand(len(image), 1, 1), share)
