"""Explains single images against one model and its reference."""

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from ood_engine.data import content, quality
from ood_engine.data.items import Item
from ood_engine.errors import UserError
from ood_engine.explain import regions
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.heat import over_image
from ood_engine.models.model import Model
from ood_engine.models.patch_encoder import PatchEncoder
from ood_engine.models.preprocessing import as_batch
from ood_engine.models.uncertainty import split_uncertainty
from ood_engine.stats.batch_tests import unit
from ood_engine.stats.neighbours import nearest

T = TypeVar("T")
_SPOILT = 8
_REFERENCE_GONE = "The reference's pictures can no longer be read."


class Explainer:
    """The reference is given as its `features`, and `item_at`, which finds a row's image."""

    def __init__(self, model: Model, features: np.ndarray, item_at: Callable[[int], Item]) -> None:
        self._model, self._item_at = model, item_at
        self._reference = model.outputs(features)

    def neighbours(self, features: np.ndarray, count: int, but: int = -1) -> dict[int, float]:
        """Return the cosine similarity of the nearest reference images by row, except row `but`."""
        query = self._model.outputs(features[None]).unit
        similarities, rows = (
            top[0].tolist() for top in nearest(query, self._reference.unit, count + 1)
        )
        found = [(row, s) for row, s in zip(rows, similarities, strict=True) if row != but]
        return dict(found[:count])

    def top_classes(self, features: np.ndarray, count: int = 5) -> dict[str, float]:
        probabilities = self._model.outputs(features[None]).logits[0].softmax(dim=0)
        shares, numbers = (
            top.tolist() for top in probabilities.topk(min(count, len(probabilities)))
        )
        return {self._model.classes[n]: share for n, share in zip(numbers, shares, strict=True)}

    def uncertainty(self, features: np.ndarray) -> tuple[float, float]:
        """Return the median (data, distributional) uncertainty of rows of `features`."""
        split = split_uncertainty(self._model.outputs(features).logits)
        return float(split.data.median()), float(split.distributional.median())

    def pixels(self, item: Item) -> np.ndarray:
        """Return exactly what the network sees of an image."""
        return self._encoder.preprocessing.pixels(content.load(item))

    def heat(self, item: Item, neighbours: Sequence[int], size: tuple[int, int]) -> np.ndarray:
        """Estimate from 0 to 1 where an image is least like its `neighbours` in the reference.

        `size` is the width and height of the map, which covers the whole image.
        """
        images = encode(self._patches, [item, *map(self._item_at, neighbours)])
        if images.errors[0]:
            raise UserError(images.errors[0])
        if images.local is None or len(images.local) < 2:
            raise UserError(_REFERENCE_GONE)
        grid = regions.estimate(images.local[0], images.local[1:])
        return over_image(grid, self._encoder.preprocessing, size).clip(0, 1)

    def gap_to_spoilt(self, features: np.ndarray, readings: Sequence[quality.Reading]) -> float:
        """Return how far a poor picture is from reference pictures that are spoilt as it is.

        It is the cosine distance to the nearest of its neighbours and of some others, since a
        flaw may have led it to the wrong neighbours.
        """
        others = np.random.default_rng(0).permutation(len(self._reference))[:_SPOILT].tolist()
        spoilt = self._of_readable(
            lambda row: quality.spoil_like(self._pixels_at(row), readings),
            list({*self.neighbours(features, _SPOILT), *others}),
        )
        known = self._encoder(as_batch(spoilt, self._encoder.device)).cpu().numpy()
        return float(1 - (unit(known) @ unit(features[None])[0]).max())

    @property
    def _encoder(self) -> ImageEncoder:
        return self._model.encoder.for_images("Showing a picture")

    @cached_property
    def _patches(self) -> PatchEncoder:
        return PatchEncoder.of(self._encoder)

    def _pixels_at(self, row: int) -> np.ndarray:
        return self.pixels(self._item_at(row))

    def _of_readable(self, work: Callable[[int], T], rows: Sequence[int]) -> list[T]:
        results = []
        for row in rows:
            with contextlib.suppress(UserError):  # moved or deleted since it was encoded
                results.append(work(row))
        if not results:
            raise UserError(_REFERENCE_GONE)
        return results
