"""One training run on one split, and how it does on the images that it was not shown."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ood_engine.models.fold_model import FoldModel
from ood_engine.models.heads import Head
from ood_engine.scorers import Reference, make_scorer
from ood_engine.scorers.held_out import HeldOut
from ood_engine.stats import metrics
from ood_engine.stats.before_after import ACCURACY, HELD_OUT_OUTLIERS, HIDDEN_CLASSES, Change
from ood_engine.training.inputs import sample
from ood_engine.training.recipes import RECIPES
from ood_engine.training.recipes.base import Examples
from ood_engine.training.run import Run
from ood_engine.training.settings import Settings
from ood_engine.training.splits import Split
from ood_engine.training.training_set import TrainingSet

_OUTLIER_FOLDS = 5
_MOST_FITTED_ON, _MOST_JUDGES, _MOST_OUTLIERS = 4000, 1000, 200
Figures = dict[str, tuple[float, int]]  # by name: a share, and the images that it is measured on


class Trial:
    """Sets `run` up for a split. Once that has finished, `changes` compares it with its start."""

    def __init__(self, data: TrainingSet, split: Split, settings: Settings) -> None:
        self._data, self._images = data, data.images(settings.depth)
        self._start, self._features, self._labels = data.start(split)
        self.train, self.known, self._hidden = (
            np.intersect1d(rows, self._images.rows)
            for rows in (split.train, split.known, split.hidden)
        )
        self._tunes_network = settings.depth != "head"
        self._checks_accuracy_only = split.outlier_fold is None
        self._own_features = self._tunes_network or bool(
            split.start and split.start.features is not None
        )
        features = self._features[self.train]
        inputs = self._images.take(self.train) if self._tunes_network else features
        outliers = self._held_outliers = inputs[:0]
        if RECIPES[settings.recipe].needs_outliers:
            outliers, self._held_outliers = _split_outliers(data, settings.depth, split)
        examples = Examples(features, self._labels[self.train], inputs, outliers)
        self.run = Run(self._start, examples, settings, data.first_tuned(settings.depth))
        self._outliers_before = self._encode(self._held_outliers)
        self._tuned: tuple[float, Tensor] | None = None

    def changes(self) -> list[Change]:
        """Return the accuracy, and the AUROC of `auto` on each stand-in for novel images."""
        if not len(self.known):
            return []
        head, outliers = self.run.learner.head, self._encode(self._held_outliers)
        after = self._measure(self._features_now(), outliers, head, self.run.notes)
        return [Change(what, self._before[what][0], *after[what]) for what in after]

    def fold_model(self) -> FoldModel:
        digests = np.array(self._data.digests)
        rows = np.r_[self.train, self.known]
        features = self._features_now()[rows[np.argsort(digests[rows])]]
        trained_on, held_out = (frozenset(digests[r].tolist()) for r in (self.train, self.known))
        head = self.run.learner.head.eval()
        return FoldModel(head, trained_on, held_out, features.cpu() if self._own_features else None)

    @cached_property
    def _before(self) -> Figures:
        start = self._start
        head = None if start.probed else start.head
        return self._measure(self._features, self._outliers_before, head, start.notes)

    def _features_now(self) -> Tensor:
        """Return features for all rows of the training set, of which this split's are current."""
        if not self._tunes_network:
            return self._features
        if self._tuned is None or self._tuned[0] != self.run.share:
            rows, features = np.r_[self.train, self.known, self._hidden], self._features.clone()
            if self._checks_accuracy_only:
                rows = self.known
            features[rows] = self._encode(self._images.take(rows))
            self._tuned = self.run.share, features
        return self._tuned[1]

    @torch.no_grad()
    def _encode(self, inputs: Tensor) -> Tensor:
        if not (self._tunes_network and len(inputs)):
            return inputs
        parts, size = [], self._data.encoder.batch_size
        for number, batch in enumerate(inputs.split(size)):
            self._data.progress("Checking on held-out images", number * size, len(inputs))
            parts.append(self.run.learner.features(batch))
        return torch.cat(parts)

    def _measure(
        self, features: Tensor, outliers: Tensor, head: Head | None, notes: Mapping[str, Any]
    ) -> Figures:
        rows = sample(self.train.tolist(), _MOST_FITTED_ON)
        classes = len(self._start.classes)
        training = notes.get("method"), notes.get("was_probe", False)
        reference = Reference(features[rows], self._labels[rows], classes, head, *training)
        known, labels = features[self.known], self._labels[self.known]
        figures: Figures = {}
        with torch.no_grad():
            guesses = (head or self._start.head)(known).logits.argmax(dim=1)  # type: ignore[misc]
        if len(right := (guesses == labels)[labels >= 0]):
            figures[ACCURACY] = float(right.float().mean()), len(right)
        hidden = features[sample(self._hidden.tolist(), _MOST_JUDGES)]
        novel = {HIDDEN_CLASSES: hidden, HELD_OUT_OUTLIERS: outliers}
        if novel := {what: found for what, found in novel.items() if len(found)}:
            reference.held_out = HeldOut.separate(reference, known, np.arange(len(known)))
            scorer = make_scorer("auto").fit(reference)
            familiar = scorer(reference.apply(known)).cpu().numpy()
            for what, found in novel.items():
                scores = scorer(reference.apply(found)).cpu().numpy()
                figures[what] = metrics.auroc(familiar, scores), len(scores)
        return figures


def _split_outliers(data: TrainingSet, depth: str, split: Split) -> tuple[Tensor, Tensor]:
    """Return those that train and those that judge. Generated ones are too easy to judge by."""
    outliers, digests = data.outliers(depth)
    if split.outlier_fold is None or len(digests) < _OUTLIER_FOLDS:
        return outliers, outliers[:0]
    # In runs of neighbouring files, which keeps most shots of one thing together.
    held = np.array_split(np.arange(len(outliers)), _OUTLIER_FOLDS)[split.outlier_fold]
    kept = np.setdiff1d(np.arange(len(outliers)), held)
    return outliers[kept], outliers[sample(held.tolist(), _MOST_OUTLIERS)]


def pooled(rounds: Sequence[Sequence[Change]]) -> list[Change]:
    """Return each figure's mean over several trials, weighted by their images."""
    found = []
    for what in dict.fromkeys(change.what for changes in rounds for change in changes):
        each = np.array([c[1:] for changes in rounds for c in changes if c.what == what])
        before, after = np.average(each[:, :2], axis=0, weights=each[:, 2]).tolist()
        found.append(Change(what, before, after, int(each[:, 2].sum())))
    return found
