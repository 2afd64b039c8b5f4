"""Simulated features, for which it is known what new images will be like."""

from typing import NamedTuple

import numpy as np

from ood_engine import Detector
from tests.samples import write_features

FRESH = 1000


class World(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray | None
    fresh: np.ndarray  # known images of new scenes
    novel: np.ndarray

    def flat(self):
        return self._replace(labels=None)

    def fit(self, folder, sample=None, **options):
        if sample is not None:
            options["sample"] = write_features(folder / "sample.npz", sample)
        return Detector.fit(write_features(folder / "a.npz", self.rows, self.labels), **options)


def flagged(detector, rows):
    scores = detector.scorer(detector.model.outputs(rows.astype(np.float32))).cpu().numpy()
    return float((scores > detector.threshold).mean())


def photos(kinds, scenes, shots=1, shake=0.0, width=48, apart=1.5, seed=0):
    """`scenes` of each kind, each shot several times with a `shake` between shots."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, apart, (kinds + 4, width))

    def draw(labels, repeats=1):
        rows = rng.normal(centres[labels]).repeat(repeats, axis=0)
        return rng.normal(rows, shake)

    labels = np.arange(kinds).repeat(scenes)
    fresh, novel = draw(np.arange(FRESH) % kinds), draw(kinds + np.arange(200) % 4)
    return World(draw(labels, shots), labels.repeat(shots), fresh, novel)


def video(kinds, clips, frames, memory, noise=0.0, seed=0):
    """`clips` of each kind, in which a frame keeps the share `memory` of the one before."""
    world, rng = photos(kinds, 1, shake=noise, seed=seed), np.random.default_rng(seed + 1)
    centres = np.array([world.fresh[kind::kinds].mean(axis=0) for kind in range(kinds)])
    path = rng.normal(size=(kinds * clips, frames, centres.shape[1]))
    for frame in range(1, frames):
        path[:, frame] = memory * path[:, frame - 1] + (1 - memory**2) ** 0.5 * path[:, frame]
    labels = np.arange(kinds).repeat(clips * frames)
    rows = rng.normal(centres[labels] + path.reshape(len(labels), -1), noise)
    return world._replace(rows=rows, labels=labels)


def fixed_camera(count, freedoms, noise, products=1, seed=0):
    """Parts that are all but identical, and lie a little differently each time."""
    rng = np.random.default_rng(seed)
    looks, moves = rng.normal(0, 5, (products, 48)), rng.normal(0, 0.3, (freedoms, 48))

    def draw(count, noise):
        placed = looks[np.arange(count) % products] + rng.uniform(-1, 1, (count, freedoms)) @ moves
        return rng.normal(placed, noise)

    return World(draw(count, noise), None, draw(FRESH, noise), draw(200, 0.4))
