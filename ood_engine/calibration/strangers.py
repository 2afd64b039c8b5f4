"""Strangers in the reference: images that slipped in, and would vouch for others like them."""

from typing import NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ood_engine.calibration.distances import members_by_class
from ood_engine.calibration.lookalikes import split
from ood_engine.scorers import Reference, gaussians
from ood_engine.stats.neighbours import nearest

_FOLDS = 3
_SUSPECTED = 0.1
# (the least oddness, the largest share of the reference)
_STRANGE, _FAR = (3, 0.03), (10, 0.02)
_MOST_OF_A_CLASS = 0.25  # so that a small or varied class is never taken for strangers
_NEIGHBOUR = 0.025  # which neighbour counts, as a share of the images: beyond most strangers
_MOST_COMPARED, _MOST_COMPARED_PER_CLASS = 2000, 4


class Strangers(NamedTuple):
    """Positions in the reference, the oddest first."""

    rows: np.ndarray  # nothing is fitted on these
    # These do not calibrate either. The others do, so a rare but proper image raises no more
    # false alarms than were asked for.
    far_rows: np.ndarray


def find_strangers(reference: Reference, vouched: np.ndarray | None = None) -> Strangers:
    """Return the few images that fit the rest of the reference far worse than the others do.

    Images in the mask `vouched` are known to belong, and are never among them.
    """
    count, labels = len(reference), reference.labels.cpu().numpy()
    folds = split(reference.groups, labels, _FOLDS)
    vouched = np.zeros(count, bool) if vouched is None else vouched
    if count * _STRANGE[1] < 1 or not folds.any() or vouched.all():
        return Strangers(np.empty(0, int), np.empty(0, int))
    points = reference.features if reference.own_head is None else reference.outputs.embedding
    oddness = _oddness(points, reference.labels, folds, np.ones(count, bool))
    oddness[vouched] = -np.inf
    # Strangers of one kind vouch for each other, so look again without any of the suspects.
    trusted = np.ones(count, bool)
    trusted[_oddest(oddness, labels, -np.inf, _SUSPECTED)] = False
    oddness = _oddness(points, reference.labels, folds, trusted)
    oddness[vouched] = -np.inf
    return Strangers(_oddest(oddness, labels, *_STRANGE), _oddest(oddness, labels, *_FAR))


def _oddest(oddness: np.ndarray, labels: np.ndarray, least: float, share: float) -> np.ndarray:
    allowed = np.zeros(len(labels), bool)
    for members in members_by_class(labels):
        allowed[members[np.argsort(-oddness[members])[: int(_MOST_OF_A_CLASS * len(members))]]] = (
            True
        )
    rows = np.flatnonzero(allowed & (oddness > least))
    return rows[np.argsort(-oddness[rows])[: int(share * len(labels))]]


def _oddness(points: Tensor, labels: Tensor, folds: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """Return each image's distance from the `trusted` images of the other folds, by neighbours
    and by Mahalanobis, in robust standard deviations above the median."""
    most = max(_MOST_COMPARED, _MOST_COMPARED_PER_CLASS * len(labels.unique()))
    unit, distances = F.normalize(points, dim=1), np.zeros((2, len(points)))
    for fold in np.unique(folds):
        held, others = np.flatnonzero(folds == fold), np.flatnonzero((folds != fold) & trusted)
        if not len(others):
            continue
        others = np.random.default_rng(0).permutation(others)[:most]
        class_size = int(labels[others].unique(return_counts=True)[1].median())
        k = max(1, min(int(_NEIGHBOUR * len(others)), class_size // 4))
        similarity = nearest(unit[held], unit[others], k)[0][:, -1]
        distances[0, held] = (2 - 2 * similarity).clamp_min(0).sqrt().cpu().numpy()
        fitted = gaussians.fit(points[others], labels[others], shrinkage=None)
        whitened = (points[held] - fitted["centre"]) @ fitted["whiten"]
        squared = gaussians.distance_to_nearest_mean(whitened, fitted["means"])
        distances[1, held] = squared.cpu().numpy()
    return _standardised(sum(map(_standardised, distances), np.zeros(len(points))))


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - np.median(values)
    return centred / (1.4826 * np.median(np.abs(centred)) or np.inf)
