"""Random changes to a whole batch, on its device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ood_engine.models.preprocessing import SMALL_IMAGE


def augment(pixels: Tensor, shift: float, flip: bool) -> Tensor:
    """Return N x C x H x W floats. `shift` is a share of a side; large images zoom in too."""
    count, device, sides = len(pixels), pixels.device, (pixels.shape[3], pixels.shape[2])
    is_large = max(sides) > SMALL_IMAGE
    draws = torch.rand(4, count, 1, device=device)
    zoom = 1 - 4 * shift * draws[0] * is_large

    def positions(side: int, draw: Tensor) -> Tensor:
        offset = 2 * draw - 1
        if is_large:
            offset = offset * (1 - zoom)
        else:
            offset = (offset * (int(shift * side) + 0.499)).round() * 2 / side
        return zoom * torch.linspace(1 / side - 1, 1 - 1 / side, side, device=device) + offset

    across, down = map(positions, sides, draws[1:3])
    if flip:
        across = torch.where(draws[3] < 0.5, -across, across)
    grid = torch.stack(torch.broadcast_tensors(across[:, None, :], down[:, :, None]), dim=3)
    mode = "bicubic" if is_large else "nearest"  # no blur where pixels are few
    return F.grid_sample(pixels.float(), grid, mode, "reflection", align_corners=False)


def drop_patches(tokens: Tensor, prefix: int) -> Tensor:
    """Keep the `prefix` tokens of each image and a random half of its patches.

    A transformer's tokens already know their places, so this is PatchDropout (Liu et al., 2023).
    It stands in for `augment` past the frozen blocks, and makes a step about twice as fast.
    """
    count, length, width = tokens.shape
    order = torch.rand(count, length, device=tokens.device)
    order[:, :prefix] = torch.arange(-prefix, 0, device=tokens.device)
    kept = order.argsort(dim=1)[:, : prefix + max(1, (length - prefix) // 2)]
    return tokens.gather(1, kept[:, :, None].expand(-1, -1, width))
