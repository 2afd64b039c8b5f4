"""The two score densities after each epoch, as Overlap loss sees them."""

from typing import Any

import numpy as np
from torch import Tensor

from ood_engine.models.overlap.loss import densities
from ood_engine.models.overlap.ranker import Ranker

_MOST_ROWS, _EVERY, _TICKS = 512, 8, 60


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
        arrays = {
            "grid": found.grid[::_EVERY],
            "unlabelled": found.unlabelled[::_EVERY],
            "anomalies": found.anomalies[::_EVERY],
            "unlabelled_scores": plain[:: 1 + len(plain) // _TICKS],
            "anomaly_scores": odd[:: 1 + len(odd) // _TICKS],
        }
        frame = {name: [round(value, 4) for value in a.tolist()] for name, a in arrays.items()}
        self.frames.append(frame | {"crossing": None if best is None else float(found.grid[best])})
