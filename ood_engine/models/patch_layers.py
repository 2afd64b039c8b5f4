"""The layers of a network that describe small parts of an image, and how to read them.

A vision transformer is read three quarters of the way through its blocks, where tokens still
describe their own patch. A convolutional network is read at the two stages with strides 8 and
16, as in PatchCore (Roth et al., 2022).
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ood_engine.errors import UserError

Grid = tuple[int, int]  # rows and columns
_DEPTH = 0.75
_STRIDE, _SMALLEST_STRIDE, _FEWEST_CELLS = 16, 4, 12  # a small input gets a shorter stride
_MOST_EXTRA_TOKENS = 8  # class and register tokens, which come first


class NoPatches(UserError):
    """The network has no grid of local features."""


@dataclass(frozen=True)
class PatchLayers:
    """Where a network's patches are read. A detector stores this, so it never changes."""

    grids: dict[str, Grid]  # by the name of the layer; the first sets the grid of the patches
    norm: str | None = None  # a transformer's final LayerNorm, which is applied to them

    @property
    def grid(self) -> Grid:
        rows, columns = next(iter(self.grids.values()))
        return rows, columns


class WithPatches(nn.Module):
    """A network whose row for an image holds its features, and then its unit-length patches."""

    def __init__(self, backbone: nn.Module, layers: PatchLayers) -> None:
        super().__init__()
        self.backbone, self.layers = backbone, layers

    def forward(self, inputs: Tensor) -> Tensor:
        maps: dict[str, Tensor] = {}

        def keep(name: str, output: Tensor) -> None:
            cells = _channels_last(output, self.layers.grids[name])
            if self.layers.norm:
                cells = self.backbone.get_submodule(self.layers.norm)(cells)
            cells = cells.float()
            if cells.shape[1:3] != self.layers.grid:
                pooled = F.interpolate(cells.permute(0, 3, 1, 2), self.layers.grid, mode="area")
                cells = pooled.permute(0, 2, 3, 1)
            maps[name] = F.normalize(cells, dim=3)

        with _watching(self.backbone, self.layers.grids, keep):
            features = self.backbone(inputs).flatten(1).float()
        patches = torch.cat([maps[name] for name in self.layers.grids], dim=3) / len(maps) ** 0.5
        return torch.cat([features, patches.flatten(1)], dim=1)


@torch.no_grad()
def find_layers(network: nn.Module, example: Tensor) -> tuple[PatchLayers, int]:
    """Return the layers to read and the number of features, by watching one image pass."""
    height, width = example.shape[2:]
    by_grid: dict[Grid, list[str]] = {}  # each in the order in which the layers finish
    finished: list[Grid] = []

    def note(name: str, output: object) -> None:
        if grid := _grid_of(output, height, width):
            by_grid.setdefault(grid, []).append(name)
            finished.append(grid)

    with _watching(network, [name for name, _ in network.named_modules() if name], note):
        features = network(example[:1]).numel()
    if not by_grid:
        raise NoPatches("This network has no grid of local features, which small flaws need.")
    first, last = finished[0], finished[-1]
    if first == last and (blocks := _blocks(network, by_grid[first])):  # one grid throughout
        after = by_grid[first][by_grid[first].index(blocks[-1]) :]
        norms = (name for name in after if isinstance(network.get_submodule(name), nn.LayerNorm))
        block = blocks[math.floor(_DEPTH * len(blocks)) - 1]
        return PatchLayers({block: first}, next(norms, None)), features
    side = math.sqrt(height * width)
    wanted = max(side / _STRIDE, min(_FEWEST_CELLS, side / _SMALLEST_STRIDE))
    grid = min(by_grid, key=lambda g: abs(math.log(math.prod(g) / wanted**2)))
    finer = sorted((g for g in by_grid if math.prod(g) > math.prod(grid)), key=math.prod)
    return PatchLayers({_stage(by_grid[g]): g for g in [grid, *finer[:1]]}), features


def _blocks(network: nn.Module, names: list[str]) -> list[str]:
    """Return a transformer's blocks: the longest row of like modules that hold further layers."""
    rows: dict[tuple[str, type], list[str]] = {}
    for name in dict.fromkeys(names):
        module = network.get_submodule(name)
        if list(module.children()):
            rows.setdefault((name.rpartition(".")[0], type(module)), []).append(name)
    return max((row for row in rows.values() if len(row) > 1), key=len, default=[])


def _stage(names: list[str]) -> str:
    """Return the last whole stage among `names`, rather than a layer inside the next one."""
    return min(reversed(names), key=lambda name: name.count("."))


@contextmanager
def _watching(
    network: nn.Module, names: Iterable[str], on_output: Callable[[str, Tensor], None]
) -> Iterator[None]:
    def hook(name: str, module: nn.Module, inputs: object, output: Tensor) -> None:
        on_output(name, output)

    with ExitStack() as hooks:
        for name in names:
            hooks.enter_context(
                network.get_submodule(name).register_forward_hook(partial(hook, name))
            )
        yield


def _grid_of(output: object, height: int, width: int) -> Grid | None:
    """Return the grid of one image's feature map or tokens, or None for any other output."""
    if not isinstance(output, Tensor) or output.ndim not in (3, 4) or len(output) != 1:
        return None
    if output.ndim == 3:
        for stride in range(min(height, width) // 2, 1, -1):
            grid = (height // stride, width // stride)
            if 0 <= output.shape[1] - math.prod(grid) <= _MOST_EXTRA_TOKENS:
                return grid
        return None
    for rows, columns in (output.shape[2:], output.shape[1:3]):
        # Padding may add or take a cell or two, but the grid keeps the input's proportions.
        is_in_proportion = abs(rows * width - columns * height) <= 2 * abs(width - height)
        if is_in_proportion and 2 <= rows <= height and 2 <= columns <= width:
            return rows, columns
    return None


def _channels_last(output: Tensor, grid: Grid) -> Tensor:
    """Return batch x rows x columns x channels, from tokens or a feature map in either layout."""
    if output.ndim == 3:
        return output[:, -math.prod(grid) :].unflatten(1, grid)
    return output.permute(0, 2, 3, 1) if output.shape[2:] == tuple(grid) else output
