"""Fitting a model's head to a reference, and scoring known images that nothing was fitted on."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from ood_engine.calibration import flaws
from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.grouping import Choice, choose_grouping
from ood_engine.calibration.lookalikes import look_alike_groups
from ood_engine.calibration.looking_for import Aim, choose_aim
from ood_engine.calibration.p_values import Calibration
from ood_engine.calibration.strangers import Strangers, find_strangers
from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.data.roles import ONE_CLASS
from ood_engine.errors import UserError
from ood_engine.models.encoded import Encoded
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.patch_encoder import PatchEncoder
from ood_engine.models.pictures import reference_quality
from ood_engine.models.spec import AnyModel, load_model
from ood_engine.scorers import Reference, Scorer
from ood_engine.scorers.held_out import Fold, HeldOut
from ood_engine.scorers.patches import why_no_patches
from ood_engine.stats import metrics

_FIRST_LOOK = 200
# The name of a list's column, "folder" for each image's subfolder, or a name for each image.
Groups = str | Sequence[object]


class NeedsCalibration(UserError):
    """The model has, or may have, learnt from every image that could calibrate it."""


def reference_of(model: Model, features: np.ndarray, labels: Iterable[str]) -> Reference:
    """Return what scorers are fitted on. Classes that the head lacks are numbered last."""
    number = {name: position for position, name in enumerate(model.classes)}
    numbers = [number.setdefault(label, len(number)) for label in labels]
    return Reference(
        torch.as_tensor(features, device=model.encoder.device),
        torch.tensor(numbers, device=model.encoder.device),
        len(model.classes),
        model.head,
        model.notes.get("method"),
        model.notes.get("was_probe", False),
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
        # Fold models serve the reference that they were made on, and no other.
        digests = set(self.images.digests)
        by_folds = sum(len(twin.held_out & digests) for twin in model.folds)
        is_other = by_folds <= len(digests - (model.trained_on or set()))
        self._model = dataclasses.replace(model, folds=()) if is_other else model

    @cached_property
    def model(self) -> Model:
        """The model with the head of `reference`."""
        return dataclasses.replace(self._model, head=self.reference.head)

    def without(self, rows: np.ndarray) -> Reference:
        """Return the reference without `rows`, and make its head that of `model`."""
        if not len(rows):
            return self.reference
        rest = self.reference.subset(np.setdiff1d(np.arange(len(self.reference)), rows))
        self.reference.head = rest.head
        return rest

    def own_accuracy(self) -> float | None:
        """Return the accuracy of the model's own classifier on the reference.

        A low value usually means a wrong class order or normalisation.
        """
        if self._model.probed:
            return None
        return self.accuracy(self.reference.outputs.logits.argmax(dim=1).tolist(), self.images)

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

    def unseen(self) -> np.ndarray:
        """Return a mask of the images that the model, or one of its fold models, has not learnt
        from. There must be some."""
        seen = self._model.trained_on
        if seen is not None:
            seen = seen.difference(*(twin.held_out for twin in self._model.folds))
        unseen = np.array([seen is not None and d not in seen for d in self.images.digests])
        if unseen.any():
            return unseen
        vouch = ", or state that it has not seen these (--unseen-reference)" if seen is None else ""
        raise NeedsCalibration(
            f"{self._model.name} {'may have been' if seen is None else 'was'} trained on the "
            "reference, which would then look too familiar to set a threshold. Give known "
            f"images that it has not seen as the calibration set (--calibration){vouch}."
        )

    def choose_grouping(
        self, names: Sequence[str | None] | None, digests: Sequence[str], sample: Encoded | None
    ) -> Choice:
        """Decide which images are held out together. `names` of groups follow the `digests`."""
        self.unseen()  # refuses a model that has seen every image
        if names is not None:
            name_of = dict(zip(digests, names, strict=True))
            names = [name_of[digest] for digest in self.images.digests]
        features = None if sample is None else torch.as_tensor(self.unfamiliar(sample).features)
        choice = choose_grouping(self.reference.look_alikes, names, features)
        self.reference.known_groups = choice.grouping.groups
        return choice

    def unfamiliar(self, images: Encoded) -> Encoded:
        """Return those of `images` that neither the reference nor the model's training holds."""
        return images.distinct(without={*self.images.digests, *(self._model.trained_on or ())})

    def accuracy(self, predicted: Iterable[int], images: Encoded) -> float | None:
        """Return the share of `images` whose class has the `predicted` number."""
        classes = self._model.classes
        labels = [item.label for item in images.items]
        return metrics.accuracy([classes[number] for number in predicted], labels, classes)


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
    reference: Reference  # a row for each of `images`, strangers included
    images: Encoded  # the reference's distinct, readable images
    labels: list[str]  # the class of each of those
    calibration_images: Encoded | None  # None if the reference was cross-fitted
    methods: list[FittedMethod]
    held_out_accuracy: float | None
    skipped: dict[str, list[Skipped]]  # under "reference", "calibration" and "sample"
    strangers: np.ndarray  # rows of `images` that no head or scorer was fitted on, oddest first
    held_out: HeldOut  # the folds that calibrated the methods
    choice: Choice | None  # how the reference was grouped; None with a calibration set
    aim: Aim
    held_out_images: Encoded
    held_out_scores: np.ndarray  # those images x methods; NaN where a method scored only some

    @cached_property
    def baseline(self) -> Baseline:
        """What whole batches are tested against, with a column of scores for each method."""
        quality = reference_quality(self.model.encoder, self.images)
        features = self.held_out_images.features
        baseline = Baseline.of(features, self.held_out_scores, self.held_out.groups, quality)
        is_learnt = self.model.has_tuned_folds and self.choice is not None
        return dataclasses.replace(baseline, is_learnt=is_learnt)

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
    sample: ImageSet | None = None,
    groups: Groups | None = None,
    vouched: Iterable[Item] = (),
    looking_for: str = "kinds",
    with_patches: bool = False,
    progress: Progress = silent,
    on_check: Callable[[ReferenceCheck], None] = lambda check: None,
) -> Fitted:
    """Fit and calibrate scorers. `Detector.fit` and the app both go through here.

    Without a `calibration` set the reference is held out in groups, which `groups` may name or a
    `sample` of recent images may choose. Reference images that are `vouched` for are never left out
    as strangers. `on_check` is called early, so that a wrong set-up shows before the long work, and
    even if no threshold can be set.

    If the aim turns out to include flaws, or `with_patches`, the patch scorers follow the chosen
    ones among the methods. They build on `auto`, which must then be chosen.
    """
    if calibration is not None and (sample is not None or groups is not None):
        raise UserError(
            "A calibration set fixes the threshold by itself. Leave out either it, or the sample "
            "and the groups."
        )
    names = None if groups is None else group_names(reference, groups)
    progress("Loading the model", 0, 0)
    loaded = load_model(model, reference, calibration, progress)
    if early := _on_a_sample(loaded, reference.items):
        on_check(ReferenceCheck(early.own_accuracy(), early.warnings(), is_sample=True))
    aim = choose_aim(looking_for, loaded, reference.items, progress)
    patches = None
    if aim.looking_for != "kinds" or (with_patches and not why_no_patches(loaded.encoder)):
        patches = PatchEncoder.of(loaded.encoder.for_images("Looking for flaws"))
    skipped = {}

    def read(images: ImageSet, role: str, called: str) -> Encoded:
        if patches and role != "sample":
            flaws.read_patches(patches, images.items, progress, f"Reading the {called}")
        encoded = encode(loaded.encoder, images.items, progress, f"Reading the {called}")
        skipped[role] = images.skipped + encoded.failures
        return encoded

    encoded = read(reference, "reference", "reference")
    fitting = Fitting(loaded, encoded)
    on_check(ReferenceCheck(fitting.own_accuracy(), fitting.warnings()))
    separate = choice = None
    if calibration is not None:
        separate = read(calibration, "calibration", "calibration set").readable()
    else:
        recent = None if sample is None else read(sample, "sample", "sample")
        progress("Finding look-alikes", 0, 0)
        choice = fitting.choose_grouping(names, encoded.digests, recent)

    progress("Looking for strangers", 0, 0)
    keys = {item.key for item in vouched}
    is_vouched = np.array([item.key in keys for item in fitting.images.items]) if keys else None
    strangers = find_strangers(fitting.reference, is_vouched)
    progress("Fitting", 0, 0)
    fitting.reference.progress = progress
    trusted = fitting.without(strangers.rows)
    if choice is None:
        assert separate is not None
        held_out, known = _hold_out_separate(fitting, trusted, separate, progress)
    else:
        held_out, known = _hold_out_reference(fitting, choice, strangers, progress)
    # The networks of tuned fold models are not kept, so those cannot look at an image again.
    if loaded.encoder.takes_images and not (choice and fitting.model.has_tuned_folds):
        held_out.give_images(loaded.encoder, known.items)
    trusted.held_out = held_out
    scorers = [scorer.fit(trusted) for scorer in choose_scorers(trusted)]

    columns = []

    def calibrated(scorer: Scorer, scores: np.ndarray, among: np.ndarray | slice) -> FittedMethod:
        columns.append(np.full(len(known.items), np.nan))
        columns[-1][among] = scores
        by_row = np.full(len(fitting.reference), np.nan)
        if held_out.rows is not None:
            by_row[held_out.rows[among]] = scores
        share = choice.familiar_share if choice else 1.0
        return FittedMethod(scorer, Calibration.of(scores, held_out.groups[among], share), by_row)

    scored = zip(scorers, held_out.scores(scorers), strict=True)
    methods = [calibrated(scorer, scores, slice(None)) for scorer, scores in scored]
    if patches:
        auto = next(scorer for scorer in scorers if scorer.name == "auto")
        found, positions = flaws.fit_patches(
            patches, fitting.images.items, strangers.rows, auto, held_out, known.items
        )
        methods += [calibrated(scorer, scores, positions) for scorer, scores in found.items()]
    return Fitted(
        fitting.model,
        fitting.reference,
        fitting.images,
        fitting.labels,
        separate,
        methods,
        fitting.accuracy(held_out.predicted().tolist(), known),
        skipped,
        strangers.rows,
        held_out,
        choice,
        aim,
        known,
        np.stack(columns, axis=1),
    )


def _hold_out_separate(
    fitting: Fitting, trusted: Reference, images: Encoded, progress: Progress
) -> tuple[HeldOut, Encoded]:
    """Return the fold of a calibration set, and the images in it."""
    images = fitting.unfamiliar(images)
    if not images.items:
        raise UserError(
            "No calibration image is usable: each is unreadable, in the reference, or was "
            "used to train the model."
        )
    features = torch.as_tensor(images.features, device=trusted.features.device)
    groups = look_alike_groups(features, trusted.apply(features).logits.argmax(dim=1))
    return HeldOut.separate(trusted, features, groups, progress), images


def _hold_out_reference(
    fitting: Fitting, choice: Choice, strangers: Strangers, progress: Progress
) -> tuple[HeldOut, Encoded]:
    """Return the folds of the reference, and the images that they hold out."""
    unseen = fitting.unseen()
    if unseen.sum() > len(strangers.far_rows):
        unseen[strangers.far_rows] = False
    if fitting.model.folds:
        held_out = _hold_out_by_fold_models(fitting, choice, unseen, strangers, progress)
    else:
        held_out = HeldOut.cross_fitted(
            fitting.reference, choice.grouping, unseen, strangers.rows, progress
        )
    assert held_out.rows is not None
    return held_out, fitting.images.take(held_out.rows)


def _hold_out_by_fold_models(
    fitting: Fitting, choice: Choice, unseen: np.ndarray, strangers: Strangers, progress: Progress
) -> HeldOut:
    """Let each twin of a trained model score the images that it has held out."""
    reference, digests, groups = fitting.reference, fitting.images.digests, choice.grouping.groups
    folds = []
    for twin in fitting.model.folds:
        trained_on, held_out = twin.masks(digests)
        if choice.chosen_by == "names":  # training may not have been told of them
            held_out &= ~np.isin(groups, groups[trained_on])
        if not len(held := np.flatnonzero(held_out & unseen)):
            continue
        is_tuned = twin.features is not None  # and so has features for its own images only
        others = np.flatnonzero(trained_on) if is_tuned else choice.grouping.unlike(held)
        features = twin.features_of(digests, reference.features)
        seen_by_twin = dataclasses.replace(reference, features=features, own_head=twin.head)
        if len(others := np.setdiff1d(others, strangers.rows)):
            folds.append(Fold(seen_by_twin, others, held))
    if not folds:
        raise NeedsCalibration(
            f"{fitting.model.name} has learnt from every one of these groups. Train it again with "
            "the same groups, or give a calibration set (--calibration)."
        )
    return HeldOut([folds], groups, progress)


def group_names(reference: ImageSet, groups: Groups) -> list[str | None]:
    """Return the name of each reference image's group."""
    if isinstance(groups, str):
        return reference.column(groups)
    if len(groups) != len(reference):
        raise UserError(
            f"The reference has {text.count(len(reference), 'image')}, but got "
            f"{text.count(len(groups), 'group name')}."
        )
    return [None if pd.isna(name) else str(name) for name in groups]


def _on_a_sample(model: Model, items: Sequence[Item]) -> Fitting | None:
    """Return an own head on a sample of a large reference, so that a wrong set-up shows at once."""
    if model.head is None or model.probed or len(items) < 2 * _FIRST_LOOK:
        return None
    sample = encode(model.encoder, items[:: len(items) // _FIRST_LOOK]).distinct()
    return Fitting(model, sample) if len(sample.items) > 1 else None
