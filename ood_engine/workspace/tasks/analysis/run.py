"""The work of an analysis. Importing this loads PyTorch."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ood_engine.calibration import fitting
from ood_engine.calibration.grouping import CannotCalibrate, UnusableSample
from ood_engine.common.aims import PATCH_METHODS
from ood_engine.data.image_table import JudgedImages
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.roles import Role
from ood_engine.data.sources import require_images
from ood_engine.errors import UserError, one_line
from ood_engine.evaluation import judge_images, with_scores
from ood_engine.models import spec
from ood_engine.models.model import Model
from ood_engine.scorers import SCORERS, Reference, Scorer, make_scorer
from ood_engine.scorers.patches import Patches, why_no_patches
from ood_engine.storage import bundle
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.study.sets import Files, open_files
from ood_engine.workspace.tasks.analysis.request import (
    Check,
    FirstScores,
    Fit,
    FitResult,
    Judge,
    JudgeResult,
    MethodInfo,
)
from ood_engine.workspace.tasks.analysis.reuse import Reuse

_FIRST_SCORES = 5000


def fit(task: Fit, job: Job[FitResult]) -> FitResult:
    job.progress("Listing the images", 0, 0)
    reference = require_images(open_files(task.reference, Role.REFERENCE), "the reference")
    calibration = open_files(task.calibration, Role.CALIBRATION) if task.calibration else None
    unsuited, on_request, checks = {}, {}, []

    def choose_scorers(among: Reference) -> list[Scorer]:
        for name, scorer in SCORERS.items():
            if name in PATCH_METHODS:
                continue  # `fitting.fit` adds these itself
            if why := scorer.why_not(among):
                unsuited[name] = (scorer.title, why)
            elif scorer.costly and name not in task.costly_methods:
                on_request[name] = scorer.title
        names = [name for name in SCORERS if name not in {*unsuited, *on_request, *PATCH_METHODS}]
        return [make_scorer(name, **task.options.get(name, {})) for name in names]

    job.progress("Loading the model", 0, 0)
    loaded = spec.load_model(
        spec.ModelSpec(**task.model.spec), reference, calibration, job.progress
    )
    sees = (
        loaded.encoder.for_images().preprocessing.summary() if loaded.encoder.takes_images else ""
    )

    def publish(found: fitting.ReferenceCheck) -> None:
        assumed = loaded.notes.get("assumed", [])
        checks.append(Check(found.accuracy, list(found.warnings), sees, assumed))
        job.publish(checks[-1])

    fit_with = functools.partial(
        fitting.fit,
        loaded,
        reference,
        choose_scorers,
        calibration,
        groups=task.groups or None,
        vouched=reference.items if task.keeps_strangers else _added(task.reference),
        looking_for=task.looking_for,
        with_patches=not set(task.costly_methods).isdisjoint(PATCH_METHODS),
        progress=job.progress,
        on_check=publish,
    )
    try:
        fitted = fit_with(sample=task.sample.open() if task.sample else None)
        warnings = list(fitted.choice.warnings) if fitted.choice else []
    except UnusableSample as error:
        # With verdicts on screen the user can see what is wrong, and recalibrate.
        fitted, warnings = _without_sample(fit_with, error), [f"The sample is not used. {error}"]
    job.progress("Saving", 0, 0)
    model, separate = fitted.model, fitted.calibration_images
    if not any(method.scorer.uses_patches for method in fitted.methods):
        if why := why_no_patches(model.encoder):
            unsuited[Patches.name] = (Patches.title, why)
        else:
            on_request[Patches.name] = Patches.title
    model.save(job.folder / "fitted.model")
    save_scorers(job.folder / "scorers", [method.scorer for method in fitted.methods])
    scores = np.stack([method.reference_scores for method in fitted.methods], axis=1)
    judged = with_scores(model, fitted.fitted_on, fitted.images, scores)
    judged.rows["label"] = fitted.labels
    return FitResult(
        model_file=job.folder / "fitted.model",
        scorers_file=job.folder / "scorers",
        classes=list(model.classes),
        white=model.white,
        has_own_head=not model.probed,
        notes=model.notes,
        check=Check(checks[-1].accuracy, checks[-1].warnings + warnings),
        methods=[MethodInfo.of(method.scorer, method.calibration) for method in fitted.methods],
        unsuited=unsuited,
        on_request=on_request,
        reference=dataclasses.replace(judged, skipped=fitted.skipped["reference"]),
        calibration_features=fitted.held_out_images.features if separate else None,
        calibration_scores=fitted.held_out_scores if separate else None,
        calibration_skipped=fitted.skipped.get("calibration", []),
        baseline=fitted.baseline,
        fitted_on=np.array(sorted(fitted.fitted_on), dtype="S"),
        strangers=fitted.strangers,
        group_columns=_group_columns(reference),
        aim=fitted.aim.explain(),
        usual_method=fitted.aim.method,
    )


def _added(reference: list[Files]) -> list[Item]:
    """Return the images that a user has looked at and added to the reference."""
    return [item for files in reference if files.is_kept for item in files.open().items]


def _without_sample(fit_with: Callable[[], fitting.Fitted], error: UserError) -> fitting.Fitted:
    try:
        return fit_with()
    except CannotCalibrate:
        raise error from None


def _group_columns(reference: ImageSet) -> list[str]:
    """Return the columns that part the classes further, though not into single images."""
    labels = [item.label for item in reference.items]

    def parts(name: str) -> int:
        return len(set(zip(labels, reference.column(name), strict=True)))

    return [name for name in reference.column_names if len(set(labels)) < parts(name) < len(labels)]


def judge(task: Judge, job: Job[JudgeResult]) -> JudgeResult:
    job.progress("Listing the images", 0, 0)
    try:
        images = require_images(open_files(task.files, task.role), "it")
    except (UserError, OSError) as error:
        return JudgeResult(JudgedImages.empty([]), one_line(error))
    fitted = job.run_part(task.fit)
    model = load_model(fitted.model_file)
    scorers = list(load_scorers(fitted.scorers_file, model).values())
    made_from = {*fitted.fitted_on.astype(str).tolist(), *(model.trained_on or ())}
    reuse = Reuse(job, images)
    chunks, done = reuse.kept, 0
    for chunk in judge_images(
        model, scorers, made_from, reuse.missing, job.progress, f"{task.role} images"
    ):
        chunks.append(chunk)
        if len(chunk.rows) and done < _FIRST_SCORES:
            job.publish(FirstScores(JudgedImages.join(chunks).scores))
        done += len(chunk.rows)
    judged = reuse.in_order(JudgedImages.join(chunks))
    return JudgeResult(judged.with_columns_of(images) if task.role == Role.INCOMING else judged)


@functools.lru_cache(maxsize=2)
def load_model(file: Path) -> Model:
    return Model.load(file)


def save_scorers(file: Path, scorers: list[Scorer]) -> None:
    tensors: bundle.Tensors = {}
    for scorer in scorers:
        tensors |= bundle.nest(scorer.name, scorer.state)
    bundle.write(file, "scorers", {"scorers": [scorer.describe() for scorer in scorers]}, tensors)


def load_scorers(file: Path, model: Model) -> dict[str, Scorer]:
    description, tensors = bundle.read(file, "scorers")
    tensors = {name: tensor.to(model.encoder.device) for name, tensor in tensors.items()}
    return {
        each["name"]: Scorer.restore(each, bundle.unnest(each["name"], tensors))
        for each in description["scorers"]
    }
