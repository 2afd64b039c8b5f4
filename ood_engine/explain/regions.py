"""Which regions of an image have no match in the reference images that resemble it most.

After SPADE (Cohen and Hoshen, 2020): each cell of the network's grid of local features is
compared with every cell of a few reference images. It needs no gradients, so it is the same for
convolutional networks and vision transformers, and whichever method gives the verdict.
"""

import copy
import math
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ood_engine.errors import UserError
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.preprocessing import as_batch

MATCHES = 4  # reference images to compare with
_FINE_ENOUGH = 12  # cells along a side
_DEPTHS = (0.55, 0.78, 1.0)  # how far through the blocks that keep that grid
_ROUNDING = 1e-3
_MOST_EXTRA_TOKENS = 8  # class and register tokens, which come first


class LocalFeatures:
    """A network's features on the last grid that is still fine enough to point with."""

    def __init__(self, encoder: ImageEncoder) -> None:
        self._preprocessing, self._device = encoder.preprocessing, encoder.device
        self._network = copy.deepcopy(encoder.network)  # hooks must not touch the one that scores
        self._lock = threading.Lock()
        self._layers = self._choose_layers()

    def __call__(self, pixels: np.ndarray) -> list[Tensor]:
        """For a few layers, side x side x channels of unit vectors."""
        return [F.normalize(grid, dim=2) for grid in self._grids(pixels, self._layers).values()]

    def _choose_layers(self) -> list[str]:
        channels, size, width = self._preprocessing.input_shape
        blank = np.zeros((size, width, channels), np.uint8)
        grids = self._grids(blank, [name for name, _ in self._network.named_modules()])
        sides = {name: len(grid) for name, grid in grids.items() if 2 <= len(grid) <= size}
        if not sides:
            raise UserError("This network has no grid of local features to draw a heat map from.")
        wanted = min(_FINE_ENOUGH * size // self._preprocessing.size, size // 4)
        side = min((side for side in sides.values() if side >= wanted), default=max(sides.values()))
        nesting = {name: name.count(".") for name in sides if sides[name] == side}
        # Whole stages and blocks, in the order in which they ran, rather than their insides.
        blocks = [name for name in nesting if nesting[name] <= min(nesting.values()) + 1]
        return sorted({blocks[round(depth * (len(blocks) - 1))] for depth in _DEPTHS})

    @torch.no_grad()
    def _grids(self, pixels: np.ndarray, layers: Sequence[str]) -> dict[str, Tensor]:
        grids: dict[str, Tensor] = {}

        def keep(name: str, module: nn.Module, inputs: object, output: object) -> None:
            if (grid := _as_grid(output, *pixels.shape[:2])) is not None:
                grids[name] = grid.clone()

        with self._lock, ExitStack() as hooks:
            for name in layers:
                layer = self._network.get_submodule(name)
                hooks.enter_context(layer.register_forward_hook(partial(keep, name)))
            batch = as_batch([pixels.copy()], self._device)
            self._network(self._preprocessing.normalise(batch).contiguous())
        return grids


def heat(
    image: list[Tensor], matches: Sequence[list[Tensor]], shape: tuple[int, ...]
) -> np.ndarray:
    """From the `LocalFeatures` of an image and of its nearest reference images: `shape`,
    0 for the better matched half of the image and 1 where it is matched worst."""
    layers = zip(image, *matches, strict=True)
    best = [(own @ torch.cat(others).flatten(0, 1).T).amax(dim=2) for own, *others in layers]
    mismatch = 1 - torch.stack(best).mean(dim=0)[None, None]
    if len(image[0]) >= _FINE_ENOUGH:  # one odd cell does not make a region
        mismatch = F.avg_pool2d(mismatch, 3, stride=1, padding=1, count_include_pad=False)
    excess = F.interpolate(mismatch - mismatch.median(), shape, mode="bicubic")[0, 0]
    return (excess / excess.max().clamp_min(_ROUNDING)).clamp_min(0).cpu().numpy()


def _as_grid(output: object, height: int, width: int) -> Tensor | None:
    """Return rows x columns x channels from one image's feature map or tokens, if it is one."""
    if not isinstance(output, Tensor) or output.ndim not in (3, 4) or len(output) != 1:
        return None
    cells = output[0]
    for stride in range(min(height, width), 0, -1):
        for whole in (math.floor, math.ceil):
            grid = (whole(height / stride), whole(width / stride))
            if cells.ndim == 2 and 0 <= len(cells) - math.prod(grid) <= _MOST_EXTRA_TOKENS:
                return cells[-math.prod(grid) :].unflatten(0, grid)
            if cells.ndim == 3 and grid in (cells.shape[1:], cells.shape[:2]):
                return cells.permute(1, 2, 0) if grid == cells.shape[1:] else cells
    return None
