"""A spread-out subset of unit vectors, by greedy k-centre selection."""

import numpy as np
import torch
from torch import Tensor

_PICKS_AT_ONCE, _CANDIDATES_PER_PICK = 200, 4


@torch.no_grad()
def coreset(points: Tensor, size: int) -> Tensor:
    """Return the rows of `size` points, each about the farthest from all that precede it.

    Picking one at a time would read all points for each. Instead a few hundred are picked among
    the farthest, and one matrix product then updates the rest.
    """
    if len(points) <= size:
        return torch.arange(len(points), device=points.device)
    new = chosen = torch.zeros(1, dtype=torch.long, device=points.device)
    nearest = points.new_full((len(points),), -torch.inf)  # similarity to the chosen points
    while len(chosen) < size:
        nearest = nearest.maximum((points @ points[new].T).amax(dim=1)).index_fill_(0, new, 2)
        count = min(_PICKS_AT_ONCE, size - len(chosen))
        left = len(points) - len(chosen)
        farthest = nearest.topk(min(_CANDIDATES_PER_PICK * count, left), largest=False)
        among = points[farthest.indices]
        picks = _greedy(farthest.values.cpu().numpy(), (among @ among.T).cpu().numpy(), count)
        new = farthest.indices[picks]
        chosen = torch.cat([chosen, new])
    return chosen


def _greedy(nearest: np.ndarray, similarities: np.ndarray, count: int) -> list[int]:
    picks = []
    for _ in range(count):
        picks.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, similarities[picks[-1]])
        nearest[picks[-1]] = np.inf
    return picks
