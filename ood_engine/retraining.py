"""A better model from a model, a recipe and users' image sets."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from ood_engine.common.progress import Progress, silent
from ood_engine.data.sources import Source, open_reference, require_images
from ood_engine.models.model import Model
from ood_engine.models.spec import DEFAULT_MODEL, AnyModel, load_model
from ood_engine.scorers import Reference, make_scorer
from ood_engine.stats.before_after import Attempt, Change
from ood_engine.training import inputs
from ood_engine.training.loop import History
from ood_engine.training.run import Run
from ood_engine.training.search import search
from ood_engine.training.settings import IMPROVE, Settings
from ood_engine.training.training_set import Sets, TrainingSet
from ood_engine.training.trial import Trial, pooled

# After each epoch: the history, the epochs planned, and the scores of a sample of each role.
Watch = Callable[[History, int, dict[str, np.ndarray]], None]
_SHARES = (1.0, 0.5, 0.25, 0.125)  # of the change in the weights, in the order that they are tried


def train(
    reference: Source,
    model: AnyModel = DEFAULT_MODEL,
    recipe: str = Settings.recipe,
    *,
    outliers: Source | None = None,
    calibration: Source | None = None,
    sample: Source | None = None,
    groups: str | Sequence[object] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train a copy of a model to doubt what it does not know.

    Args:
        reference: The known images, in at least two classes.
        model: The model to start from, as `Detector.fit` takes it.
        recipe: The name of a recipe, such as "doe". With "auto", recipes and depths are tried on
            validation images for `minutes`, and the best one is trained.
        outliers: Images of no known class. By default they are generated from the reference.
        calibration: Known images that will set the threshold, and so must not train.
        sample: Recent images, if `Detector.fit` will be given them.
        groups: Which reference images belong together, if `Detector.fit` will be told that.
        progress: Called with the stage, the steps done and the steps in all.
        **settings: `depth`, `epochs`, `learning_rate`, `seed`, `batch`, `flip`, `check`,
            `minutes`, and the recipe's `options`.

    Returns:
        The trained model, to pass to `Detector.fit`. If "auto" finds nothing better, the original.

    Example:
        >>> model = train("reference/", recipe="doe", outliers="others/")
        >>> Detector.fit("reference/", model).save("doe.detector")
    """
    chosen = Settings(recipe, **settings)
    given = {"calibration": calibration, "outliers": outliers, "sample": sample}
    others = {
        role: require_images(source, f"the {role} set").items
        for role, source in given.items()
        if source is not None
    }
    sets = Sets(open_reference(reference), groups=groups, **others)
    return Retraining(load_model(model, sets.reference), sets, chosen, progress).run()


class Retraining:
    """Reads the reference and refuses what cannot be trained on; `run` then trains."""

    def __init__(
        self, model: Model, sets: Sets, settings: Settings, progress: Progress = silent
    ) -> None:
        self._deadline = time.monotonic() + 60 * settings.minutes
        self.model, self.progress = model, progress
        self.settings = settings if settings.recipe == IMPROVE else settings.completed(model)
        self.data = TrainingSet(model, sets, progress)
        self.attempts: list[Attempt] = []  # of the recipe `auto`
        final, folds = self.data.plan(settings.depth)
        # The number of images that will set the new model's threshold.
        self.calibrating = len(sets.calibration) or sum(len(s.known) for s in (final, *folds))

    def run(
        self,
        watch: Watch | None = None,
        checkpoint: Path | None = None,
        on_attempt: Callable[[list[Attempt]], None] = lambda attempts: None,
    ) -> Model:
        """Return the trained model.

        A run that was cut off resumes from `checkpoint`, and from files beside it whose names
        begin with its name.
        """
        settings = self.settings
        if settings.recipe == IMPROVE:
            best, self.attempts = search(self.data, settings, self._deadline, on_attempt)
            if best is None:
                return self.model
            settings = best.completed(self.model)
            checkpoint = checkpoint and Path(f"{checkpoint}-{best.recipe}-{best.depth}")
        plan = self.data.plan(settings.depth)
        trials = []
        for number, split in enumerate((plan.final, *plan.folds)):
            trials.append(trial := Trial(self.data, split, settings))
            trial.run.finish(
                self._after_epoch(trial.run, None if number else watch),
                self._progress_of(number, len(plan.folds)),
                Path(f"{checkpoint}-{number}") if checkpoint and number else checkpoint,
            )
        return self._model_of(trials, _check(trials, _SHARES if settings.check else _SHARES[:1]))

    def identity(self) -> str:
        """Return a name that is the same for the same run, so that it finds its checkpoints."""
        data, head = self.data, self.data.base.head
        hasher = xxhash.xxh3_64(ascii(dataclasses.asdict(self.settings)).encode())
        hasher.update(ascii([data.sets.outliers, head and head.state_dict()]).encode())
        for array in data.features[data.rows].cpu().numpy(), data.labels, data.grouping.groups:
            hasher.update(array.tobytes())
        return hasher.hexdigest()

    def _progress_of(self, number: int, folds: int) -> Progress:
        stage = f"Training again for the threshold, {number} of {folds}" if number else "Training"
        return lambda _, done, total: self.progress(stage, done, total)

    def _after_epoch(self, run: Run, watch: Watch | None) -> Callable[[History], None]:
        if watch is None:
            return lambda history: None
        watched = self._watched(run)
        return lambda history: watch(history, run.epochs, _scores(run, watched))

    def _watched(self, run: Run) -> dict[str, Tensor]:
        data, depth = self.data, run.settings.depth
        most = 500 if depth == "head" else min(inputs.affordable(data.encoder, 2), 300)
        sets = {"known": data.sets.known or data.sets.calibration, "novel": data.sets.novel}
        watched = {
            role: data.read(inputs.sample(items, most), depth, "Reading a sample")
            for role, items in sets.items()
            if items
        }
        trained_on = {"reference": run.examples.inputs, "outliers": run.examples.outliers}
        if "known" in watched:
            del trained_on["reference"]
        watched |= {
            r: found[inputs.sample(range(len(found)), most)] for r, found in trained_on.items()
        }
        return {role: found for role, found in watched.items() if len(found)}

    def _model_of(self, trials: list[Trial], changes: list[Change]) -> Model:
        (final, *folds), data = trials, self.data
        model, outliers = final.run.trained_model, len(final.run.examples.outliers)
        facts = {
            "base": data.base.name,
            "images": len(final.train),
            "held_out": 0 if data.sets.calibration else len(final.known),
            "outliers": outliers,
            "generated": bool(outliers and not data.sets.outliers),
            "check": changes,
            "kept_share": final.run.share,
            "attempts": self.attempts,
        }
        digests = {data.digests[row] for row in final.train}
        if outliers:
            digests.update(data.outliers(final.run.settings.depth).digests)
        return dataclasses.replace(
            model,
            name=f"{data.base.name} + {final.run.recipe.short}",
            trained_on=None if data.base.trained_on is None else data.base.trained_on | digests,
            notes=model.notes | facts,
            folds=tuple(trial.fold_model() for trial in folds),
        )


def _check(trials: list[Trial], shares: Sequence[float]) -> list[Change]:
    """Keep the largest share of the training that loses nothing on held-out images, or else the
    share that loses least. Return what it changes."""
    tried = {}
    for share in shares:
        for trial in trials:
            trial.run.keep_share(share)
        tried[share] = pooled([trial.changes() for trial in trials])
        if not any(change.is_loss for change in tried[share]):
            return tried[share]
    least_harmful = max(tried, key=lambda share: min(change.gain for change in tried[share]))
    for trial in trials:
        trial.run.keep_share(least_harmful)
    return tried[least_harmful]


@torch.no_grad()
def _scores(run: Run, watched: dict[str, Tensor]) -> dict[str, np.ndarray]:
    learner, examples = run.learner, run.examples
    reference = Reference(examples.features, examples.labels, len(run.model.classes), learner.head)
    scorer = make_scorer(run.recipe.method or "energy").fit(reference)
    return {
        role: torch.cat([scorer(learner(part)) for part in found.split(128)]).cpu().numpy()
        for role, found in watched.items()
    }
