"""Flagged images in clusters of look-alikes, which a user can act on one at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from torch import Tensor

from ood_engine.models.model import Model
from ood_engine.stats.neighbours import nearest

_SMALLEST = 3
_ALWAYS_WHOLE = 100
_MOST_LINKED = 3000
_VOTERS = 50


class Cluster(NamedTuple):
    members: np.ndarray  # positions among the flagged images, the most typical first
    nearest_class: str  # that most of their nearest reference images have


def find_clusters(
    model: Model, flagged: np.ndarray, reference: np.ndarray, labels: Sequence[str]
) -> list[Cluster]:
    """Return the clusters among the features of `flagged` images, the largest first.

    On average, a cluster's images are at least as alike as two `reference` images of one class.
    Images with fewer than two such look-alikes belong to none.
    """
    if len(flagged) < _SMALLEST:
        return []
    points, known = model.outputs(flagged).unit, model.outputs(reference).unit
    numbers = _link(points, _class_likeness(known, labels))
    limit = max(_ALWAYS_WHOLE, len(points) // 10)
    linked = (np.flatnonzero(numbers == number) for number in np.unique(numbers[numbers >= 0]))
    found = []
    for members in (part for whole in linked for part in _divide(points, whole, limit)):
        if len(members) < _SMALLEST:
            continue
        typical = points[members] @ points[members].mean(dim=0)
        members = members[typical.argsort(descending=True, stable=True).cpu().numpy()]
        matches = nearest(points[members[:: 1 + len(members) // _VOTERS]], known, 1)[1]
        votes = Counter(labels[row] for row in matches[:, 0].tolist())
        found.append(Cluster(members, votes.most_common(1)[0][0]))
    return sorted(found, key=lambda cluster: -len(cluster.members))


def _divide(points: Tensor, members: np.ndarray, limit: int) -> list[np.ndarray]:
    """Split a cluster of more than `limit` images by k-means.

    A classifier crowds all that it has not learnt into one corner, which would be one cluster.
    """
    if len(members) <= limit:
        return [members]
    crowd = points[members].cpu().numpy()
    count = min(-(-len(members) // limit), len(np.unique(crowd, axis=0)))
    parts = KMeans(count, random_state=0).fit_predict(crowd)
    return [members[parts == part] for part in range(count)]


def _class_likeness(known: Tensor, labels: Sequence[str]) -> float:
    """Return the similarity that three in four pairs of reference images of one class reach."""
    classes = np.unique(np.asarray(labels, object), return_inverse=True)[1]
    order = np.lexsort((np.random.default_rng(0).random(len(classes)), classes))
    same = classes[order[1:]] == classes[order[:-1]]
    pairs = same if same.any() else ~same
    return float((known[order[1:][pairs]] * known[order[:-1][pairs]]).sum(dim=1).quantile(0.25))


def _link(points: Tensor, likeness: float) -> np.ndarray:
    """Return a cluster number for each point, or -1 for none.

    Of very many points a sample is clustered, and each other point joins its nearest cluster.
    """
    shuffled = np.random.default_rng(0).permutation(len(points))
    linked, others = shuffled[:_MOST_LINKED], shuffled[_MOST_LINKED:]
    sample = points[linked]
    distances = squareform((1 - sample @ sample.T).clamp_min(0).cpu().numpy(), checks=False)
    numbers = np.full(len(points), -1)
    numbers[linked] = fcluster(linkage(distances, "average"), 1 - likeness + 1e-6, "distance") - 1
    if len(others):
        membership = F.one_hot(torch.as_tensor(numbers[linked]).long()).to(sample)
        means = membership.T @ sample / membership.sum(dim=0)[:, None]
        # The product with a cluster's mean is the mean similarity to its members.
        similarity, best = (
            found[:, 0].cpu().numpy() for found in nearest(points[others], means, 1)
        )
        numbers[others] = np.where(similarity >= likeness, best, -1)
    return numbers
