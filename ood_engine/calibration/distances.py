"""Distances among the images of one set, from which its look-alikes are found."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

_LARGEST_BLOCK = 3000
_PATCH, _PATCHES = 40, 96
_CLASSMATES = 200
_PAIRS_AT_ONCE = 1 << 23


def pairwise(points: Tensor, others: Tensor | None = None) -> Tensor:
    """Return the distance from each of `points` to each of `others`, or to each other."""
    centre = points.mean(dim=0)  # taking it away keeps small distances clear of rounding
    centred = points - centre
    if others is None:
        return torch.cdist(centred, centred).fill_diagonal_(0)
    return torch.cdist(centred, others - centre)


def in_parts(points: Tensor, others: Tensor) -> Iterator[Tensor]:
    """Yield the columns of `pairwise(points, others)`, as many at a time as fit in memory."""
    for part in others.split(max(_PAIRS_AT_ONCE // len(points), 256)):
        yield pairwise(points, part)


def gaps(points: Tensor, others: Tensor) -> np.ndarray:
    """Return the distance from each of `points` to the nearest of `others`."""
    return np.min([part.amin(dim=1).numpy() for part in in_parts(points, others)], axis=0)


def members_by_class(classes: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each class that has any."""
    order = np.argsort(classes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)


def typical_distances(points: Tensor, classes: np.ndarray) -> np.ndarray:
    """Return each image's median distance to the others of its class, or 0 if it is alone."""
    typical = np.zeros(len(points))
    for members in members_by_class(classes):
        some = np.random.default_rng(0).permutation(members)[:_CLASSMATES]
        distances = pairwise(points[members], points[some])
        typical[members] = distances.kthvalue(len(some) // 2 + 1).values.numpy()
    return typical


def spacing(points: Tensor, classes: np.ndarray) -> float:
    """Return how far images are from their nearest neighbours, over how far independent ones are.

    It is above 0.9 for independent images, whatever the encoder, and less for bursts. Each patch
    of neighbouring images is compared with a random mix of itself: that keeps its covariance
    exactly, and dissolves its clumps.
    """
    generator = torch.Generator().manual_seed(0)
    seeds = torch.randperm(len(points), generator=generator)[:_PATCHES]
    # A patch that outgrew a small class would take the class for a clump.
    counts = np.minimum(np.bincount(classes)[classes[seeds.numpy()]], _PATCH)
    neighbours = pairwise(points[seeds], points).topk(int(counts.max()), largest=False).indices
    ratios = []
    for rows, count in zip(neighbours, counts.tolist(), strict=True):
        if count < 6:
            continue
        patch = points[rows[:count]].double()
        patch -= patch.mean(dim=0)
        # An orthonormal basis that starts with the constant vector, so the mix stays centred.
        bases = torch.randn(2, count, count, generator=generator, dtype=torch.float64)
        bases[:, :, 0] = 1
        into, out_of = torch.linalg.qr(bases).Q
        ratios.append(_mean_log_gap(patch) - _mean_log_gap(out_of @ into.T @ patch))
    return float(np.exp(np.mean(ratios))) if ratios else 1.0


def blocks(points: Tensor, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halve `rows` along their widest direction until the pairs of each part fit in memory."""
    if len(rows) <= _LARGEST_BLOCK:
        yield rows
        return
    centred = points[rows] - points[rows].mean(dim=0)
    positions = centred @ centred[0]
    for _ in range(8):  # power iteration: a rough direction will do
        positions = centred @ (positions / positions.norm().clamp_min(1e-12) @ centred)
    for half in np.array_split(rows[positions.argsort().numpy()], 2):
        yield from blocks(points, np.sort(half))


def _mean_log_gap(patch: Tensor) -> float:
    nearest = torch.cdist(patch, patch).fill_diagonal_(torch.inf).amin(dim=1)
    return float(nearest.clamp_min(1e-4).log().mean())
