"""Tests of a batch of images against held-out known ones.

People shoot one scene several times, so the unit is the scene: its images share one vote. Each
test returns its evidence, which is minus the base-10 logarithm of a chance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.special import betainc, gammaincc

UNUSUAL = 0.2  # the p-value up to which an image may belong to a new kind
_FEWEST_SCENES, _LARGEST_CLUSTER = 2.5, 64
_LEAST_CHANCE = 1e-300


@dataclass(frozen=True, eq=False)
class Sample:
    points: np.ndarray  # unit-length features
    p_values: np.ndarray
    scenes: np.ndarray  # a number from 0 for each image

    @cached_property
    def votes(self) -> np.ndarray:
        return 1 / np.bincount(self.scenes)[self.scenes]

    @property
    def scene_count(self) -> int:
        return int(self.scenes.max(initial=-1)) + 1


class Cluster(NamedTuple):
    evidence: float
    members: np.ndarray  # positions in the batch


def unit(features: np.ndarray) -> np.ndarray:
    features = np.asarray(features, np.float32)
    return features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12)


def tree(points: np.ndarray) -> np.ndarray:
    """Return the average-linkage tree of two or more points, by cosine distance."""
    return linkage(squareform((1 - points @ points.T).clip(0), checks=False), "average")


def scenes_within(points: np.ndarray, radius: float) -> np.ndarray:
    """Return a number for each point, shared by those that lie within `radius` on average."""
    if len(points) < 2:
        return np.zeros(len(points), int)
    return fcluster(tree(points), radius, "distance") - 1


def excess(
    in_batch: np.ndarray | float, in_known: np.ndarray | float, share: np.ndarray | float
) -> np.ndarray:
    """Return the evidence that too many of some scenes are the batch's, which has `share` of all.

    This is the binomial tail, in the form that also takes parts of votes.
    """
    return _evidence(betainc(np.maximum(in_batch, 1e-9), np.add(in_known, 1), share))


def height(count: np.ndarray | float, surprise: np.ndarray | float) -> np.ndarray:
    """Return the evidence that `count` unusual scenes score higher than unusual ones do.

    This is Fisher's method, on their mean `surprise`, log(UNUSUAL / p). It counts half, since all
    of those p-values share the errors of one calibration.
    """
    return _evidence(gammaincc(np.maximum(count, 1e-9), np.multiply(count, surprise))) / 2


def best_cluster(known: Sample, batch: Sample, is_later: np.ndarray | None = None) -> Cluster:
    """Find unusual images of the batch that lie together, where few unusual known ones do.

    Every unusual image of the batch is tried as the centre, with ever more of its neighbours.
    `is_later` splits the batch in two. A cluster then counts only as far as neither part has more
    than two thirds of it: a new kind keeps coming, and one odd afternoon does not.
    """
    ours, theirs = (np.flatnonzero(each.p_values <= UNUSUAL) for each in (batch, known))
    if len(ours) < 2:
        return Cluster(0.0, ours[:0])
    points = np.concatenate([batch.points[ours], known.points[theirs]])
    order = np.argsort(-(points[: len(ours)] @ points.T), axis=1)[:, :_LARGEST_CLUSTER]

    def running_sum(of_batch: np.ndarray) -> np.ndarray:
        return np.concatenate([of_batch[ours], np.zeros(len(theirs))])[order].cumsum(axis=1)

    count = running_sum(batch.votes)
    rivals = np.concatenate([np.zeros(len(ours)), known.votes[theirs]])[order].cumsum(axis=1)
    surprise = running_sum(batch.votes * np.log(UNUSUAL / batch.p_values)) / count.clip(1e-9)
    if is_later is not None:
        later = running_sum(batch.votes * is_later)
        count = np.minimum(count, 3 * np.minimum(later, count - later))
    share = batch.scene_count / (batch.scene_count + known.scene_count)
    tried = (order < len(ours)) & (count >= _FEWEST_SCENES) & (count > share * (count + rivals))
    evidence = np.zeros(order.shape)
    evidence[tried] = excess(count[tried], rivals[tried], share)
    evidence[tried] += height(count[tried], surprise[tried])
    centre, last = np.unravel_index(evidence.argmax(), evidence.shape)
    members = order[centre, : last + 1]
    return Cluster(float(evidence.max()), ours[members[members < len(ours)]])


def shift(known: Sample, batch: Sample) -> float:
    """Return the evidence that the batch's scenes score higher than known ones.

    This is Savage's rank test, which gives most weight to the highest scores.
    """
    votes = np.concatenate([known.votes, batch.votes])
    levels = np.unique(np.concatenate([known.p_values, batch.p_values]), return_inverse=True)[1]
    at_level = np.bincount(levels, votes)
    ranks = (at_level.cumsum() - at_level / 2)[levels] / votes.sum()
    scenes = np.concatenate([known.scenes, known.scene_count + batch.scenes])
    by_scene = np.bincount(scenes, -np.log(ranks) * votes)
    theirs, ours = np.split(by_scene, [known.scene_count])
    error = by_scene.std() * np.sqrt(1 / len(ours) + 1 / len(theirs))
    # A mean of few such scores is skewed as a gamma variable is, so that gives the chance.
    count, z = len(ours), (ours.mean() - theirs.mean()) / max(error, 1e-9)
    return float(_evidence(gammaincc(count, max(count + z * np.sqrt(count), 0))))


def _evidence(chance: np.ndarray) -> np.ndarray:
    return -np.log10(np.maximum(chance, _LEAST_CHANCE))
