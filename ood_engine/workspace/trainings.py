"""Starting a study's training job, and reading how it goes. The task is in `train`."""

import contextlib
import dataclasses
import json
import time
from typing import Any

import numpy as np
import safetensors

from ood_engine.storage.files import locate, read_json, write_json
from ood_engine.workspace import runner
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study


def start(study: Study, settings: dict[str, Any]) -> Job:
    """Train the study's chosen model. `settings` has fields of `training.settings.Settings`."""
    params = {
        "sets": [dataclasses.asdict(spec) for spec in study.sets if spec.role != "incoming"],
        "base": study.model,
        "model": study.models[study.model],
        "settings": settings,
        "started": time.time(),  # asking again trains again
    }
    job = runner.submit(study.folder, "workspace.train:run", params, lane="long", keep=1)
    write_json(study.folder / "training.json", job.id)
    return job


def latest(study: Study) -> Job | None:
    """It is noted on disk, so that a reload or a restart finds the run again."""
    note = study.folder / "training.json"
    job = Job.by_id(read_json(note)) if note.exists() else None
    return job if job and job.exists else None


def so_far(job: Job) -> tuple[list[dict[str, float]], int, dict[str, np.ndarray]]:
    """The losses of each finished epoch, the epochs in all, and the latest scores by role."""
    if not (job.folder / "live.npz").exists():
        return [], 0, {}
    with np.load(job.folder / "live.npz") as saved:
        scores = dict(saved)
    history, epochs = json.loads(str(scores.pop("losses")))
    return history, epochs, scores


def model_made_by(job: Job, study: Study) -> str | None:
    """Its name in the study, if it is there."""
    source = model_path(job)
    return next((name for name, spec in study.models.items() if spec["source"] == source), None)


def model_path(job: Job) -> str:
    """Beside the study's jobs, which are pruned."""
    return str(job.folder.parents[1] / "models" / f"{job.folder.name}.model")


def notes_by_model(study: Study) -> dict[str, dict[str, Any]]:
    """The notes of the study's models that a recipe made, read without loading any of them."""
    found = {}
    for name, spec in study.models.items():
        with contextlib.suppress(OSError, safetensors.SafetensorError, KeyError):
            with safetensors.safe_open(locate(spec["source"]), "np") as file:
                notes = json.loads((file.metadata() or {})["ood_lens"])["model"]["notes"]
            if {"recipe", "base"} <= notes.keys():
                found[name] = notes
    return found
