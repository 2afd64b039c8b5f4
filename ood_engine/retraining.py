"""A better model from a model, a recipe and users' image sets."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.fitting import Fitting
from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.corruptions.noise import gaussian_noise
from ood_engine.data.items import ImageSet, Item, report_skipped
from ood_engine.data.sources import Source, open_reference, require_images
from ood_engine.errors import UserError
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.spec import DEFAULT_MODEL, AnyModel, load_model
from ood_engine.scorers import Reference, make_scorer
from ood_engine.stats import metrics
from ood_engine.stats.before_after import NOISE
from ood_engine.training import material
from ood_engine.training.loop import History
from ood_engine.training.recipes import RECIPES
from ood_engine.training.recipes.base import Examples
from ood_engine.training.run import Run
from ood_engine.training.settings import Settings

log = logging.getLogger(__name__)
# After each epoch: the history, and the scores of a sample of each role.
Watch = Callable[[History, dict[str, np.ndarray]], None]


@dataclass(frozen=True)
class Sets:
    reference: ImageSet
    calibration: Sequence[Item] = ()
    outliers: Sequence[Item] = ()
    known: Sequence[Item] = ()
    novel: Sequence[Item] = ()


def train(
    reference: Source,
    model: AnyModel = DEFAULT_MODEL,
    recipe: str = Settings.recipe,
    *,
    outliers: Source | None = None,
    calibration: Source | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train a copy of a model to doubt what it does not know.

    Args:
        reference: The known images, in at least two classes.
        model: The model to start from, as `Detector.fit` takes it.
        recipe: The name of a recipe, such as "doe".
        outliers: Images of no known class. By default they are generated from the reference.
        calibration: Known images that will set the threshold, and so must not train.
        progress: Called with the stage, the steps done and the steps in all.
        **settings: `depth`, `epochs`, `learning_rate`, `seed`, `batch`, `flip`, and the
            recipe's `options`.

    Returns:
        The trained model, to pass to `Detector.fit`.

    Example:
        >>> model = train("reference/", recipe="doe", outliers="others/")
        >>> Detector.fit("reference/", model).save("doe.detector")
    """
    chosen = Settings(recipe, **settings)
    given = {"calibration": calibration, "outliers": outliers}
    others = {
        role: require_images(source, f"the {role} set").items
        for role, source in given.items()
        if source is not None
    }
    sets = Sets(open_reference(reference), **others)
    return Retraining(load_model(model, sets.reference), sets, chosen, progress).run()


class Retraining:
    """Sorts the images into those that train and those that must not; `run` then trains."""

    def __init__(
        self, model: Model, sets: Sets, settings: Settings, progress: Progress = silent
    ) -> None:
        self.sets, self.progress = sets, progress
        self.settings = settings.completed(model)
        encoded = encode(model.encoder, sets.reference.items, progress, "Reading the reference")
        report_skipped(encoded.failures)
        self.fitting = fitting = Fitting(model, encoded)
        if len(fitting.model.classes) < 2:
            raise UserError("Training needs at least two classes: give each its own folder.")
        apart = [*sets.calibration, *sets.known, *sets.novel]
        self.kept_out = set(
            encode(model.encoder, apart, progress, "Reading the other sets").digests
        )
        held = self._held_out()
        labels = fitting.reference.labels.cpu().numpy()
        is_free = [digest not in self.kept_out for digest in fitting.images.digests]
        self.rows = np.flatnonzero(~held & is_free & (labels < len(fitting.model.classes)))
        if len(set(labels[self.rows])) < 2:
            raise UserError(
                "Too few reference images are left to train on, once those that calibrate or "
                "evaluate are set aside."
            )
        self.held = fitting.images.take(np.flatnonzero(held)).items
        # A probe has seen the whole reference, so it is fitted again without the images held out.
        head = fitting.reference.subset(self.rows).head
        self.start = dataclasses.replace(fitting.model, head=head)

    def _held_out(self) -> np.ndarray:
        """Without a calibration set, reference images that the new model can be calibrated on."""
        reference = self.fitting.reference
        if self.sets.calibration:
            return np.zeros(len(reference), bool)
        unseen = self.fitting.unseen()
        return material.hold_out(reference.groups, reference.labels.cpu().numpy(), unseen)

    def run(self, watch: Watch | None = None, checkpoint: Path | None = None) -> Model:
        examples, digests = self._examples()
        training = Run(self.start, examples, self.settings)
        watched = self._watched(examples) if watch else {}

        def after_epoch(history: History) -> None:
            if watch:
                watch(history, _scores(training, watched))

        model = training.finish(after_epoch, self.progress, checkpoint)
        facts = {
            "base": self.start.name,
            "images": len(examples.labels),
            "held_out": len(self.held),
            "outliers": len(examples.outliers),
            "generated": bool(len(examples.outliers) and not self.sets.outliers),
        }
        seen = self.start.trained_on
        return dataclasses.replace(
            model,
            name=f"{self.start.name} + {training.recipe.short}",
            trained_on=None if seen is None else seen | digests,
            notes=model.notes | facts | self._accuracies(model),
        )

    def _read(self, items: Sequence[Item], stage: str, **options: Any) -> tuple[Any, ...]:
        as_pixels = self.settings.depth != "head"
        encoder = self.start.encoder
        return material.read_inputs(encoder, items, as_pixels, self.progress, stage, **options)

    def _examples(self) -> tuple[Examples, set[str]]:
        encoder, reference, rows = self.start.encoder, self.fitting.reference, self.rows
        as_pixels, outliers = self.settings.depth != "head", self.sets.outliers
        if as_pixels:
            most = material.fits_in_memory(encoder.for_images())
            if max(len(rows), len(outliers)) > most:
                log.warning("Training on %s of each set, to fit memory.", text.count(most, "image"))
            rows = np.array(material.sample(rows.tolist(), most))
            outliers = material.sample(outliers, most)
        known, inputs = self.fitting.images.take(rows), reference.features[rows]
        if as_pixels:
            inputs = self._read(known.items, "Loading the reference")[0]
            if len(inputs) < len(rows):
                raise UserError("The reference changed while it was being read. Try again.")
        strange, digests = inputs[:0], []
        if RECIPES[self.settings.recipe].needs_outliers and outliers:
            barred = self.kept_out | set(self.fitting.images.digests)
            strange, _, digests = self._read(outliers, "Reading the outliers", without=barred)
            if not digests:
                raise UserError(
                    "No outlier is usable: each is unreadable or also in another set. Remove the "
                    "set to train on generated outliers."
                )
        elif RECIPES[self.settings.recipe].needs_outliers:
            count = min(max(material.affordable(encoder, 12), 1000 * as_pixels), 4000)
            strange = material.generated_outliers(
                encoder, known.items, as_pixels, count, self.progress
            )
        examples = Examples(reference.features[rows], reference.labels[rows], inputs, strange)
        return examples, {*known.digests, *digests}

    @property
    def _familiar(self) -> Sequence[Item]:
        """Known images that neither model has learnt from."""
        return self.sets.known or self.sets.calibration or self.held

    def _watched(self, examples: Examples) -> dict[str, Tensor]:
        is_cheap = self.settings.depth == "head"
        most = 500 if is_cheap else min(material.affordable(self.start.encoder, 2), 300)
        sets = {"known": self._familiar, "novel": self.sets.novel}
        watched = {
            role: self._read(material.sample(items, most), "Reading a sample")[0]
            for role, items in sets.items()
            if items
        }
        watched["outliers"] = examples.outliers[
            material.sample(range(len(examples.outliers)), most)
        ]
        return {role: inputs for role, inputs in watched.items() if len(inputs)}

    def _accuracies(self, trained: Model) -> dict[str, Any]:
        """Of both models on the same images, clean and with noise: (before, after, images)."""
        is_apart = self.sets.known or self.sets.calibration
        models = (self.fitting.model if is_apart else self.start, trained)
        seen = {*(self.fitting.images.digests if is_apart else ()), *(self.start.trained_on or ())}
        labelled = [item for item in self._familiar if item.label in trained.classes]
        encoder, stage, found = self.start.encoder, "Measuring accuracy", {}
        _, items, _ = material.read_inputs(encoder, labelled, False, self.progress, stage, seen)
        if not items:
            return {}

        def measure(items: list[Item], features_by: Callable[[Any], Any]) -> list[Any]:
            labels = [item.label for item in items]
            guesses = (m.predictions(m.outputs(features_by(m.encoder))) for m in models)
            return [*(metrics.accuracy(g, labels, trained.classes) for g in guesses), len(items)]

        found["accuracy"] = measure(
            items, lambda e: encode(e, items, self.progress, stage).features
        )
        if encoder.takes_images:
            some = material.sample(items, material.affordable(encoder, 8))
            pixels, some, _ = material.read_inputs(encoder, some, True)
            noisy, stage = gaussian_noise(pixels, NOISE), "Measuring accuracy under noise"
            found["noisy_accuracy"] = measure(
                some, lambda e: material.features_of(e, noisy, self.progress, stage)
            )
        return found


@torch.no_grad()
def _scores(training: Run, watched: dict[str, Tensor]) -> dict[str, np.ndarray]:
    learner, examples = training.learner, training.examples
    classes = len(training.model.classes)
    reference = Reference(examples.features, examples.labels, classes, learner.head)
    scorer = make_scorer(training.recipe.method or "energy").fit(reference)
    return {
        role: torch.cat([scorer(learner(part)) for part in inputs.split(128)]).cpu().numpy()
        for role, inputs in watched.items()
    }
