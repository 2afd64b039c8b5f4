"""The task that trains a model and adds it to the study."""

import json
from typing import Any

import numpy as np

from ood_engine.data.items import Item
from ood_engine.data.sources import require_images
from ood_engine.models.spec import ModelSpec, load_model
from ood_engine.retraining import Retraining, Sets
from ood_engine.storage.files import save_arrays
from ood_engine.training.loop import History
from ood_engine.training.recipes import RECIPES
from ood_engine.training.settings import Settings
from ood_engine.workspace import study as studies
from ood_engine.workspace import trainings
from ood_engine.workspace.jobs import Job


def open_sets(described: list[dict[str, Any]]) -> Sets:
    """A study's sets, joined by role."""
    specs = [studies.SetSpec(**spec) for spec in described]
    opened = [(spec.role, require_images(spec.open(), spec.name)) for spec in specs]

    def items(wanted: str) -> list[Item]:
        return [item for role, images in opened if role == wanted for item in images.items]

    roles = ("calibration", "outliers", "known", "novel")
    return Sets(dict(opened)["reference"], *map(items, roles))


def run(job: Job) -> None:
    job.progress("Loading the model", 0, 0)
    sets, settings = open_sets(job.params["sets"]), Settings(**job.params["settings"])
    base = load_model(ModelSpec(**job.params["model"]), sets.reference)
    retraining = Retraining(base, sets, settings, job.progress)

    def show(history: History, scores: dict[str, np.ndarray]) -> None:
        losses = json.dumps([history, retraining.settings.epochs])
        save_arrays(job.folder / "live.npz", losses=losses, **scores)

    checkpoint = job.folder / "checkpoint"
    model = retraining.run(show, checkpoint)
    model.notes["base"] = job.params["base"]
    job.progress("Saving", 0, 0)
    model.save(trainings.model_path(job))
    with studies.edit(job.study_id) as study:
        if not trainings.model_made_by(job, study):  # it is there if a crash came just now
            name = f"{job.params['base']} + {RECIPES[settings.recipe].short}"
            study.add_model(name, {"source": trainings.model_path(job)})
    checkpoint.unlink(missing_ok=True)
