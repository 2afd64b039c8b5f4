"""Overlap loss (Jiang, Han and Huang, KDD 2023).

The scores of the unlabelled rows and of the anomalies each get a kernel density. The loss is the
area on the wrong side of the point where the two cross. The grid cuts off the kernels' tails, so
the value is no true overlap: scores that collapse to a point give nearly 0 in either order.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_POINTS, _MARGIN, _FLOOR = 1000, 0.2, 1e-4


class Densities(NamedTuple):
    grid: Tensor
    unlabelled: Tensor
    anomalies: Tensor
    kernels: Tensor  # a row for each score, the unlabelled first

    @property
    def crossings(self) -> Tensor:
        """Positions on the grid after which the other density is the higher."""
        return (self.anomalies - self.unlabelled).sign().diff().nonzero()[:, 0]

    def weights(self, crossings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the trapezoid rule for each density's wrong side, averaged over `crossings`."""
        positions = torch.arange(_POINTS, device=self.grid.device)
        if len(crossings):
            sides = positions > crossings[:, None], positions < crossings[:, None]
            share = 1.0
        else:
            sides = (positions[None] >= 0,) * 2
            share = 0.5
        widths = self.grid.diff()
        areas = ((side[:, 1:] & side[:, :-1]) * widths for side in sides)
        halves = (share * area.mean(dim=0) / 2 for area in areas)
        above, below = (torch.cat([h[:1], h[1:] + h[:-1], h[-1:]]) for h in halves)
        return above, below

    def area(self, weights: tuple[Tensor, Tensor]) -> Tensor:
        return weights[0] @ self.unlabelled + weights[1] @ self.anomalies


@torch.no_grad()
def densities(unlabelled: Tensor, anomalies: Tensor, bandwidth: float = 1.0) -> Densities:
    scores = torch.cat([unlabelled, anomalies])
    low, high = scores.aminmax()
    steps = torch.linspace(-_MARGIN, 1 + _MARGIN, _POINTS, dtype=scores.dtype, device=scores.device)
    grid = low + steps * (high - low).clamp_min(1e-6)
    # The clamp keeps clear of subnormal numbers, on which processors crawl.
    exponents = (grid - scores[:, None]).square_().mul_(-0.5 / bandwidth**2).clamp_min_(-50)
    kernels = exponents.exp_().div_(bandwidth * math.sqrt(2 * math.pi))
    first, second = kernels.split([len(unlabelled), len(anomalies)])
    return Densities(grid, first.mean(dim=0) + _FLOOR, second.mean(dim=0) + _FLOOR, kernels)


def overlap_loss(
    unlabelled: Tensor,
    anomalies: Tensor,
    bandwidth: float = 1.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Return the area on the wrong side of the point where the two densities cross.

    If they cross several times, `generator` picks one crossing. Without it the areas are averaged.
    """
    found = densities(unlabelled, anomalies, bandwidth)
    crossings = found.crossings
    if generator is not None and len(crossings) > 1:
        crossings = crossings[torch.randint(len(crossings), (1,), generator=generator)]
    weights = found.weights(crossings)
    loss = found.area(weights)
    # A kernel's slope is known in closed form, which spares a backward pass over the grid.
    groups = (unlabelled, anomalies)
    kernels = found.kernels.split([len(unlabelled), len(anomalies)])
    for scores, rows, weight in zip(groups, kernels, weights, strict=True):
        fixed = scores.detach()
        slopes = rows @ (weight * found.grid) - fixed * (rows @ weight)
        loss = loss + (scores - fixed) @ slopes / (bandwidth**2 * len(scores))
    return loss
