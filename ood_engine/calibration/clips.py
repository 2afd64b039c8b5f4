"""Video frames: long chains in which each image is a small step from the one before.

No part of a chain is a clump, so grouping by distance alone would cut it into pieces whose
neighbours still give them away.
"""

import itertools
from typing import NamedTuple

import numpy as np
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from torch import Tensor

from ood_engine.calibration.distances import blocks, members_by_class, pairwise, typical_distances

_SHORTEST = 24  # frames; a shorter clip is found as a burst
_LONGEST_STEP = 0.8  # as a share of the typical distance within the clip
# A long clip is cut where its frames differ nearly as much as any two of them do. Even one that
# never leaves its scene falls into a few pieces that way, so only more pieces count.
_SHOT_RADIUS, _FEWEST_SHOTS = 0.9, 7


class Shot(NamedTuple):
    """Frames that show one scene."""

    rows: np.ndarray
    reach: float  # within this distance, frames of the shots before and after look alike


def find(points: Tensor, typical: np.ndarray, two_nearest: np.ndarray) -> list[Shot]:
    """Return the shots of all clips.

    For each image, `typical` is its usual distance within its class, and `two_nearest` are the
    rows of its two nearest neighbours.
    """
    rows = np.arange(len(points))
    # In the order of the files, a clip shows even through noise.
    in_order = np.c_[rows[:-1], rows[1:]]
    # In any order, each frame lies between its two nearest neighbours. Among independent images
    # such a chain soon breaks.
    mutual = np.c_[rows.repeat(2), two_nearest.ravel()]
    mutual = mutual[(two_nearest[mutual[:, 1]] == mutual[:, :1]).any(axis=1)]
    links = [_along_clips(points, pairs, typical) for pairs in (in_order, mutual)]
    chains = _connected(np.concatenate(links), len(rows))
    clips = [clip for clip in members_by_class(chains) if len(clip) > 1]
    return [shot for clip in clips for part in blocks(points, clip) for shot in _cut(points, part)]


def join(shots: list[Shot], groups: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `groups` and `reach` with each shot as one group.

    A group goes with the shot that holds one of its images. If the shots of one clip were joined
    through the groups that straddle their cuts, the clip would be whole again.
    """
    merged, joined, reach = np.arange(groups.max() + 1), groups.copy(), reach.copy()
    uncut = [shot.rows for shot in shots if not shot.reach]
    if uncut:
        links = np.concatenate([np.c_[groups[rows[:-1]], groups[rows[1:]]] for rows in uncut])
        joined = _connected(links, len(merged))[groups]
    for number, shot in enumerate(shots, start=len(merged)):
        if shot.reach:
            joined[shot.rows] = number
            reach[shot.rows] = np.maximum(reach[shot.rows], shot.reach)
    return np.unique(joined, return_inverse=True)[1], reach


def _along_clips(points: Tensor, pairs: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Return those of `pairs` that are small steps within a long chain.

    The images of one kind may form a chain too, whose steps are small for the whole set but not
    for the kind. So each chain is measured against itself, until no more links break.
    """
    steps = F.pairwise_distance(points[pairs[:, 0]], points[pairs[:, 1]]).numpy()
    kept, typical = np.ones(len(pairs), bool), typical.copy()
    for attempt in itertools.count():
        short = kept & (steps < _LONGEST_STEP * typical[pairs].min(axis=1))
        chains = _connected(pairs[short], len(points))
        in_long = np.bincount(chains)[chains] >= _SHORTEST
        before, kept = kept, short & in_long[pairs[:, 0]]
        if not kept.any() or (attempt and np.array_equal(before, kept)):
            break
        typical[in_long] = typical_distances(points[in_long], chains[in_long])
    return pairs[kept]


def _cut(points: Tensor, clip: np.ndarray) -> list[Shot]:
    distances = squareform(pairwise(points[clip]).numpy(), checks=False)
    radius = _SHOT_RADIUS * float(np.median(distances))
    shots = members_by_class(fcluster(linkage(distances, "average"), radius, "distance"))
    if len(shots) < _FEWEST_SHOTS:
        return [Shot(clip, 0.0)]
    return [Shot(clip[shot], radius) for shot in shots]


def _connected(links: np.ndarray, count: int) -> np.ndarray:
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
