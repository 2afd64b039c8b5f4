"""The positions of images, and of their classes' Gaussians, on a map."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Layout:
    xy: np.ndarray  # images x 2
    classes: list[str]  # those that have a Gaussian
    centres: np.ndarray  # classes x 2
    covariances: np.ndarray  # classes x 2 x 2
    gaussians: str  # the method whose Gaussians these are; empty if they were fitted in 2-D
    fitted: int  # how many images shaped the map; any others lie beside their nearest of those

    def outline(self, name: str, share: float, corners: int = 72) -> np.ndarray:
        """Return the closed ellipse that holds `share` of a class's Gaussian, as corners x 2."""
        at = self.classes.index(name)
        angles = np.linspace(0, 2 * np.pi, corners)
        circle = _radius(share) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return self.centres[at] + circle @ np.linalg.cholesky(self.covariances[at]).T

    def coverage(self, rows: np.ndarray, labels: ArrayLike, share: float) -> float | None:
        """Return the share of `rows` inside their class's ellipse, or None if none has one."""
        held = []
        for at, name in enumerate(self.classes):
            offsets = self.xy[rows[np.asarray(labels) == name]] - self.centres[at]
            squared = (offsets @ np.linalg.inv(self.covariances[at]) * offsets).sum(axis=1)
            held += (squared <= _radius(share) ** 2).tolist()
        return float(np.mean(held)) if held else None

    def within(self, outline: ArrayLike) -> np.ndarray:
        """Return whether each image lies inside a polygon, by the even-odd rule."""
        corners = np.asarray(outline, float).reshape(-1, 2)
        x, y = self.xy.T
        inside = np.zeros(len(x), bool)
        for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            level = np.flatnonzero((y0 > y) != (y1 > y))
            inside[level] ^= x[level] < x0 + (y[level] - y0) * (x1 - x0) / (y1 - y0)
        return inside


def _radius(share: float) -> float:
    """Return the radius, in standard deviations, that holds `share` of a 2-D Gaussian."""
    return float(np.sqrt(-2 * np.log(1 - share)))
