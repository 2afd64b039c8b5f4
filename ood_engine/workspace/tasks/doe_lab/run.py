"""The DOE lab's tasks: outliers' scores under perturbed weights, and the equivalent images."""

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.fitting import Fitting
from ood_engine.common.progress import Progress
from ood_engine.errors import UserError
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import SMALL_IMAGE
from ood_engine.models.spec import ModelSpec, load_model
from ood_engine.retraining import Sets
from ood_engine.scorers import make_scorer
from ood_engine.training import inputs
from ood_engine.training.losses import regret
from ood_engine.training.perturbed_model import PerturbedModel
from ood_engine.workspace.tasks.analysis.request import ModelFiles
from ood_engine.workspace.tasks.doe_lab.request import (
    DIRECTIONS,
    STRENGTHS,
    Equivalents,
    FindEquivalents,
    Perturb,
    Response,
    Responses,
)
from ood_engine.workspace.tasks.train import open_sets

_MOST_OUTLIERS, _MOST_KNOWN = 200, 600


def perturb(task: Perturb, progress: Progress) -> Responses:
    sets = open_sets(task.sets)
    models = [_with_head(progress, spec, sets) for spec in task.models]
    layers, scorer = _layers(task.layers, models), make_scorer(task.method)
    responses = []
    for number, model in enumerate(models):
        outliers, names = _outliers(progress, model, sets, layers, layers != "head")
        perturbable = PerturbedModel(model, outliers, layers)
        scores: list[np.ndarray] = []
        regrets = []
        for direction in perturbable.worst(), perturbable.random():
            for strength in STRENGTHS:
                progress(f"Model {number + 1}", len(scores), len(DIRECTIONS) * len(STRENGTHS))
                outputs = perturbable.outputs(direction, strength)
                scores.append(scorer(outputs).cpu().numpy())
                regrets.append(float(regret(outputs.logits)))
        shape = (len(DIRECTIONS), len(STRENGTHS))
        familiar = sets.known or sets.calibration or sets.reference.items
        known = encode(model.encoder, inputs.sample(familiar, _MOST_KNOWN), progress)
        responses.append(
            Response(
                scorer(model.outputs(known.features)).cpu().numpy(),
                # Logits that overflow are as confident as can be.
                np.nan_to_num(scores, nan=-1e30).reshape(*shape, -1),
                np.reshape(regrets, shape),
            )
        )
    pictures = all(model.encoder.takes_images for model in models)
    boldest = int(outliers.flatten(1).float().std(dim=1).argmax())
    return Responses(responses, layers, names, boldest, pictures)


def find_equivalents(task: FindEquivalents, progress: Progress) -> Equivalents:
    sets, layers = open_sets(task.sets), task.layers
    model = _with_head(progress, task.model, sets)
    pixels, _ = _outliers(progress, model, sets, layers, as_pixels=True)
    perturbable = PerturbedModel(model, pixels, layers)
    if layers == "head":  # its direction needs only the cached features
        worst = PerturbedModel(
            model, _outliers(progress, model, sets, layers, False)[0], layers
        ).worst()
    else:
        worst = perturbable.worst()
    image, images, achieved = pixels[min(task.outlier, len(pixels) - 1)], [], []
    for name, direction in zip(DIRECTIONS, (worst, perturbable.random()), strict=True):
        stage = f"Searching for the images in the {name} direction"
        found, shares = perturbable.equivalents(image, direction, STRENGTHS[1:], progress, stage)
        images += [image[None], found]
        achieved.append([1.0, *shares.tolist()])
    every, shape = torch.cat(images), (len(DIRECTIONS), len(STRENGTHS))
    outputs = model.outputs(model.encoder.for_images()(every))
    return Equivalents(
        images=every.permute(0, 2, 3, 1).unflatten(0, shape).cpu().numpy(),
        achieved=np.nan_to_num(achieved),  # logits may overflow at the largest strengths
        guesses=model.predictions(outputs).astype(str).reshape(shape),
        confidences=outputs.confidence.view(shape).cpu().numpy(),
    )


def _with_head(progress: Progress, files: ModelFiles, sets: Sets) -> Model:
    progress("Loading the model", 0, 0)
    model = load_model(ModelSpec(**files.spec), sets.reference)
    if model.head is None or model.probed:
        model = Fitting(model, encode(model.encoder, sets.reference.items, progress)).model
    if len(model.classes) < 2 or model.head is None or model.head.classifier is None:
        raise UserError("The lab needs a model with its classifier's weights, of several classes.")
    return model


def _layers(asked: str, models: list[Model]) -> str:
    """Return the layers to perturb. "auto" is all of them if that is quick, and else the head."""
    encoders = [model.encoder.for_images() for model in models if model.encoder.takes_images]
    if len(encoders) < len(models):
        return "head"
    is_quick = all(e.device.type != "cpu" or e.preprocessing.size <= SMALL_IMAGE for e in encoders)
    return asked if asked != "auto" else "all" if is_quick else "head"


def _outliers(
    progress: Progress, model: Model, sets: Sets, layers: str, as_pixels: bool
) -> tuple[Tensor, list[str]]:
    """Return a sample of outliers and their names. It is small for a large network on a CPU."""
    encoder = model.encoder
    count = min(_MOST_OUTLIERS, inputs.affordable(encoder, 12 if layers == "head" else 2))
    if not sets.outliers:
        known = sets.reference.items
        made = inputs.generated_outliers(encoder, known, as_pixels, count, progress)
        return made, [f"generated {number + 1}" for number in range(count)]
    chosen = inputs.sample(sets.outliers, count)
    found, items, _ = inputs.read_inputs(encoder, chosen, as_pixels, progress)
    if not items:
        raise UserError("None of these outliers could be read.")
    return found, [item.name for item in items]
