"""A user's images, read once for all the runs that train on them."""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.fitting import Fitting, Groups, NeedsCalibration, group_names
from ood_engine.calibration.grouping import UnusableSample
from ood_engine.calibration.lookalikes import Grouping
from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import ImageSet, Item, report_skipped
from ood_engine.errors import UserError
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.probe import fit_probe
from ood_engine.training import inputs, splits
from ood_engine.training.frozen_blocks import FrozenBlocks
from ood_engine.training.splits import NO_ROWS, Split

log = logging.getLogger(__name__)
_HEAD_FOLDS, _NETWORK_FOLDS = 5, 3
_MOST_JUDGES = 1000  # calibration images that check a run
_ENOUGH_JUDGES = 2000  # held-out images, after which a head's further folds are skipped


@dataclass(frozen=True)
class Sets:
    """The images of a training run. `groups` and `sample` are as in `Detector.fit`."""

    reference: ImageSet
    calibration: Sequence[Item] = ()
    outliers: Sequence[Item] = ()
    known: Sequence[Item] = ()
    novel: Sequence[Item] = ()
    groups: Groups | None = None
    sample: Sequence[Item] = ()


class Plan(NamedTuple):
    """The run that makes the model, and the runs that make its fold models."""

    final: Split
    folds: list[Split]


class Loaded(NamedTuple):
    """Images in the form that the learner takes at some depth."""

    rows: np.ndarray  # ascending
    inputs: Tensor

    def take(self, rows: np.ndarray) -> Tensor:
        return self.inputs[np.searchsorted(self.rows, rows)]


class Outliers(NamedTuple):
    inputs: Tensor
    digests: list[str]  # none if they were generated


class TrainingSet:
    """Its rows are the distinct reference images, and then some calibration images.

    Only `rows` may train: an image that is also in a calibration, known or novel set never does.
    """

    def __init__(self, model: Model, sets: Sets, progress: Progress = silent) -> None:
        self.sets, self.progress, self.encoder = sets, progress, model.encoder
        encoded = encode(model.encoder, sets.reference.items, progress, "Reading the reference")
        report_skipped(encoded.failures)
        self.fitting = fitting = Fitting(model, encoded)
        self.base, self.digests = fitting.model, fitting.images.digests
        if len(self.base.classes) < 2:
            raise UserError("Training needs at least two classes: give each its own folder.")
        apart = [*sets.calibration, *sets.known, *sets.novel]
        self.kept_out = inputs.digests_of(apart, progress)
        self.items, self.features = list(fitting.images.items), fitting.reference.features
        self.labels = fitting.reference.labels.cpu().numpy()
        is_free = np.array([digest not in self.kept_out for digest in self.digests])
        self.rows = np.flatnonzero(is_free & (self.labels < len(self.base.classes)))
        if len(set(self.labels[self.rows])) < 2:
            raise UserError(
                "Too few reference images are left to train on, once those that calibrate or "
                "evaluate are set aside."
            )
        self.calibration_rows = self._add_calibration_images() if sets.calibration else NO_ROWS
        self.grouping = self._choose_grouping(encoded.digests)
        self._loaded: dict[bool | None, Loaded] = {}
        self._outliers: dict[bool | None, Outliers] = {}

    def _add_calibration_images(self) -> np.ndarray:
        some, stage = inputs.sample(self.sets.calibration, _MOST_JUDGES), "Reading the other sets"
        images = self.fitting.unfamiliar(encode(self.encoder, some, self.progress, stage))
        if not images.items:
            return NO_ROWS
        number = {name: position for position, name in enumerate(self.base.classes)}
        self.items += images.items
        self.features = torch.cat([self.features, self.features.new_tensor(images.features)])
        self.labels = np.r_[self.labels, [number.get(i.label or "", -1) for i in images.items]]
        return np.arange(len(self.digests), len(self.items))

    def _choose_grouping(self, digests: Sequence[str]) -> Grouping:
        fitting, sets = self.fitting, self.sets
        if sets.calibration:
            grouping = fitting.reference.look_alikes.usual
        else:
            names = None if sets.groups is None else group_names(sets.reference, sets.groups)
            recent = encode(self.encoder, sets.sample, self.progress) if sets.sample else None
            try:
                grouping = fitting.choose_grouping(names, digests, recent).grouping
            except UnusableSample:  # fitting the detector will say so
                grouping = fitting.choose_grouping(names, digests, None).grouping
        return grouping if grouping.groups.any() else fitting.reference.look_alikes.within(0)

    def plan(self, depth: str) -> Plan:
        """Return the runs that leave the new model with images to set its threshold on.

        The model learns from the whole reference and is cross-fitted, unless a network is tuned
        on a reference so large that it can spare a part.
        """
        if self.sets.calibration:
            return Plan(Split(self.rows, self.calibration_rows), [])
        if self.base.folds:
            return Plan(Split(self.rows), self._folds_of_base(depth))
        among = (self.grouping, self.labels, self.rows, self.fitting.unseen())
        if depth != "head" and (held := splits.hold_out(*among)):
            return Plan(held, [])
        folds = splits.cross_fitting(*among, _HEAD_FOLDS if depth == "head" else _NETWORK_FOLDS)
        earlier = np.cumsum([0] + [len(fold.known) for fold in folds])
        needed = [
            fold for fold, count in zip(folds, earlier, strict=False) if count < _ENOUGH_JUDGES
        ]
        return Plan(Split(self.rows), [fold for fold in needed if len(fold.train)])

    def _folds_of_base(self, depth: str) -> list[Split]:
        """The base has learnt from every image, so each fold goes on from the base's own twin."""
        if depth != "head" and self.is_tuned_on_all:
            raise NeedsCalibration(
                f"The network of {self.base.name} was tuned on the whole reference, so nothing "
                "would be left to set a threshold after tuning it again. Start from the original "
                "model, train only the head, or give a calibration set (--calibration)."
            )
        found = []
        for number, twin in enumerate(self.base.folds):
            train, known = (self.rows[mask[self.rows]] for mask in twin.masks(self.digests))
            if len(train) and len(known):
                found.append(Split(train, known, outlier_fold=number, start=twin))
        return found

    @property
    def is_tuned_on_all(self) -> bool:
        """Whether the base's network has learnt from every image that could set a threshold."""
        return self.base.has_tuned_folds and not self.sets.calibration

    @cached_property
    def hiding_classes(self) -> list[Split]:
        """Validation rounds. There are none if the base has its own classifier, which knows all."""
        if not self.base.probed:
            return []
        return splits.hiding_classes(self.grouping, self.labels, self.rows)

    @cached_property
    def _frozen_blocks(self) -> FrozenBlocks | None:
        return FrozenBlocks.find(self.encoder.for_images())

    def first_tuned(self, depth: str) -> str | None:
        """Return the block whose inputs stand in for pixels at this depth, if there is one."""
        frozen = self._frozen_blocks if depth == "blocks" else None
        return frozen.first_tuned if frozen else None

    def read(self, items: Sequence[Item], depth: str, stage: str) -> Tensor:
        """Return the readable `items` in the form that the learner takes at this depth."""
        found = inputs.read_inputs(self.encoder, items, depth != "head", self.progress, stage)
        return self._past_frozen_blocks(found[0], depth)

    def _past_frozen_blocks(self, pixels: Tensor, depth: str) -> Tensor:
        if len(pixels) and depth == "blocks" and self._frozen_blocks:
            return self._frozen_blocks(pixels, self.progress)
        return pixels

    def _form(self, depth: str) -> bool | None:
        """Depths that take their inputs in the same form share them."""
        return None if depth == "head" else self.first_tuned(depth) is None

    def _most_in_memory(self, depth: str) -> int:
        blank = torch.zeros(1, *self.encoder.for_images().preprocessing.input_shape).byte()
        return inputs.fits_in_memory(self._past_frozen_blocks(blank, depth))

    def images(self, depth: str) -> Loaded:
        """Return the images that train and judge: all of them, unless they outgrow memory."""
        if depth == "head":
            return Loaded(np.arange(len(self.items)), self.features)
        if (form := self._form(depth)) not in self._loaded:
            if len(self.rows) > (most := self._most_in_memory(depth)):
                log.warning("Training on %s, to fit memory.", text.count(most, "reference image"))
            rows = np.r_[inputs.sample(self.rows.tolist(), most), self.calibration_rows]
            found = self.read([self.items[row] for row in rows], depth, "Loading the reference")
            if len(found) < len(rows):
                raise UserError("The reference changed while it was being read. Try again.")
            self._loaded[form] = Loaded(rows, found)
        return self._loaded[form]

    def outliers(self, depth: str) -> Outliers:
        """Return the user's outliers, or else generated ones."""
        if (form := self._form(depth)) not in self._outliers:
            read = self._read_outliers if self.sets.outliers else self._generate_outliers
            found = read(depth)
            self._outliers[form] = found._replace(
                inputs=self._past_frozen_blocks(found.inputs, depth)
            )
        return self._outliers[form]

    def _read_outliers(self, depth: str) -> Outliers:
        items, as_pixels = self.sets.outliers, depth != "head"
        if as_pixels and len(items) > (most := self._most_in_memory(depth)):
            log.warning("Training on %s, to fit memory.", text.count(most, "outlier"))
            items = inputs.sample(items, most)
        barred, stage = self.kept_out | set(self.digests), "Reading the outliers"
        found, _, digests = inputs.read_inputs(
            self.encoder, items, as_pixels, self.progress, stage, without=barred
        )
        if not digests:
            raise UserError(
                "No outlier is usable: each is unreadable or also in another set. Remove the "
                "set to train on generated outliers."
            )
        return Outliers(found, digests)

    def _generate_outliers(self, depth: str) -> Outliers:
        # Pixels cost next to nothing, but features and activations take a forward pass each.
        fewest = 1000 if self._form(depth) else 0
        count = min(max(inputs.affordable(self.encoder, 12), fewest), 4000)
        known = [self.items[row] for row in self.rows]
        made = inputs.generated_outliers(self.encoder, known, depth != "head", count, self.progress)
        return Outliers(made, [])

    def start(self, split: Split) -> tuple[Model, Tensor, Tensor]:
        """Return the model that a run on `split` starts from, and each row's features and label.

        Its head has seen none of the images that will judge it.
        """
        model, features, labels = self.base, self.features, self.labels
        if split.start:
            features = split.start.features_of(self.digests, features)
            model = dataclasses.replace(model, head=split.start.head)
        if len(split.hidden):
            kept = np.unique(labels[split.train])
            labels = np.where(np.isin(labels, kept), np.searchsorted(kept, labels), -1)
            model = dataclasses.replace(model, classes=tuple(model.classes[at] for at in kept))
        numbers = torch.as_tensor(labels, device=features.device)
        if model.probed:
            head = fit_probe(features[split.train], numbers[split.train], len(model.classes))
            model = dataclasses.replace(model, head=head)
        return model, features, numbers
