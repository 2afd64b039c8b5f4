"""What users say to get a model: a name, or a checkpoint or module with its particulars."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import nn

from ood_engine.common import text
from ood_engine.data import arrays, confine, content, deep
from ood_engine.data.items import ImageSet, Item
from ood_engine.errors import UserError
from ood_engine.models import architectures, checkpoint, classifiers
from ood_engine.models.encoder import ImageEncoder, PassThrough
from ood_engine.models.heads import GivenLogits
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing, shape_for, usual_aspect
from ood_engine.storage import bundle
from ood_engine.storage.files import locate

log = logging.getLogger(__name__)

DEFAULT_MODEL = "dinov2-small"
_SAVED_SUFFIXES = (".model", ".detector")
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", *_SAVED_SUFFIXES)


@dataclass(frozen=True)
class ModelSpec:
    """`source` is a model's name, the path of a checkpoint, or a `torch.nn.Module`."""

    source: str | os.PathLike[str] | nn.Module = DEFAULT_MODEL
    architecture: str | None = None  # of a checkpoint: a timm or torchvision name
    head: str | None = None  # of a module: the name of its final linear layer
    classes: Sequence[str] | None = None  # in logit order; by default the reference's, sorted
    size: int | None = None
    crop: float | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    # Vouches that a classifier was not trained on the reference, which may then calibrate it.
    unseen_reference: bool = False
    # crop, squash or pad. By default a named model sees the whole image, and your own is cropped.
    resize: str | None = None


AnyModel = Model | ModelSpec | str | os.PathLike[str] | nn.Module


def load_model(spec: AnyModel, reference: ImageSet) -> Model:
    """The model that `spec` describes, set up for images like those of `reference`."""
    if isinstance(spec, Model):
        return _with_white_level(spec, reference)
    if not isinstance(spec, ModelSpec):
        spec = ModelSpec(spec)
    model = _build(spec, reference)
    if model.head is not None and not model.probed:
        model = dataclasses.replace(model, classes=_class_names(spec, model, reference))
    if spec.unseen_reference and model.trained_on is None:
        model = dataclasses.replace(model, trained_on=frozenset())
    return _with_white_level(model, reference)


def _build(spec: ModelSpec, reference: ImageSet) -> Model:
    if isinstance(spec.source, nn.Module):
        network = classifiers.from_module(spec.source, spec.head)
        preprocessing = _adjusted(Preprocessing(), spec)
        return classifiers.parted(network.architecture.name, network, preprocessing)
    path = locate(spec.source)
    if path.is_file():
        confine.check(path)
        is_saved = path.suffix in _SAVED_SUFFIXES or bundle.describe(path)
        return Model.load(path) if is_saved else _from_checkpoint(spec, path)
    if path.suffix in _CHECKPOINT_SUFFIXES:
        raise UserError(f"There is no checkpoint at {path}.")
    if reference.items[0].kind == "features":
        return _for_features(reference.items[0])
    return _pretrained(spec, str(spec.source), reference)


def _pretrained(spec: ModelSpec, name: str, reference: ImageSet) -> Model:
    if spec.resize is None and spec.crop is None:
        spec = dataclasses.replace(spec, resize="squash")
    architecture = architectures.find(name, spec.size)
    preprocessing = _adjusted(architecture.preprocessing(), spec)
    if preprocessing.resize != "crop" and (multiple := architecture.side_multiple()):
        shape = shape_for(usual_aspect(reference.items), preprocessing.size, multiple)
        preprocessing = dataclasses.replace(preprocessing, shape=shape)
        architecture = architecture.for_shape(shape)
    network = architecture.build(pretrained=True)
    return Model(
        name, ImageEncoder(architecture, architecture.remove_classifier(network), preprocessing)
    )


def _for_features(row: Item) -> Model:
    name = "precomputed features"
    if isinstance(row.data, np.ndarray):
        return Model(name, PassThrough(len(row.data)))
    given = arrays.contents(row.path)
    encoder = PassThrough(given.width)
    if not given.logit_count:
        return Model(name, encoder)
    head = GivenLogits(given.logit_count)
    return Model(name, encoder, head, tuple(given.classes), trained_on=None)


def _from_checkpoint(spec: ModelSpec, path: Path) -> Model:
    weights = checkpoint.read_weights(path)
    if not spec.architecture:
        raise UserError(f"{path.name} holds only weights. Name its architecture too (--arch).")
    network = classifiers.from_weights(weights, spec.architecture, spec.size)
    preprocessing = _adjusted(network.architecture.preprocessing(), spec)
    return classifiers.parted(path.name, network, preprocessing)


def _adjusted(preprocessing: Preprocessing, spec: ModelSpec) -> Preprocessing:
    changes = {name: getattr(spec, name) for name in ("size", "crop", "resize", "mean", "std")}
    changes = {name: value for name, value in changes.items() if value is not None}
    # Networks for small images are trained on the whole of them.
    if (spec.size and spec.size < 128) or spec.resize not in (None, "crop"):
        changes.setdefault("crop", 1.0)
    for name in changes.keys() & {"mean", "std"}:
        values = np.ravel(changes[name]).tolist()
        # One value serves all channels. Only for a module does it mean that there is one.
        is_for_all = len(values) == 1 and not isinstance(spec.source, nn.Module)
        changes[name] = values * preprocessing.channels if is_for_all else values
    return dataclasses.replace(preprocessing, **changes)


def _class_names(spec: ModelSpec, model: Model, reference: ImageSet) -> tuple[str, ...]:
    assert model.head is not None
    wanted = model.head.arguments.get("classes") or len(model.classes)
    if names := tuple(map(str, () if spec.classes is None else spec.classes)) or model.classes:
        if len(set(names)) != wanted or len(names) != wanted:
            raise UserError(
                f"The model has {wanted} classes, but got {len(set(names))} different names."
            )
        # A typed "Galia Melon" means the folder Galia-Melon.
        respelt = tuple(text.respell(names, reference.class_counts).values())
        return respelt if len(set(respelt)) == wanted else names
    numbers = tuple(map(str, range(wanted)))
    # Folders are sorted by name, as torchvision's ImageFolder does.
    found = reference.class_order or list(reference.class_counts)
    if len(found) < 2 or (reference.class_order and set(found) <= set(numbers)):
        return numbers
    if len(found) != wanted:
        raise UserError(
            f"The model has {wanted} classes and the reference {len(found)}. "
            "Give the model's class names in order (--classes)."
        )
    return tuple(found)


def _with_white_level(model: Model, reference: ImageSet) -> Model:
    """Fix one white level for deep images, so that a dark frame is not taken for a 12-bit one."""
    if not model.encoder.takes_images or model.white:
        return model
    white = content.white_level(reference.items)
    if white is None:
        return model
    log.info("Images deeper than 8 bits are read in the range of %s.", deep.describe(white))
    return dataclasses.replace(
        model, encoder=model.encoder.for_images().with_preprocessing(white=white)
    )
