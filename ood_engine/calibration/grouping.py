"""Which reference images are held out together, and so where the threshold lies.

Held-out images stand in for new ones. If new images show new scenes, whole scenes must be held
out; if they show the reference's own scenes, that would be too strict. The reference cannot tell
which it will be. Without more to go on it is taken to be new scenes, but the user may name the
groups, or give a sample of recent images.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ood_engine.calibration.distances import gaps
from ood_engine.calibration.lookalikes import Grouping, LookAlikes, split
from ood_engine.common import text
from ood_engine.errors import UserError
from ood_engine.stats.metrics import share_interval

FEWEST_IN_SAMPLE = 20
_MOST_COMPARED = 1500
_NEAR_COPY = 0.3  # a radius; such images never judge each other, whatever their named groups
# Strangers score high, so only the lower part of a sample is compared: up to these quantiles.
_LOWER_PART = np.array([0.2, 0.35, 0.5])
# Bounds on `_match`, which is 1 for a sample that is just like the held-out images.
_UNCOVERED, _POOR, _GOOD, _CAUTIOUS, _TOO_STRICT = 0.2, 0.7, 0.9, 1.1, 1.5


class CannotCalibrate(UserError):
    """The reference's images are too alike to set a threshold."""


class UnusableSample(CannotCalibrate):
    """The sample is too small, or the reference does not cover it."""


class Choice(NamedTuple):
    grouping: Grouping
    chosen_by: Literal["reference", "names", "sample"]
    # The share of the false alarms that is left if new images show the reference's own scenes.
    familiar_share: float = 1.0
    warnings: Sequence[str] = ()


def choose_grouping(
    look_alikes: LookAlikes, names: Sequence[str | None] | None = None, sample: Tensor | None = None
) -> Choice:
    """Choose by the `names` of each image's group, else by the features of a `sample` of recent
    images, else by the reference alone."""
    if names is not None:
        named = _named(look_alikes, names)
        warnings = [] if sample is None else _judge(_Matcher(look_alikes, sample), named)
        return Choice(named, "names", warnings=warnings)
    if sample is not None:
        return _by_sample(look_alikes, _Matcher(look_alikes, sample))
    usual = look_alikes.usual
    if not usual.supports_threshold(look_alikes.classes):
        raise _too_few_scenes(usual)
    return Choice(usual, "reference", _familiar_share(look_alikes))


class _Matcher:
    """Compares a sample's distances to the reference with those of held-out images."""

    def __init__(self, look_alikes: LookAlikes, sample: Tensor) -> None:
        if len(sample) < FEWEST_IN_SAMPLE:
            raise UnusableSample(
                f"A sample needs at least {FEWEST_IN_SAMPLE} readable images that are not in the "
                f"reference, and this one has {len(sample)}."
            )
        some = np.random.default_rng(0).permutation(len(sample))[:_MOST_COMPARED]
        points = F.normalize(sample.float(), dim=1).cpu()[some]
        self.classes = look_alikes.classes
        self.gaps = gaps(points, look_alikes.points)

    def __call__(self, grouping: Grouping) -> float:
        """Return how much of the sample lies in the lower part of the held-out distances, over
        how much should. Less than 1 means that held-out images seem too familiar."""
        bounds = np.quantile(_held_out_gaps(grouping, self.classes), _LOWER_PART)
        return float((self.gaps[:, None] <= bounds).mean() / _LOWER_PART.mean())

    def at_most(self, match: float) -> float:
        """Return the highest true match that a sample of this size could show as `match`."""
        hits = match * _LOWER_PART.mean() * len(self.gaps)
        return share_interval(hits, len(self.gaps), level=0.9)[1] / _LOWER_PART.mean()


def _by_sample(look_alikes: LookAlikes, match: _Matcher) -> Choice:
    """Take the grouping that the sample matches, and the coarsest if it matches several."""

    def matched(groupings: Iterable[Grouping]) -> list[tuple[float, Grouping]]:
        return [(match(g), g) for g in groupings if g.supports_threshold(look_alikes.classes)]

    tried = matched(look_alikes.up_to_usual())
    usual = tried[-1][0]
    # Strangers in the sample make every match worse, so go beyond the usual only on evidence.
    if match.at_most(usual) < _GOOD:
        # Holding out whole kinds would explain any number of strangers, and then catch none.
        coarser = matched(look_alikes.coarser())
        tried = tried[-1:] + [p for p in coarser if p[0] < _TOO_STRICT or usual < _UNCOVERED]
    if good := [pair for pair in tried if pair[0] >= _GOOD]:
        _, best = next((pair for pair in reversed(good) if pair[0] <= _CAUTIOUS), good[0])
    else:
        _, best = max(reversed(tried), key=lambda pair: pair[0])
    return Choice(best, "sample", warnings=_judge(match, best))


def _judge(match: _Matcher, grouping: Grouping) -> list[str]:
    """Refuse a sample that the reference does not cover, and warn of one that it covers in part."""
    found = match(grouping)
    if found < _UNCOVERED:
        raise UnusableSample(
            "The reference does not cover the sample: nearly all of its images are further from "
            "the reference than held-out reference images are. If they are normal, add images "
            "like them to the reference, from many scenes, or give some as the calibration set."
        )
    if found > _POOR or match.at_most(found) > _GOOD:
        return []
    return [
        f"About {round(100 * (1 - found), -1):.0f}% of the sample is unlike the reference. If "
        "those images are normal, expect more false alarms until some like them are added to it."
    ]


def _named(look_alikes: LookAlikes, names: Sequence[str | None]) -> Grouping:
    number: dict[object, int] = {}
    # An image without a name is a group of its own.
    groups = np.array(
        [number.setdefault(name or row, len(number)) for row, name in enumerate(names)]
    )
    near_copies = look_alikes.within(min(_NEAR_COPY, look_alikes.radius))
    grouping = dataclasses.replace(near_copies, groups=groups)
    if grouping.hides_classes(look_alikes.classes):
        raise CannotCalibrate(
            f"With the groups {text.some(number)}, holding out a group would hold out a whole "
            "class. Each class needs images from two groups or more."
        )
    return grouping


def _too_few_scenes(grouping: Grouping) -> CannotCalibrate:
    return CannotCalibrate(
        f"The reference's {len(grouping.groups):,} images show only about "
        f"{text.count(round(grouping.scenes()), 'scene')}, as the frames of a slow video do, so "
        "they cannot tell how much new images will differ. Add images of other scenes to each "
        "class, or give a calibration set (--calibration). If new images will show these same "
        "scenes, set the threshold with a sample of recent ones (--sample)."
    )


def _familiar_share(look_alikes: LookAlikes) -> float:
    if look_alikes.usual.scenes() == len(look_alikes.points):
        return 1.0
    apart, together = (
        _held_out_gaps(grouping, look_alikes.classes)
        for grouping in (look_alikes.usual, look_alikes.within(0))
    )
    bound = np.quantile(apart, 0.9)
    return min(float((together >= bound).mean() / (apart >= bound).mean()), 1.0)


def _held_out_gaps(grouping: Grouping, classes: np.ndarray) -> np.ndarray:
    """Return the distance from held-out images to the nearest image that may judge them."""
    folds, points, found = split(grouping.groups, classes), grouping.points, []
    for fold in np.unique(folds):
        held = np.random.default_rng(0).permutation(np.flatnonzero(folds == fold))[:_MOST_COMPARED]
        found.append(gaps(points[held], points[grouping.unlike(held)]))
        if sum(map(len, found)) >= _MOST_COMPARED:
            break
    return np.concatenate(found)
