"""Records the score densities of unlabelled rows and of anomalies after each epoch."""

from typing import Any

import numpy as np
from torch import Tensor

from ood_engine.models.overlap.loss import densities
from ood_engine.models.overlap.ranker import Ranker

_MOST_ROWS, _EVERY, _TICKS = 512, 8, 60


class Epochs:
    """Pass it to `fit` as `watch`. Its `frames` are plain JSON, the first from before training."""

    def __init__(self, rows: Tensor, is_anomaly: np.ndarray) -> None:
        groups = rows[~is_anomaly], rows[is_anomaly]
        self._groups = [group[:: 1 + len(group) // _MOST_ROWS] for group in groups]
        self.frames: list[dict[str, Any]] = []

    def __call__(self, ranker: Ranker) -> None:
        unlabelled, anomalies = map(ranker.score, self._groups)
        # Standardised as BatchNorm would a balanced batch, so that all losses share one scale.
        centre = (unlabelled.mean() + anomalies.mean()) / 2
        unlabelled, anomalies = unlabelled - centre, anomalies - centre
        variance = (unlabelled.square().mean() + anomalies.square().mean()) / 2
        spread = variance.sqrt().clamp_min(1e-9)
        unlabelled, anomalies = unlabelled / spread, anomalies / spread
        found = densities(unlabelled, anomalies, ranker.settings.bandwidth)
        areas = [float(found.area(found.weights(at))) for at in found.crossings[:, None]]
        best = found.crossings[int(np.argmin(areas))] if areas else None
        arrays = {
            "grid": found.grid[::_EVERY],
            "unlabelled": found.unlabelled[::_EVERY],
            "anomalies": found.anomalies[::_EVERY],
            "unlabelled_scores": unlabelled[:: 1 + len(unlabelled) // _TICKS],
            "anomaly_scores": anomalies[:: 1 + len(anomalies) // _TICKS],
        }
        frame = {name: [round(value, 4) for value in a.tolist()] for name, a in arrays.items()}
        self.frames.append(frame | {"crossing": None if best is None else float(found.grid[best])})
