"""Groups of images that look alike, and the one splitter, which keeps each group together.

People photograph one scene several times. A random split then leaves near-copies on both sides,
and held-out images seem far more familiar than new ones will.

Two images look alike if they are close compared with their surroundings. A burst is small, so its
surroundings are other scenes. A kind is large and even, so its surroundings are more of itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from ood_engine.calibration import clips
from ood_engine.calibration.distances import blocks, in_parts, pairwise, spacing, typical_distances

FOLDS = 10
# Between the spacings of bursts and of independent images, a group's radius falls to the least.
_SPACINGS, _LEAST_RADIUS = (0.85, 0.92), 0.55
# Independent images that vary in few ways lie close together. The least radius then shrinks to
# this share of the usual distance to the nearest neighbour.
_BELOW_NEAREST = 0.75
# A group's radius bounds the mean distance within it, so single pairs are held to a little less.
_PAIR_SHARE = 0.9
_FEWEST_GROUPS, _FEWEST_SCENES = 8, 5  # that grouping aims to leave, and that a threshold needs
_ROUNDING = 1e-4


class _Bursts(NamedTuple):
    """What counts as a burst. The longer one is, the tighter it must be."""

    shots: int  # an image's surroundings begin at this neighbour
    radius: float  # of a group among bursts, as a share of the distance to the surroundings
    # (shots, or else a share of the set if that is more; the radius) of longer bursts
    longer: tuple[tuple[int, float, float], ...]


_WITHIN_CLASSES = _Bursts(24, 0.87, ((24, 0.1, 0.5),))
# Without class folders a clump is more likely to be a kind, so the surroundings begin sooner. They
# are then nearer, and the radius is a larger share of that distance.
_UNSORTED = _Bursts(12, 0.92, ((24, 0.0, 0.5), (24, 0.05, 0.27)))


@dataclass(frozen=True)
class Grouping:
    """Which images are held out together, and which are too alike to be fitted on meanwhile."""

    groups: np.ndarray  # a number for each image
    points: Tensor  # unit-length features
    reach: np.ndarray  # two images look alike within the geometric mean of their reaches

    def unlike(self, held: np.ndarray) -> np.ndarray:
        """Return the rows that are outside the groups of `held` and look like none of `held`."""
        outside = ~np.isin(self.groups, self.groups[held])
        alike = np.zeros(len(outside), bool)
        if self.reach.any():
            root = torch.as_tensor(self.reach, dtype=self.points.dtype).sqrt()
            parts = in_parts(self.points[held], self.points)
            closest = torch.cat([(part / root[held, None]).amin(dim=0) for part in parts])
            alike = (closest < root).numpy()
        return np.flatnonzero(outside & ~alike if (outside & ~alike).any() else outside)

    def scenes(self) -> float:
        """Return how many equally large groups the images are worth."""
        sizes = np.bincount(self.groups)
        return float(sizes.sum() ** 2 / np.square(sizes).sum())

    def hides_classes(self, classes: np.ndarray) -> bool:
        """Return whether most images lie in a class that is held out all at once."""
        pairs, sizes = np.unique(np.c_[classes, self.groups], axis=0, return_counts=True)
        whole = (sizes > 0.9 * np.bincount(classes)[pairs[:, 0]]) & (sizes > 1)
        return bool(sizes[whole].sum() > len(classes) / 2)

    def supports_threshold(self, classes: np.ndarray) -> bool:
        """Return whether there are enough groups for each to stand in for new images."""
        enough = min(_FEWEST_SCENES, len(classes) / 4)
        return self.scenes() >= enough and not self.hides_classes(classes)


class LookAlikes:
    """The groupings of a set of images, from none at all to whole scenes."""

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        self.points = F.normalize(features.float(), dim=1).cpu()
        self.classes = np.unique(labels.cpu().numpy(), return_inverse=True)[1]
        self._typical = typical_distances(self.points, self.classes)
        self._blocks = list(blocks(self.points, np.arange(len(self.points))))
        self._two_nearest = np.zeros((len(self.points), 2), int)
        bursts = _WITHIN_CLASSES if self.classes.any() else _UNSORTED
        nearest, local, long_burst = self._surroundings(bursts)
        least = min(_LEAST_RADIUS, _BELOW_NEAREST * float(np.median(nearest / local)))
        clumping = spacing(self.points, self.classes)
        self.radius = max(float(np.interp(clumping, _SPACINGS, (bursts.radius, least))), _ROUNDING)
        self._scale = np.maximum(local, long_burst / self.radius)
        self._trees = self._grow(self._scale)

    @cached_property
    def usual(self) -> Grouping:
        """The grouping that is used when nothing is known of the images to come."""
        return self._with_clips(self.within(self.radius))

    def within(self, radius: float) -> Grouping:
        """Group the images that lie within `radius`, as a share of their surroundings."""
        return self._cut(self._trees, self._scale, radius)

    def up_to_usual(self) -> Iterator[Grouping]:
        """Yield ever coarser groupings, from none at all to the usual one."""
        for share in (0, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95):
            yield self.within(share * self.radius)
        yield self.usual

    def coarser(self) -> Iterator[Grouping]:
        """Yield groupings beyond the usual one, in which large clumps count as scenes too."""
        for radius in np.arange(self.radius + 0.05, 1.01, 0.05):
            yield self._with_clips(self.within(radius))
        scale = np.maximum(self._typical, self._scale)
        trees = self._grow(scale)
        for radius in (0.4, 0.6, 0.8, 0.9):
            yield self._with_clips(self._cut(trees, scale, radius))

    def _surroundings(self, bursts: _Bursts) -> np.ndarray:
        """Return, for each image, the distance to its nearest neighbour, that to its surroundings,
        and the radius of the long burst that it lies in, or else 0."""
        found = np.zeros((3, len(self.points)))
        for block in self._blocks:
            count = len(block)
            # A small set has no room for long bursts: too few groups would be left.
            most = min(max(count // _FEWEST_GROUPS, 4), count - 1)
            # The first of each row is the image itself.
            closest = pairwise(self.points[block]).topk(most + 1, largest=False)
            self._two_nearest[block] = block[closest.indices[:, [min(1, most), min(2, most)]]]
            # A class is a kind, however small, so an image's surroundings begin within its class.
            by_rank = np.minimum(closest.values.numpy(), self._typical[block, None])
            local = by_rank[:, min(bursts.shots, most)].clip(_ROUNDING)
            found[:2, block] = by_rank[:, min(1, most)], local
            for shots, share, tightness in bursts.longer:
                radius = tightness * by_rank[:, min(max(shots, int(share * count)), most)]
                found[2, block] = np.maximum(found[2, block], radius * (local < radius))
        return found

    def _grow(self, scale: np.ndarray) -> list[np.ndarray]:
        return [_tree(pairwise(self.points[block]), scale[block]) for block in self._blocks]

    def _cut(self, trees: list[np.ndarray], scale: np.ndarray, radius: float) -> Grouping:
        groups = np.arange(len(self.points))
        for block, tree in zip(self._blocks, trees, strict=True):
            if len(tree) and radius:
                clusters = fcluster(tree, radius, "distance")
                _, first, inverse = np.unique(clusters, return_index=True, return_inverse=True)
                groups[block] = block[first][inverse]
        groups = np.unique(groups, return_inverse=True)[1]
        return Grouping(groups, self.points, _PAIR_SHARE * radius * scale)

    @cached_property
    def _clips(self) -> list[clips.Shot]:
        return clips.find(self.points, self._typical, self._two_nearest)

    def _with_clips(self, grouping: Grouping) -> Grouping:
        if not self._clips:
            return grouping
        groups, reach = clips.join(self._clips, grouping.groups, grouping.reach)
        return Grouping(groups, self.points, reach)


def look_alike_groups(features: Tensor, labels: Tensor) -> np.ndarray:
    """Return a group number for each image. Independent images stay alone; bursts are joined."""
    return LookAlikes(features, labels).usual.groups


def split(groups: np.ndarray, labels: np.ndarray, folds: int = FOLDS, seed: int = 0) -> np.ndarray:
    """Return a fold for each image. Groups stay whole, and each class is spread evenly."""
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


def _tree(distances: Tensor, scale: np.ndarray) -> np.ndarray:
    """Return the average-linkage tree of distances relative to both images' scales."""
    if len(distances) < 2:
        return np.empty((0, 4))
    root = torch.as_tensor(scale, dtype=distances.dtype).sqrt()
    return linkage(squareform((distances / root / root[:, None]).numpy(), checks=False), "average")
