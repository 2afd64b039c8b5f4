"""What a detector remembers of its held-out known images, to test whole batches against them."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ood_engine.stats import batch_tests

_MOST_KEPT = 1000
# Quantiles of the distance from an image to the nearest one of another look-alike group.
_LEAST_RADIUS, _MOST_RADIUS, _FAR = 0.2, 0.75, 0.95
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Baseline:
    """It holds features and numbers, and no pictures. Distances are cosine distances."""

    features: np.ndarray
    scores: np.ndarray  # a row for each image; while fitting, a column for each method
    scene_radius: float  # images this close are shots of one scene
    far: float  # an image this far from another does not resemble it
    quality: np.ndarray  # `quality.measure` of some reference pictures; no rows without pictures
    # The network has learnt from these images, so new ones lie elsewhere even if they are known.
    is_learnt: bool = False

    @classmethod
    def of(
        cls, features: np.ndarray, scores: np.ndarray, groups: np.ndarray, quality: np.ndarray
    ) -> "Baseline":
        """Keep a sample of held-out images. `groups` are the look-alikes that were held out."""
        order = np.random.default_rng(0).permutation(len(features))
        kept = np.sort(
            order[np.isnan(scores[order]).sum(axis=1).argsort(kind="stable")][:_MOST_KEPT]
        )
        features, scores, groups = features[kept], scores[kept], groups[kept]
        points = batch_tests.unit(features)
        if len(np.unique(groups)) < 2:
            return cls(features, scores, _ROUNDING, 2.0, quality)
        gaps = 1 - np.where(groups[:, None] == groups, -1, points @ points.T).max(axis=1)
        least, most, far = np.quantile(gaps, [_LEAST_RADIUS, _MOST_RADIUS, _FAR]).tolist()
        # The radius that leaves as many scenes as there are groups. It has a floor, since a
        # reference without bursts says nothing about those to come.
        joins = len(groups) - len(np.unique(groups))
        radius = float(batch_tests.tree(points)[joins - 1, 2]) if joins else 0.0
        return cls(features, scores, max(min(radius, most), least, _ROUNDING), far, quality)

    def of_method(self, column: int) -> "Baseline":
        """Return it with the scores of one method, which may not have scored every image."""
        scored = ~np.isnan(self.scores[:, column])
        features = self.features if scored.all() else self.features[scored]
        return dataclasses.replace(self, features=features, scores=self.scores[scored, column])

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            field.name: np.array(getattr(self, field.name)) for field in dataclasses.fields(self)
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Baseline":
        fields: dict[str, Any] = {name: a if a.ndim else a.item() for name, a in arrays.items()}
        return cls(**fields)

    @cached_property
    def points(self) -> np.ndarray:
        return batch_tests.unit(self.features)

    def gaps(self, features: np.ndarray) -> np.ndarray:
        """Return the distance from each row of `features` to the nearest image here."""
        parts = np.array_split(np.arange(len(features)), 1 + len(features) // 4096)
        nearest = [(batch_tests.unit(features[rows]) @ self.points.T).max(axis=1) for rows in parts]
        return 1 - np.concatenate(nearest)
