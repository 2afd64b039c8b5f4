"""Fitting a model's head to a reference, and scoring known images that nothing was fitted on."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from ood_engine.calibration.lookalikes import look_alike_groups, split
from ood_engine.calibration.p_values import Calibration
from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.errors import UserError
from ood_engine.models.encoded import Encoded
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.spec import AnyModel, load_model
from ood_engine.scorers import Reference, Scorer
from ood_engine.stats import metrics

ONE_CLASS = "reference"
_ENOUGH_HELD_OUT = 4000
_FIRST_LOOK = 200


class NeedsCalibration(UserError):
    """The model has, or may have, learnt from every image that could calibrate it."""


class HeldOut(NamedTuple):
    """Known images scored by a model and scorers that were not fitted on them."""

    scores: list[np.ndarray]  # for each scorer
    groups: np.ndarray
    reference_rows: np.ndarray | None  # None if they come from a calibration set
    accuracy: float | None

    def calibration(self, position: int) -> Calibration:
        return Calibration.of(self.scores[position], self.groups)


def reference_of(model: Model, features: np.ndarray, labels: Iterable[str]) -> Reference:
    """Classes that the model's head does not know are numbered after its logits."""
    number = {name: position for position, name in enumerate(model.classes)}
    numbers = [number.setdefault(label, len(number)) for label in labels]
    return Reference(
        torch.as_tensor(features, device=model.encoder.device),
        torch.tensor(numbers, device=model.encoder.device),
        len(model.classes),
        model.head,
        model.notes.get("method"),
    )


class Fitting:
    """`model` with a head for the reference `images`, in which exact duplicates count once."""

    def __init__(self, model: Model, images: Encoded) -> None:
        self.images = images.distinct()
        self.duplicates = int(images.ok.sum()) - len(self.images.items)
        if len(self.images.items) < 2:
            unread = text.some(f"{name}: {reason}" for name, reason in images.failures)
            cause = f" Could not read {unread}." if unread else ""
            raise UserError(f"The reference needs at least two different images.{cause}")
        self.labels = [item.label or ONE_CLASS for item in self.images.items]
        names = set(self.labels)
        if model.probed or model.head is None:
            model = dataclasses.replace(model, head=None, classes=tuple(sorted(names)), probed=True)
        elif not names & set(model.classes):
            if len(names) > 1:
                raise UserError(
                    f"The reference's classes ({text.some(sorted(names))}) are not the "
                    f"model's ({text.some(model.classes)})."
                )
            self.labels = model.predictions(model.outputs(self.images.features)).tolist()
        self.reference = reference_of(model, self.images.features, self.labels)
        self.model = dataclasses.replace(model, head=self.reference.head)

    def own_accuracy(self) -> float | None:
        """Return the accuracy of the model's own classifier on the reference.

        A low value usually means a wrong class order or normalisation.
        """
        if self.model.probed:
            return None
        return self._accuracy(self.model.predictions(self.reference.outputs), self.images)

    def warnings(self) -> list[str]:
        found = []
        if self.duplicates:
            copies = text.count(self.duplicates, "exact duplicate")
            found.append(f"The reference holds {copies}. Each image counts once.")
        own = self.own_accuracy()
        if own is not None and own < (1 + 1 / len(self.model.classes)) / 2:
            found.append(
                f"The model gets only {text.percent(own)} of the reference right. Check the order "
                "of its classes, its input size and its normalisation."
            )
        return found

    def hold_out(
        self, scorers: Sequence[Scorer], calibration: Encoded | None, progress: Progress = silent
    ) -> HeldOut:
        """Score the `calibration` images, or else cross-fit the reference."""
        if calibration is not None:
            return self._on_separate(scorers, calibration)
        return self._cross_fitted(scorers, self.unseen(), progress)

    def unseen(self) -> np.ndarray:
        """Which reference images the model has not learnt from. It is an error if none."""
        seen = self.model.trained_on
        unseen = np.array([seen is not None and d not in seen for d in self.images.digests])
        if unseen.any():
            return unseen
        vouch = ", or state that it has not seen these (--unseen-reference)" if seen is None else ""
        raise NeedsCalibration(
            f"{self.model.name} {'may have been' if seen is None else 'was'} trained on the "
            "reference, which would then look too familiar to set a threshold. Give known "
            f"images that it has not seen as the calibration set (--calibration){vouch}."
        )

    def _on_separate(self, scorers: Sequence[Scorer], images: Encoded) -> HeldOut:
        images = images.distinct(without={*self.images.digests, *(self.model.trained_on or ())})
        if not images.items:
            raise UserError(
                "No calibration image is usable: each is unreadable, in the reference, or was "
                "used to train the model."
            )
        outputs = self.model.outputs(images.features)
        groups = look_alike_groups(torch.as_tensor(images.features), outputs.logits.argmax(dim=1))
        scores = [scorer(outputs).cpu().numpy() for scorer in scorers]
        return HeldOut(
            scores, groups, None, self._accuracy(self.model.predictions(outputs), images)
        )

    def _cross_fitted(
        self, scorers: Sequence[Scorer], unseen: np.ndarray, progress: Progress
    ) -> HeldOut:
        reference = self.reference
        groups = reference.groups if reference.groups.any() else np.arange(len(reference))
        folds = split(groups, reference.labels.cpu().numpy())
        wanted = min(int(unseen.sum()), _ENOUGH_HELD_OUT)
        held: list[np.ndarray] = []
        predicted, scores = [], []
        for fold in np.unique(folds[unseen]):
            done = sum(map(len, held))
            if done >= wanted:
                break
            progress("Calibrating", done, wanted)
            rest = reference.subset(np.flatnonzero(folds != fold))
            held.append(np.flatnonzero(unseen & (folds == fold)))
            outputs = rest.apply(reference.features[held[-1]])
            predicted.append(self.model.predictions(outputs))
            scores.append([scorer.refit(rest)(outputs).cpu().numpy() for scorer in scorers])
        rows = np.concatenate(held)
        return HeldOut(
            [np.concatenate(by_fold) for by_fold in zip(*scores, strict=True)],
            groups[rows],
            rows,
            self._accuracy(np.concatenate(predicted), self.images.take(rows)),
        )

    def _accuracy(self, predicted: np.ndarray, images: Encoded) -> float | None:
        return metrics.accuracy(predicted, [i.label for i in images.items], self.model.classes)


class ReferenceCheck(NamedTuple):
    """What can be said of the model and the reference before any threshold is set."""

    accuracy: float | None = None  # of the model's own classifier
    warnings: Sequence[str] = ()
    is_sample: bool = False  # True for the early check, on a part of a large reference


class FittedMethod(NamedTuple):
    scorer: Scorer
    calibration: Calibration
    reference_scores: np.ndarray  # NaN where the image was not held out


@dataclasses.dataclass(frozen=True)
class Fitted:
    """A model with its head, and each method with its calibration."""

    model: Model
    reference: Reference
    images: Encoded  # the reference's distinct, readable images
    labels: list[str]  # the class of each of those
    calibration_images: Encoded | None  # None if the reference was cross-fitted
    methods: list[FittedMethod]
    held_out_accuracy: float | None
    skipped: dict[str, list[Skipped]]  # under "reference" and "calibration"

    @property
    def fitted_on(self) -> frozenset[str]:
        """Digests of the reference and calibration images."""
        separate = self.calibration_images.digests if self.calibration_images else []
        return frozenset(self.images.digests + separate)


def fit(
    model: AnyModel,
    reference: ImageSet,
    choose_scorers: Callable[[Reference], Sequence[Scorer]],
    calibration: ImageSet | None = None,
    *,
    progress: Progress = silent,
    on_check: Callable[[ReferenceCheck], None] = lambda check: None,
) -> Fitted:
    """Fit and calibrate scorers. `Detector.fit` and the app both go through here.

    `on_check` is called early, so that a wrong set-up shows before the long work, and even if
    no threshold can be set.
    """
    progress("Loading the model", 0, 0)
    loaded = load_model(model, reference)
    if early := _on_a_sample(loaded, reference.items):
        on_check(ReferenceCheck(early.own_accuracy(), early.warnings(), is_sample=True))
    encoded = encode(loaded.encoder, reference.items, progress, "Reading the reference")
    skipped = {"reference": reference.skipped + encoded.failures}
    progress("Fitting", 0, 0)
    fitting = Fitting(loaded, encoded)
    on_check(ReferenceCheck(fitting.own_accuracy(), fitting.warnings()))
    scorers = [scorer.fit(fitting.reference) for scorer in choose_scorers(fitting.reference)]

    separate = None
    if calibration is not None:
        known = encode(loaded.encoder, calibration.items, progress, "Reading the calibration set")
        skipped["calibration"] = calibration.skipped + known.failures
        separate = known.readable()
    held_out = fitting.hold_out(scorers, separate, progress)
    methods = []
    for position, scorer in enumerate(scorers):
        scores = np.full(len(fitting.reference), np.nan)
        if held_out.reference_rows is not None:
            scores[held_out.reference_rows] = held_out.scores[position]
        methods.append(FittedMethod(scorer, held_out.calibration(position), scores))
    return Fitted(
        fitting.model,
        fitting.reference,
        fitting.images,
        fitting.labels,
        separate,
        methods,
        held_out.accuracy,
        skipped,
    )


def _on_a_sample(model: Model, items: Sequence[Item]) -> Fitting | None:
    """An own head on a sample of a large reference, so that a wrong set-up shows at once."""
    if model.head is None or model.probed or len(items) < 2 * _FIRST_LOOK:
        return None
    sample = encode(model.encoder, items[:: len(items) // _FIRST_LOOK]).distinct()
    return Fitting(model, sample) if len(sample.items) > 1 else None
