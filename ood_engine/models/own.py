"""Loads a user's own model: a module, a checkpoint, or a Hugging Face classifier."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import nn

from ood_engine.common import text
from ood_engine.data.items import ImageSet
from ood_engine.errors import UserError
from ood_engine.models import checkpoint, classifiers, hugging_face, transforms
from ood_engine.models.classifiers import Network
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.models.transforms import Values

if TYPE_CHECKING:
    from ood_engine.models.spec import ModelSpec

_CIFAR_SIZE = 32


class Loaded(NamedTuple):
    model: Model
    notes: Sequence[str] = ()  # what was assumed, for users to check
    classes: Sequence[str] = ()  # the names that its file states
    # The preprocessing that the user or the file states. None if no other is to be tried.
    stated: Values | None = None
    published: Sequence[Preprocessing] = ()  # of the weights that training may have started from


def from_module(spec: "ModelSpec", module: nn.Module) -> Loaded:
    network = classifiers.from_module(module, spec.head)
    stated = transforms.stated(getattr(module, "pretrained_cfg", None) or {})  # timm's carry it
    size = getattr(getattr(module, "patch_embed", None), "img_size", None)
    stated |= transforms.stated({"img_size": size})
    # Only the user can say that a module with three channels inside takes one.
    channels = len(spec.preprocessing.get("mean", ())) or network.channels
    return _split(spec, network.architecture.name, network, [Preprocessing()], stated, channels)


def from_path(spec: "ModelSpec", path: Path, reference: ImageSet) -> Loaded:
    """Load a checkpoint, or the folder in which timm or Hugging Face saved one."""
    folder = path if path.is_dir() else path.parent
    config = checkpoint.config_in(folder) if path.is_dir() or not spec.architecture else {}
    if "model_type" in config and "architectures" in config and "pretrained_cfg" not in config:
        return from_hugging_face(spec, str(folder), reference)
    file = checkpoint.in_folder(path) if path.is_dir() else path
    weights, settings, notes = checkpoint.read(file, spec.weights)
    settings = {} if spec.published_preprocessing else config | settings
    name = spec.architecture or settings.get("architecture") or settings.get("arch")
    if not isinstance(name, str):
        raise UserError(f"{file.name} holds only weights. Name its architecture too (--arch).")
    stated = transforms.stated(settings)
    network = classifiers.from_weights(weights, name, spec.size or stated.get("size"))
    published = [architecture.preprocessing() for architecture in network.alike]
    if spec.published_preprocessing:
        published = [dataclasses.replace(published[0], resize="crop")]
    elif "args" not in settings and "pretrained_cfg" not in settings:  # as timm saves them
        published.reverse()  # a ResNet that both libraries fit is more often torchvision's
    if network.has_cifar_stem:
        stated.setdefault("size", _CIFAR_SIZE)
    loaded = _split(spec, path.name, network, published, stated, network.channels)
    return loaded._replace(notes=[*notes, *network.notes], classes=_stated_classes(settings))


def from_hugging_face(spec: "ModelSpec", source: str, reference: ImageSet) -> Loaded:
    module, config, labels, preprocessing = hugging_face.load(source)
    is_folder, classes = Path(source).is_dir(), list(reference.class_counts)
    are_names = not all(re.fullmatch(r"LABEL_\d+", label) for label in labels)
    shared = set(text.respell(labels, classes).values()) & set(classes)
    knows_the_classes = len(classes) < 2 or 2 * len(shared) >= len(classes) or not are_names
    keep_head = bool(labels) and bool(knows_the_classes or spec.classes)
    network = classifiers.from_transformers(module, config, keep_head=keep_head)
    name = Path(source).name if is_folder else source
    model = _split(spec, name, network, [preprocessing], {}, preprocessing.channels).model
    if keep_head:
        # ImageNet has two classes called crane.
        unique = [f"{n} ({at})" if n in labels[:at] else n for at, n in enumerate(labels)]
        return Loaded(model, classes=unique if are_names else ())
    if not is_folder:  # published for other classes, so not trained on these images
        model = dataclasses.replace(model, trained_on=frozenset())
    note = f"The reference's classes are not those of {name}, so a head is fitted to them."
    return Loaded(model, [note] if labels else [])


def _split(
    spec: "ModelSpec",
    name: str,
    network: Network,
    published: list[Preprocessing],
    stated: Values,
    channels: int,
) -> Loaded:
    # No classifier of its own depends on the crop, so a backbone sees the whole image.
    if not network.classifiers and not spec.published_preprocessing and spec.resize != "crop":
        stated = stated | {"resize": "squash", "crop": 1.0}
    stated = transforms.overridden(stated, spec.preprocessing)
    model = classifiers.split(name, network, transforms.applied(published[0], stated, channels))
    return Loaded(
        model, stated=None if spec.published_preprocessing else stated, published=published
    )


def _stated_classes(settings: Mapping[str, Any]) -> list[str]:
    numbered = settings.get("class_to_idx")
    if isinstance(numbered, Mapping) and all(type(n) is int for n in numbered.values()):
        return [str(name) for name in sorted(numbered, key=numbered.__getitem__)]
    for key in ("classes", "class_names", "label_names"):
        names = settings.get(key)
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            return list(names)
    return []
