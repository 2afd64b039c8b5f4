"""Scores of known images by scorers that were not fitted on them."""

import copy
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from ood_engine.calibration.lookalikes import FOLDS, Grouping, split
from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import Item
from ood_engine.models.encoder import Encoder
from ood_engine.models.heads import Head, Outputs
from ood_engine.scorers.reference import Reference

if TYPE_CHECKING:
    from ood_engine.scorers.base import Scorer

# Splits are repeated until this many images are scored, and a large reference stops there.
_ENOUGH, _MOST_SPLITS = 4000, 3
# Costly fits stop sooner: beyond this much work (see `_work`), once `_FEWEST` images are scored.
_MOST_WORK, _FEWEST = 3e10, 1000


class Fold:
    """Known images that are held out, and the part of the reference that judges them.

    `held_rows` and `fit_rows` are positions in the whole reference. For a separate calibration
    set, `held_rows` is None and `fit_rows` are all rows.
    """

    def __init__(
        self,
        reference: Reference,
        fit_rows: np.ndarray,
        held_rows: np.ndarray | None,
        features: Tensor | None = None,
    ) -> None:
        self.fit_rows, self.held_rows = fit_rows, held_rows
        self._reference, self._features = reference, features
        self._head: Head | None = None
        self._scores: dict[str, np.ndarray] = {}
        self.predicted: Tensor | None = None  # the likeliest class of each held-out image
        self.images: tuple[Encoder, Sequence[Item]] | None = None  # see `HeldOut.give_images`

    @cached_property
    def fitted_on(self) -> Reference:
        if self.held_rows is None:
            return self._reference
        rest = self._reference.subset(self.fit_rows)
        rest.head = self._head = self._head or rest.head
        return rest

    @cached_property
    def outputs(self) -> Outputs:
        """The held-out images as the head of `fitted_on` sees them."""
        held = (
            self._reference.features[self.held_rows] if self._features is None else self._features
        )
        outputs = self.fitted_on.apply(held)
        self.predicted = outputs.logits.argmax(dim=1)
        return outputs

    @cached_property
    def probed(self) -> "Fold":
        """The same fold under a probe, in place of the model's own head."""
        return Fold(self._reference.probed, self.fit_rows, self.held_rows, self._features)

    def scores(self, scorer: "Scorer") -> np.ndarray:
        """Return the held-out images' scores. They are computed once, whoever asks."""
        key = json.dumps(scorer.describe())
        if key not in self._scores:
            self._scores[key] = scorer.score_fold(self)
        return self._scores[key]

    def release(self) -> None:
        """Free the fold's copy of the reference. Its head and its scores are kept."""
        for name in ("fitted_on", "outputs"):
            self.__dict__.pop(name, None)
        if "probed" in self.__dict__:
            self.probed.release()


class HeldOut:
    """The folds that calibrate a detector: one or more splits of the same known images.

    Every array follows `rows`, the held-out positions in the reference, or else the images of the
    calibration set.
    """

    def __init__(
        self, splits: list[list[Fold]], groups: np.ndarray, progress: Progress = silent
    ) -> None:
        self.splits, self.progress = splits, progress
        held = [fold.held_rows for fold in splits[0] if fold.held_rows is not None]
        self.rows = np.sort(np.concatenate(held)) if held else None
        self.groups = groups if self.rows is None else groups[self.rows]

    @classmethod
    def of(cls, reference: Reference) -> "HeldOut":
        """Return the folds that the fitting path has given `reference`, or else the usual ones."""
        if reference.held_out is None:
            reference.held_out = cls.cross_fitted(reference, reference.look_alikes.usual)
        return reference.held_out

    @classmethod
    def separate(
        cls, reference: Reference, features: Tensor, groups: np.ndarray, progress: Progress = silent
    ) -> "HeldOut":
        """Hold out the images of a calibration set, which have the given `features`."""
        return cls([[Fold(reference, np.arange(len(reference)), None, features)]], groups, progress)

    @classmethod
    def cross_fitted(
        cls,
        reference: Reference,
        grouping: Grouping,
        unseen: np.ndarray | None = None,
        strangers: np.ndarray | None = None,
        progress: Progress = silent,
    ) -> "HeldOut":
        """Hold out the reference fold by fold.

        Only images in the mask `unseen` are scored, and no fold is fitted on the rows `strangers`.
        """
        if not grouping.groups.any():
            grouping = reference.look_alikes.within(0)
        unseen = np.ones(len(reference), bool) if unseen is None else unseen
        labels, work = reference.labels.cpu().numpy(), _work(reference)
        # Smaller folds leave a fit more like the whole one, and a large reference can afford them.
        count = 2 * FOLDS if unseen.sum() >= 2 * FOLDS * _FEWEST else FOLDS
        splits: list[list[Fold]] = []
        scored = 0

        def has_enough() -> bool:
            spent = work * sum(map(len, splits))
            is_costly = spent + work > _MOST_WORK and scored >= min(_FEWEST, unseen.sum())
            return scored >= _ENOUGH or is_costly

        while len(splits) < _MOST_SPLITS and not has_enough():
            folds = split(grouping.groups, labels, count, seed=len(splits))
            splits.append([])
            for fold in np.unique(folds[unseen]):
                if len(splits) == 1 and has_enough():  # later splits must hold out the same images
                    break
                held = np.flatnonzero(unseen & (folds == fold))
                others = grouping.unlike(held)
                trusted = others if strangers is None else np.setdiff1d(others, strangers)
                splits[-1].append(Fold(reference, trusted if len(trusted) else others, held))
                scored += len(held)
        return cls(splits, grouping.groups, progress)

    def probed(self) -> "HeldOut":
        """Return the same folds under probes, in place of the model's own head."""
        other = copy.copy(self)
        other.splits = [[fold.probed for fold in folds] for folds in self.splits]
        return other

    def scores(self, scorers: Sequence["Scorer"]) -> list[np.ndarray]:
        """Return each scorer's held-out scores, averaged over the splits."""
        for number, folds in enumerate(self.splits):
            for done, fold in enumerate(folds, start=number * len(folds)):
                self.progress("Calibrating", done, sum(map(len, self.splits)))
                for scorer in scorers:
                    if not (number and scorer.costly):  # a costly one makes do with the first split
                        fold.scores(scorer)
                fold.release()

        def averaged(scorer: "Scorer") -> np.ndarray:
            splits = self.splits[:1] if scorer.costly else self.splits
            return average_splits([self._join(s, lambda fold: fold.scores(scorer)) for s in splits])

        return [averaged(scorer) for scorer in scorers]

    def give_images(self, encoder: Encoder, items: Sequence[Item]) -> None:
        """Tell the folds of the first split their images, for scorers that need the pixels."""
        for fold in self.splits[0]:
            own = items
            if self.rows is not None and fold.held_rows is not None:
                own = [items[position] for position in np.searchsorted(self.rows, fold.held_rows)]
            fold.images = encoder, own

    def predicted(self) -> np.ndarray:
        """Return the number of each held-out image's likeliest class."""

        def of_fold(fold: Fold) -> np.ndarray:
            found = fold.outputs.logits.argmax(dim=1) if fold.predicted is None else fold.predicted
            fold.release()
            return found.cpu().numpy()

        return self._join(self.splits[0], of_fold)

    def _join(self, folds: list[Fold], values: Callable[..., np.ndarray]) -> np.ndarray:
        joined = np.concatenate([values(fold) for fold in folds])
        held = [fold.held_rows for fold in folds if fold.held_rows is not None]
        return joined[np.argsort(np.concatenate(held))] if held else joined


def average_splits(splits: list[np.ndarray]) -> np.ndarray:
    """Rank the images by their mean score, and give each rank its mean score over the splits.

    The mean scores themselves would be less spread out than the scores of new images are.
    """
    averaged = np.empty_like(splits[0])
    averaged[np.argsort(np.mean(splits, axis=0))] = np.sort(splits).mean(axis=0)
    return averaged


def _work(reference: Reference) -> float:
    """Estimate the multiplications that one fit takes: covariances, and the steps of a probe."""
    count, width = reference.features.shape
    steps = 0 if reference.own_head else 40 * reference.classes
    return width * (count * (width + steps) + width**2)
