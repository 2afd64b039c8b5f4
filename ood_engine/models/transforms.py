"""Finds the transform that a user's own classifier was trained with."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ood_engine.common import text
from ood_engine.common.progress import Progress
from ood_engine.data.items import Item
from ood_engine.models.architectures import CROP_MODES
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing, usual_aspect

GEOMETRY = ("crop", "resize", "interpolation")
NORMALISATION = ("mean", "std")
Values = dict[str, Any]  # fields of Preprocessing

_SMALL = 128  # pixels
_MOST_HIDDEN = 0.45  # the usual crop of a 4:3 photo stays below it
_USUAL_GEOMETRIES = [
    {"crop": 0.875, "resize": "crop", "interpolation": "bilinear"},  # Resize(256), CenterCrop(224)
    {"crop": 1.0, "resize": "squash", "interpolation": "bilinear"},  # Resize((224, 224))
    {"crop": 1.0, "resize": "crop", "interpolation": "bilinear"},  # Resize(224), CenterCrop(224)
]
_USUAL_NORMALISATIONS = [(IMAGENET_MEAN, IMAGENET_STD), ([0.5], [0.5]), ([0.0], [1.0])]
_CIFAR_NORMALISATION = ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))
# Images for each trial. A wrong normalisation costs much accuracy, and a wrong crop little.
_NORMALISATION_SAMPLE, _GEOMETRY_SAMPLE = 64, 256


def stated(settings: Mapping[str, Any]) -> Values:
    """Return the preprocessing that a checkpoint's or a timm module's settings state."""
    values: Values = {}
    # A lone number called input_size, mean or std may be anything, such as a mean accuracy.
    listed = {name: value for name, value in settings.items() if isinstance(value, list | tuple)}
    for size in (settings.get("img_size"), settings.get("image_size"), listed.get("input_size")):
        sides = _numbers(size)[-2:]
        if len(set(sides)) == 1 and 8 <= sides[0] <= 2048:
            values.setdefault("size", int(sides[0]))
    mean, std = (_numbers(listed.get(name)) for name in NORMALISATION)
    if len(mean) == len(std) and len(mean) in (1, 3) and max(mean + std) <= 1 and min(std) > 0:
        values |= {"mean": mean, "std": std}
    if (crop := _numbers(settings.get("crop_pct"))) and crop[0] > 0:
        values |= {"crop": min(crop[0], 1.0), "resize": "crop"}
    if (mode := CROP_MODES.get(str(settings.get("crop_mode")))) not in (None, "crop"):
        values |= {"resize": mode} | ({"crop": 1.0} if mode == "pad" else {})
    if settings.get("interpolation") in ("bilinear", "bicubic", "nearest", "lanczos"):
        values["interpolation"] = settings["interpolation"]
    return values


def overridden(stated: Values, given: Values) -> Values:
    """Return what a file states, where the user has not `given` something else."""
    if "crop" in given or "resize" in given:
        # A crop alone means a central square, and a squash or pad alone the whole image.
        is_whole = given.get("resize", "crop") != "crop"
        given = {"resize": "crop"} | ({"crop": 1.0} if is_whole else {}) | given
    return stated | given


def applied(usual: Preprocessing, values: Values, channels: int) -> Preprocessing:
    """Return `usual` with `values`, for a network that takes `channels`."""
    if values.get("size", _SMALL) < _SMALL:  # networks for small images see the whole of them
        values = {"crop": 1.0} | values
    for name in NORMALISATION:
        each = list(values.get(name, getattr(usual, name)))
        if len(each) in (1, 3) and len(each) != channels:
            values = values | {name: [float(np.mean(each))] * channels}
    return dataclasses.replace(usual, **values)


def unseen_margins(preprocessing: Preprocessing, items: Sequence[Item]) -> list[str]:
    """Return a warning if a crop hides much of the images, where nothing can then be flagged."""
    if preprocessing.resize != "crop":
        return []
    aspect = usual_aspect(items)
    left, top, right, bottom = preprocessing.box(round(1000 * aspect), 1000)
    hidden = 1 - (right - left) * (bottom - top) / (1000 * 1000 * aspect)
    warning = (
        f"The crop hides about {hidden:.0%} of these images, and nothing there can be flagged. If "
        "the model stays accurate so, fit images to its input by squashing (--resize)."
    )
    return [warning] if hidden > _MOST_HIDDEN else []


def most_accurate(
    model: Model,
    items: Sequence[Item],
    given: Values,
    published: Sequence[Preprocessing],
    progress: Progress,
) -> tuple[Model, str]:
    """Try the usual transforms on a sample, and return the model with the best, and what was seen.

    The `given` values stay as they are. The model's present transform wins a tie.
    """
    items = [item for item in items if item.label in model.classes]
    start = model.encoder.for_images().preprocessing
    if len({item.label for item in items}) < 2:
        return model, ""
    pairs = [(p.mean, p.std) for p in published] + _USUAL_NORMALISATIONS
    pairs += [_CIFAR_NORMALISATION] if start.size <= 64 else []
    normalisations = [{"mean": mean, "std": std} for mean, std in pairs]
    geometries = [{name: getattr(p, name) for name in GEOMETRY} for p in published]
    stages = [
        (normalisations, NORMALISATION, _NORMALISATION_SAMPLE),
        (geometries + _USUAL_GEOMETRIES, ("crop", "resize"), _GEOMETRY_SAMPLE),
    ]
    seen = ""
    for changes, names, count in stages:
        if given.keys().isdisjoint(names):
            present = model.encoder.for_images().preprocessing
            others = [applied(present, change | given, start.channels) for change in changes]
            sample = [items[at] for at in np.random.default_rng(0).permutation(len(items))[:count]]
            model, seen = _best(model, list(dict.fromkeys([present, *others])), sample, progress)
    return model, seen


def _best(
    model: Model, candidates: list[Preprocessing], sample: list[Item], progress: Progress
) -> tuple[Model, str]:
    encoder = model.encoder.for_images()
    tried: list[tuple[float, Model]] = []
    for number, candidate in enumerate(candidates):
        progress("Trying the usual transforms", number, len(candidates))
        changed = encoder.with_preprocessing(**dataclasses.asdict(candidate))
        encoded = encode(changed, sample).readable()
        if not encoded.items:
            return model, ""
        predicted = model.predictions(model.outputs(encoded.features))
        accuracy = float(np.mean(predicted == [item.label for item in encoded.items]))
        tried.append((accuracy, dataclasses.replace(model, encoder=changed)))
        if accuracy == 1:
            break
    accuracy, best = max(tried, key=lambda trial: trial[0])
    # Near chance, the differences are luck: something else is wrong, such as the class order.
    commonest = np.unique([str(item.label) for item in sample], return_counts=True)[1].max()
    if accuracy - commonest / len(sample) < min(1.5 / len(sample) ** 0.5, 0.5):
        return model, ""
    images = text.count(len(sample), "image")
    return (
        best,
        f"Of the usual transforms, none beats this one: {text.percent(accuracy)} of {images}.",
    )


def _numbers(value: Any) -> list[float]:
    values = value if isinstance(value, list | tuple) else [value]
    return list(values) if all(type(one) in (int, float) for one in values) else []
