"""Groups of images that look alike, and the one splitter, which keeps each group together.

People photograph one scene several times. A random split then leaves near-copies on both sides,
and held-out images seem far more familiar than new ones will.
"""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

FOLDS = 10
_LARGEST_BLOCK = 3000
_PATCH, _PATCHES = 40, 48
# Group radius, as a share of the typical distance within a class, by the set's spacing.
_SPACINGS, _RADII = (0.85, 0.93), (0.9, 0.55)


def look_alike_groups(features: Tensor, labels: Tensor) -> np.ndarray:
    """A group number for each image. Independent images stay alone; bursts are joined."""
    points, classes = F.normalize(features, dim=1).cpu(), labels.cpu().numpy()
    radius = float(np.interp(spacing(points, classes), _SPACINGS, _RADII))
    groups = np.arange(len(points))
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        if len(members) < 3:
            continue
        typical = np.median(_distances(points[members[:: 1 + len(members) // 1000]]))
        for block in _blocks(points, members):
            distances = _distances(points[block])
            if len(block) > 1 and distances.min() <= radius * typical:
                tree = linkage(distances, "average")
                clusters = fcluster(tree, radius * typical, "distance")
                _, first, inverse = np.unique(clusters, return_index=True, return_inverse=True)
                groups[block] = block[first][inverse]
    return np.unique(groups, return_inverse=True)[1]


def spacing(points: Tensor, classes: np.ndarray) -> float:
    """How far images are from their nearest neighbours, over how far independent ones would be.

    Above 0.9 for independent images, whatever the encoder, and less for bursts. Each patch of
    neighbouring images is compared with a random mix of itself: that keeps its covariance exactly,
    and dissolves its clumps.
    """
    generator = torch.Generator().manual_seed(0)
    ratios = []
    for seed in torch.randperm(len(points), generator=generator)[:_PATCHES].tolist():
        members = points[classes == classes[seed]]
        if len(members) < 6:
            continue
        patch = members[(members @ points[seed]).topk(min(_PATCH, len(members))).indices].double()
        patch -= patch.mean(dim=0)
        count = len(patch)
        # An orthonormal basis that starts with the constant vector, so the mix stays centred.
        bases = torch.randn(2, count, count, generator=generator, dtype=torch.float64)
        bases[:, :, 0] = 1
        into, out_of = torch.linalg.qr(bases).Q
        ratios.append(_mean_log_gap(patch) - _mean_log_gap(out_of @ into.T @ patch))
    return float(np.exp(np.mean(ratios))) if ratios else 1.0


def split(groups: np.ndarray, labels: np.ndarray, folds: int = FOLDS, seed: int = 0) -> np.ndarray:
    """A fold for each image. Groups stay whole, and each class is spread evenly."""
    rng = np.random.default_rng(seed)
    _, first, inverse, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    shuffled = rng.permutation(len(sizes))
    fold_of_group = np.empty(len(sizes), int)
    overall = [0] * folds
    by_class: dict[int, list[int]] = {}
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        filled = by_class.setdefault(labels[first[group]], [0] * folds)
        _, _, fold = min(zip(filled, overall, range(folds), strict=True))
        filled[fold] += sizes[group]
        overall[fold] += sizes[group]
        fold_of_group[group] = fold
    return fold_of_group[inverse]


def _mean_log_gap(patch: Tensor) -> float:
    gaps = torch.cdist(patch, patch).fill_diagonal_(torch.inf).amin(dim=1)
    return float(gaps.clamp_min(1e-4).log().mean())


def _distances(points: Tensor) -> np.ndarray:
    centred = points - points.mean(dim=0)  # keeps small distances clear of rounding
    return squareform(torch.cdist(centred, centred).numpy(), checks=False)


def _blocks(points: Tensor, members: np.ndarray) -> Iterator[np.ndarray]:
    """Halve a large class along its widest direction until its pairs fit in memory."""
    if len(members) <= _LARGEST_BLOCK:
        yield members
        return
    centred = points[members] - points[members].mean(dim=0)
    widest = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    for half in np.array_split(members[(centred @ widest).argsort().numpy()], 2):
        yield from _blocks(points, half)
