"""The two score densities after each epoch, as Overlap loss sees them."""

from typing import Any

import numpy as np
from torch import Tensor

from ood_engine.training.overlap.loss import densities
from ood_engine.training.overlap.ranker import Ranker

_MOST_ROWS, _EVERY = 512, 8


class Epochs:
    """A watcher for `fit`. Its `frames` are plain JSON, the first from before training."""

    def __init__(self, rows: Tensor, is_anomaly: np.ndarray) -> None:
        groups = rows[~is_anomaly], rows[is_anomaly]
        self._groups = [group[:: 1 + len(group) // _MOST_ROWS] for group in groups]
        self.frames: list[dict[str, Any]] = []

    def __call__(self, ranker: Ranker) -> None:
        plain, odd = map(ranker.score, self._groups)
        # The scale of a balanced batch after its BatchNorm, whichever the loss.
        centre = (plain.mean() + odd.mean()) / 2
        variance = ((plain - centre).square().mean() + (odd - centre).square().mean()) / 2
        plain, odd = ((s - centre) / variance.sqrt().clamp_min(1e-9) for s in (plain, odd))
        found = densities(plain, odd, ranker.settings.bandwidth)
        areas = [float(found.area(found.weights(at))) for at in found.crossings[:, None]]
        best = found.crossings[int(np.argmin(areas))] if areas else None
        curves = {"grid": found.grid, "unlabelled": found.unlabelled, "anomalies": found.anomalies}
        self.frames.append(
            {
                name: curve[::_EVERY].cpu().numpy().astype(float).round(4).tolist()
                for name, curve in curves.items()
            }
            | {"crossing": None if best is None else float(found.grid[best])}
        )
