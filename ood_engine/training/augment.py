"""Random shifts, zooms and mirror images of a whole batch, on its device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ood_engine.models.preprocessing import SMALL_IMAGE


def augment(pixels: Tensor, size: int, shift: float, flip: bool) -> Tensor:
    """N x C x size x size floats. `shift` is a share of the side; large images zoom in too."""
    count, device = len(pixels), pixels.device
    draws = torch.rand(4, count, 1, device=device)
    zoom = 1 - 4 * shift * draws[0] * (size > SMALL_IMAGE)
    offset = 2 * draws[1:3] - 1
    if size > SMALL_IMAGE:
        offset = offset * (1 - zoom)
    else:
        offset = (offset * (int(shift * size) + 0.499)).round() * 2 / size
    centres = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=device)
    across, down = zoom * centres + offset
    if flip:
        across = torch.where(draws[3] < 0.5, -across, across)
    grid = torch.stack(torch.broadcast_tensors(across[:, None, :], down[:, :, None]), dim=3)
    mode = "bicubic" if size > SMALL_IMAGE else "nearest"  # no blur where pixels are few
    return F.grid_sample(pixels.float(), grid, mode, "reflection", align_corners=False)
