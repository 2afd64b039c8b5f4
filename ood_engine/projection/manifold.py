"""UMAP of reference and judged images together, from exact neighbours.

Adding images to a finished map would pull outliers into the known clusters, which hides just what
the map is for.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.common.progress import Progress, silent
from ood_engine.errors import UserError
from ood_engine.models.model import Model
from ood_engine.projection.layout import Layout
from ood_engine.projection.umap import embed
from ood_engine.stats.neighbours import nearest

MOST_FITTED = 20_000
_FEWEST = 10
_PLACED_AT_ONCE = 8192
_STRAY = 3  # times a class's median distance from its middle


def umap_layout(
    model: Model,
    features: np.ndarray,
    labels: Sequence[str],
    scores: np.ndarray | None = None,
    *,
    neighbours: int = 15,
    min_distance: float = 0.1,
    most: int = MOST_FITTED,
    progress: Progress = silent,
) -> Layout:
    """Return the UMAP of `features`, whose first rows are the reference with the classes `labels`.

    Of more than `most` images, only a sample shapes the map. It favours high `scores`.
    """
    if len(features) < _FEWEST:
        raise UserError(f"UMAP needs at least {_FEWEST} images. Use the linear view.")
    points = model.outputs(features).unit
    fitted = choose_sample(len(points), scores, most)
    sample = points[fitted]
    xy = np.empty((len(points), 2), np.float32)
    xy[fitted] = _embed(sample, min(neighbours, len(sample) - 1), min_distance, progress)

    others = np.setdiff1d(np.arange(len(points)), fitted)
    for start in range(0, len(others), _PLACED_AT_ONCE):
        progress("Placing the other images", start, len(others))
        rows = others[start : start + _PLACED_AT_ONCE]
        xy[rows] = xy[fitted[nearest(points[rows], sample, 1)[1][:, 0].cpu().numpy()]]
    nudge = 0.002 * np.ptp(xy[fitted], axis=0).max()  # so that each can be pointed at
    xy[others] += np.random.default_rng(0).normal(0, nudge, (len(others), 2))
    return Layout(xy, *_clouds(xy[: len(labels)], labels), gaussians="", fitted=len(fitted))


def choose_sample(count: int, scores: np.ndarray | None, most: int) -> np.ndarray:
    """Return at most `most` of `count` rows, in ascending order.

    The highest scores get a third of the places, so that rare strays keep their own spot on the
    map. The rest are drawn at random.
    """
    order = np.random.default_rng(0).permutation(count)
    if scores is not None:
        unusual = np.argsort(-scores)[: min(most // 3, int(np.isfinite(scores).sum()))]
        order = np.concatenate([unusual, order[~np.isin(order, unusual)]])
    return np.sort(order[:most])


def neighbour_graph(points: Tensor, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and distances of the `k` nearest neighbours of unit-length `points`.

    Each point is its own first neighbour, even if it has exact copies.
    """
    similarities, rows = nearest(points, points, k)
    own = torch.arange(len(points), device=rows.device)[:, None]
    others = (rows == own).byte().argsort(dim=1, stable=True)[:, :-1]
    rows = torch.cat([own, rows.gather(1, others)], dim=1)
    distances = (2 - 2 * similarities.gather(1, others)).clamp_min(0).sqrt()
    return rows.int().cpu().numpy(), np.pad(distances.cpu().numpy(), ((0, 0), (1, 0)))


def _embed(points: Tensor, neighbours: int, min_distance: float, progress: Progress) -> np.ndarray:
    progress("Finding neighbours", 0, 0)
    graph = neighbour_graph(points, neighbours)
    centred = points - points.mean(dim=0)
    main_axes = torch.linalg.eigh(precise(centred.T @ centred)).eigenvectors[:, -2:].to(points)
    start = F.pad(centred @ main_axes, (0, 2 - main_axes.shape[1])).cpu().numpy()
    return embed(*graph, start, min_distance, progress)


def _clouds(xy: np.ndarray, labels: Sequence[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the classes of three or more images, with each one's mean and covariance in 2-D."""
    names = np.asarray(labels, object)
    clouds = {name: xy[names == name] for name in sorted(set(labels))}
    clouds = {name: _without_strays(cloud) for name, cloud in clouds.items() if len(cloud) >= 3}
    centres = [cloud.mean(axis=0) for cloud in clouds.values()]
    covariances = [np.cov(cloud.T) + 1e-4 * np.eye(2) for cloud in clouds.values()]
    return list(clouds), np.reshape(centres, (-1, 2)), np.reshape(covariances, (-1, 2, 2))


def _without_strays(cloud: np.ndarray) -> np.ndarray:
    """Drop the points far from a class's middle, which would stretch its ellipse across the map."""
    distances = np.linalg.norm(cloud - np.median(cloud, axis=0), axis=1)
    return cloud[distances <= _STRAY * np.median(distances)]
