"""Training a copy of one of a study's models, which then joins the study."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ood_engine.data.items import Item
from ood_engine.data.roles import Role
from ood_engine.data.sources import require_images
from ood_engine.stats.before_after import Attempt
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Lane, Task
from ood_engine.workspace.study import model_notes, store
from ood_engine.workspace.study.sets import Files, open_files
from ood_engine.workspace.study.study import Run, Spec, Study

if TYPE_CHECKING:
    from ood_engine.retraining import Sets

_ROLES: list[Role] = [role for role in Role if role != Role.INCOMING]
_IMPROVE = "Improve"  # ends a run's name until its recipe is known


@dataclass(frozen=True, eq=False)
class Epochs:
    """What `Train` publishes after each epoch."""

    losses: list[dict[str, float]]
    planned: int
    scores: dict[str, np.ndarray]  # of a sample of each role


@dataclass(frozen=True)
class Attempts:
    """What Improve has tried. `Train` publishes it after each attempt, and returns it."""

    tried: list[Attempt] = field(default_factory=list)


@dataclass(frozen=True)
class Train(Task[Attempts]):
    """Its checkpoint and its model lie outside the job's folder, so no clean-up touches them.

    If Improve finds nothing better, its run stays in the study until the user has seen that.
    """

    run_id: str
    spec: Spec
    sets: dict[Role, list[Files]]
    settings: dict[str, Any]
    keep = 20

    @classmethod
    def version(cls) -> str:
        return "1"  # a run goes on after an upgrade

    @property
    def lane(self) -> Lane:
        return "long"

    def run(self, job: Job[Attempts]) -> Attempts:
        from ood_engine.models.spec import ModelSpec, load_model
        from ood_engine.retraining import Retraining
        from ood_engine.training.recipes import RECIPES
        from ood_engine.training.settings import Settings

        study = store.load(job.study_id)
        if self.run_id not in [run.id for run in study.runs]:  # a crash came at the very end
            return Attempts()
        job.progress("Loading the model", 0, 0)
        sets = open_sets(self.sets)
        if not sets.calibration:  # hold out what the analysis will hold out
            sample = study.sample.files.open().items if study.sample else []
            sets = replace(sets, groups=study.groups or None, sample=sample)
        base = load_model(ModelSpec(**self.spec), sets.reference)
        retraining = Retraining(base, sets, Settings(**self.settings), job.progress)
        model = retraining.run(
            lambda *epochs: job.publish(Epochs(*epochs)),
            study.run_folder(self.run_id) / "checkpoint",
            lambda tried: job.publish(Attempts(tried)),
        )
        if model is not base:
            job.progress("Saving", 0, 0)
            with store.edit(job.study_id) as study:
                for run in [run for run in study.runs if run.id == self.run_id]:
                    model.save(file := study.folder / "models" / f"{run.id}.model")
                    name = run.name
                    if self.settings["recipe"] not in RECIPES:
                        name = name.removesuffix(_IMPROVE) + RECIPES[model.notes["recipe"]].short
                    study.add_model(name, {"source": str(file)}, run.base).id = run.id
                    study.remove_run(run.id)
        return Attempts(retraining.attempts)


def job_of(study: Study, run: Run) -> Job[Attempts]:
    return Job(study.id, Train(run.id, run.spec, run.sets, run.settings))


def start(study_id: str, model_id: str, settings: dict[str, Any]) -> Run:
    """Train a copy of a model. `settings` has fields of `training.settings.Settings`."""
    from ood_engine.training.recipes import RECIPES

    recipe = RECIPES.get(settings["recipe"])
    with store.edit(study_id) as study:
        base = study.find_model(model_id)
        name = f"{base.name} + {recipe.short if recipe else _IMPROVE}"
        run = Run(name, base.id, base.spec, study.files_by_role(_ROLES, 0), settings)
        study.runs.append(run)
    runner.start(job_of(study, run))
    return run


def discard(study_id: str, run_id: str) -> None:
    """Stop a run for good, and delete its checkpoint."""
    with store.edit(study_id) as study:
        for run in study.runs:
            if run.id == run_id:
                job_of(study, run).remove()
        study.remove_run(run_id)


def trained_models(study: Study) -> dict[str, dict[str, Any]]:
    """Return the notes of the models that a recipe made, by id."""
    notes = {model.id: model_notes.read(model.spec) for model in study.models}
    return {key: found for key, found in notes.items() if {"recipe", "base"} <= found.keys()}


def open_sets(files: Mapping[Role, list[Files]]) -> "Sets":
    from ood_engine.retraining import Sets

    def items(role: Role) -> list[Item]:
        listed = files.get(role)
        return require_images(open_files(listed, role), f"the {role} set").items if listed else []

    reference = require_images(open_files(files[Role.REFERENCE], Role.REFERENCE), "the reference")
    return Sets(reference, *map(items, (Role.CALIBRATION, Role.OUTLIERS, Role.KNOWN, Role.NOVEL)))
