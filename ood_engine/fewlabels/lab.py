"""Compares the losses on one table. Each function yields the rows of its result as it goes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from ood_engine.common.device import default_device
from ood_engine.fewlabels import protocol
from ood_engine.fewlabels.synthetic import TYPES, Synthesiser
from ood_engine.models.overlap.ranker import Ranker
from ood_engine.models.overlap.settings import LOSSES, published, recommended
from ood_engine.training.overlap.fit import fit

Rows = Iterator[dict[str, Any]]
BASELINE = "Isolation Forest"
SHARES, SEEDS = (0.05, 0.1, 0.2, 0.5, 1.0), 2
_FEWEST_ANOMALIES, _SYNTHETIC_NORMALS, _SYNTHETIC_ANOMALIES = 6, 1900, 100


def shares_for(truth: np.ndarray) -> list[float]:
    """Return the three lowest shares that leave two labels, or none with too few anomalies."""
    anomalies = int(truth.sum())
    usable = [share for share in SHARES if share * 0.7 * anomalies >= 2]
    return usable[:3] if anomalies >= _FEWEST_ANOMALIES else []


def by_share(vectors: np.ndarray, truth: np.ndarray, shares: Sequence[float]) -> Rows:
    """Yield each loss's AUC-PR when each of `shares` of the true anomalies is labelled."""
    for share in shares:
        for seed in range(SEEDS):
            for row in _compare_losses(vectors, truth, share, seed):
                yield row | {"case": share}


def by_type(normal: np.ndarray) -> Rows:
    """Yield each loss's AUC-PR on each type of synthetic anomaly, a fifth of them labelled."""
    synthesiser = Synthesiser(normal[:: 1 + len(normal) // _SYNTHETIC_NORMALS])
    for kind in TYPES:
        for seed in range(SEEDS):
            rows, truth = synthesiser.sample(kind, _SYNTHETIC_NORMALS, _SYNTHETIC_ANOMALIES, seed)
            rows = (rows - np.median(rows, axis=0)) / rows.std(axis=0).clip(1e-6)
            for row in _compare_losses(rows.astype(np.float32), truth, 0.2, seed):
                yield row | {"case": kind}


def movement(vectors: np.ndarray, is_anomaly: np.ndarray) -> Rows:
    """Yield for each loss how far the embedding and the weights move in each epoch.

    All start from the same weights and use the paper's SGD, so that only the loss differs.
    """
    rows = torch.as_tensor(vectors, device=default_device())
    for loss, title in LOSSES.items():
        trajectory = _Trajectory(rows[:: 1 + len(rows) // 500])
        fit(
            rows[~is_anomaly],
            rows[is_anomaly],
            published().but(loss=loss, steps=10),
            watch=trajectory,
        )
        yield {"method": title} | {
            name: _distances(path) for name, path in trajectory.paths.items()
        }


class _Trajectory:
    """Records the embedding of `rows`, and the weights, after each epoch."""

    def __init__(self, rows: Tensor) -> None:
        self._rows = rows
        self.paths: dict[str, list[Tensor]] = {"embedding": [], "weights": []}

    @torch.no_grad()
    def __call__(self, ranker: Ranker) -> None:
        self.paths["embedding"].append(ranker.body(self._rows))
        self.paths["weights"].append(parameters_to_vector(ranker.body.parameters()))


def _distances(path: list[Tensor]) -> list[float]:
    """Return each point's distance from the first, relative to the norm of the first."""
    return [float((point - path[0]).norm() / path[0].norm().clamp_min(1e-9)) for point in path]


def _compare_losses(vectors: np.ndarray, truth: np.ndarray, share: float, seed: int) -> Rows:
    """Yield the AUC-PR of each loss, and of the baseline, on one split of the rows."""
    train, test, labelled = protocol.trial(truth, share, seed)
    rows = torch.as_tensor(vectors, device=default_device())
    for loss, title in LOSSES.items():
        groups = rows[train[~labelled]], rows[train[labelled]]
        scores = fit(*groups, recommended(loss=loss), seed=seed).score(rows[test]).cpu().numpy()
        yield {"method": title, "auc_pr": protocol.auc_pr(scores, truth[test])}
    unsupervised = protocol.isolation_forest(vectors[train], vectors[test], seed)
    yield {"method": BASELINE, "auc_pr": protocol.auc_pr(unsupervised, truth[test])}
