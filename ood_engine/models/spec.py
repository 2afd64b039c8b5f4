"""What users say to get a model: a name, or a checkpoint or module with its particulars."""

import dataclasses
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from torch import nn

from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.data import arrays, confine, content
from ood_engine.data.items import ImageSet, Item
from ood_engine.errors import UserError
from ood_engine.models import architectures, checkpoint, own, transforms
from ood_engine.models.encoder import ImageEncoder, PassThrough
from ood_engine.models.heads import GivenLogits
from ood_engine.models.model import Model
from ood_engine.models.own import Loaded
from ood_engine.models.precision import choose_precision
from ood_engine.models.preprocessing import shape_for, usual_aspect
from ood_engine.storage import bundle
from ood_engine.storage.files import SAVED_SUFFIXES, locate

log = logging.getLogger(__name__)

DEFAULT_MODEL = "dinov2-small"
_HUB_NAME = re.compile(r"(?!timm/|torchvision/)\w[\w.-]*/[\w.-]+")
_FIELD_TYPES: dict[str, tuple[Any, str]] = {
    "source": (str | os.PathLike | nn.Module, "a name, a path or a torch.nn.Module"),
    "classes": (Iterable, "a list of names"),
    "size": (Integral, "one whole number"),
    "crop": (Real, "a number"),
    **dict.fromkeys(("architecture", "head", "resize", "interpolation", "weights"), (str, "text")),
}


@dataclass(frozen=True)
class ModelSpec:
    """A model, with whatever its file cannot tell.

    Preprocessing that is not given is taken from the file or module, if it states any. Otherwise
    the usual transforms are tried on a sample of the reference, and the most accurate is kept.

    Args:
        source: A timm, torchvision or Hugging Face name, the path of a checkpoint or of a model's
            folder, or a `torch.nn.Module`.
        architecture: The timm or torchvision name of a checkpoint's network.
        head: The name of a module's final linear layer.
        classes: The class names, in the order of the logits. By default those that the file
            states, or else the reference's, sorted.
        size: The side of the network's input, in pixels.
        crop: The share of the shorter side that is kept.
        mean: The mean of the normalisation, for pixels in 0..1.
        std: Its standard deviation.
        unseen_reference: Vouches that a classifier was not trained on the reference, which may
            then calibrate it.
        resize: "crop", "squash" or "pad". By default a named model sees the whole image.
        interpolation: "bilinear" or "bicubic".
        weights: The key of the weights in a checkpoint that holds several, as "state_dict_ema".
        published_preprocessing: Take a checkpoint's preprocessing from its architecture's
            published weights, with a central crop, and try no other.

    Example:
        >>> spec = ModelSpec("best.pt", "resnet50", classes=["cat", "dog"], resize="squash")
        >>> Detector.fit("reference/", spec, calibration="validation/")
    """

    source: str | os.PathLike[str] | nn.Module = DEFAULT_MODEL
    architecture: str | None = None
    head: str | None = None
    classes: Sequence[str] | None = None
    size: int | None = None
    crop: float | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    unseen_reference: bool = False
    resize: str | None = None
    interpolation: str | None = None
    weights: str | None = None
    published_preprocessing: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.source, Mapping):
            raise UserError(
                "A state dict holds only weights. Give the module that has loaded them, or save "
                "them and name the file and its architecture."
            )
        for name, (kinds, wanted) in _FIELD_TYPES.items():
            value = getattr(self, name)
            if not isinstance(value, kinds) and (value is not None or name == "source"):
                raise UserError(f"A model's {name} must be {wanted}; got {repr(value)[:60]}.")
        for values in (self.mean, self.std):
            if values is not None and np.asarray(values).dtype.kind not in "iuf":
                raise UserError(f"A model's mean and std must be numbers; got {values!r}.")

    @property
    def preprocessing(self) -> transforms.Values:
        """The fields of `Preprocessing` that are given."""
        names = ("size", *transforms.GEOMETRY, *transforms.NORMALISATION)
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        given |= {name: np.ravel(given[name]).tolist() for name in given.keys() & {"mean", "std"}}
        return given | ({"size": int(self.size)} if self.size else {})


AnyModel = Model | ModelSpec | str | os.PathLike[str] | nn.Module


def load_model(
    spec: AnyModel, reference: ImageSet, unseen: ImageSet | None = None, progress: Progress = silent
) -> Model:
    """Return the model that `spec` describes, set up for images like those of `reference`.

    Transforms are tried on `unseen`, if it has classes, since a model may get every image that it
    was trained on right with any of them. `notes["assumed"]` lists what users should check.
    """
    if isinstance(spec, Model):
        return _with_precision(_with_levels(spec, reference), reference, progress)
    if not isinstance(spec, ModelSpec):
        spec = ModelSpec(spec)
    loaded = _load(spec, reference)
    model, notes = _with_levels(loaded.model, reference), list(loaded.notes)
    if model.head is not None and not model.probed:
        model = dataclasses.replace(model, classes=_class_names(spec, loaded, reference))
        if loaded.stated is not None:
            items = (unseen if unseen and len(unseen.class_counts) > 1 else reference).items
            model, seen = transforms.most_accurate(
                model, items, loaded.stated, loaded.published, progress
            )
            notes += [seen] if seen else []
            preprocessing = model.encoder.for_images().preprocessing
            notes += transforms.unseen_margins(preprocessing, reference.items)
    model = _with_precision(model, reference, progress)
    if spec.unseen_reference and model.trained_on is None:
        model = dataclasses.replace(model, trained_on=frozenset())
    if model.encoder.takes_images:
        log.info("Preprocessing: %s", model.encoder.for_images().preprocessing.summary())
    for note in notes:
        log.warning(note)
    return dataclasses.replace(model, notes=model.notes | {"assumed": notes}) if notes else model


def _with_precision(model: Model, reference: ImageSet, progress: Progress) -> Model:
    if not model.encoder.takes_images:
        return model
    encoder = choose_precision(model.encoder.for_images(), reference.items, progress)
    return model if encoder is model.encoder else dataclasses.replace(model, encoder=encoder)


def _load(spec: ModelSpec, reference: ImageSet) -> Loaded:
    if isinstance(spec.source, nn.Module):
        return own.from_module(spec, spec.source)
    name, path = os.fspath(spec.source), locate(spec.source)
    # A folder that happens to be called resnet18 does not hide the model of that name.
    if os.path.isfile(path) or (os.path.isdir(path) and not architectures.is_known(name)):
        confine.check(path)
        is_saved = path.is_file() and (path.suffix in SAVED_SUFFIXES or bundle.describe(path))
        return Loaded(Model.load(path)) if is_saved else own.from_path(spec, path, reference)
    if path.suffix in (*checkpoint.SUFFIXES, *SAVED_SUFFIXES):
        raise UserError(f"There is no checkpoint at {path}.")
    if reference.items[0].kind == "features":
        return Loaded(_for_features(reference.items[0]))
    if _HUB_NAME.fullmatch(name) and not path.parent.is_dir():
        return own.from_hugging_face(spec, name, reference)
    return Loaded(_pretrained(spec, name, reference))


def _pretrained(spec: ModelSpec, name: str, reference: ImageSet) -> Model:
    architecture = architectures.find(name, spec.size)
    given = transforms.overridden({"resize": "squash", "crop": 1.0}, spec.preprocessing)
    if spec.resize == "crop" and spec.crop is None:
        del given["crop"]  # the published one
    preprocessing = transforms.applied(architecture.preprocessing(), given, channels=3)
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


def _class_names(spec: ModelSpec, loaded: Loaded, reference: ImageSet) -> tuple[str, ...]:
    model, classes = loaded.model, reference.class_counts
    assert model.head is not None
    wanted = model.head.arguments.get("classes") or len(model.classes)
    # A file's names may be left from before fine-tuning, or be other words for numbered folders.
    in_file = tuple(loaded.classes) if len(set(loaded.classes)) == wanted else ()
    if len(classes) > 1 and classes.keys().isdisjoint(text.respell(in_file, classes).values()):
        in_file = ()
    given = tuple(map(str, () if spec.classes is None else spec.classes))
    if names := given or model.classes or in_file:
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


def _with_levels(model: Model, reference: ImageSet) -> Model:
    """Fix one range for deep images, so that a dark frame is not stretched like a bright one."""
    if not model.encoder.takes_images or model.white:
        return model
    white = content.white_level(reference.items)
    if white is None:
        return model
    return dataclasses.replace(
        model, encoder=model.encoder.for_images().with_preprocessing(white=white)
    )
