"""What users say to get a model: a name, or a checkpoint or module with its particulars."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ood_engine import bundle, text
from ood_engine.bundle import Tensors
from ood_engine.data import arrays, content, deep
from ood_engine.data.decode import deep_samples
from ood_engine.data.items import ImageSet
from ood_engine.errors import UserError, one_line
from ood_engine.files import locate
from ood_engine.models import architectures, checkpoint
from ood_engine.models.architectures import Architecture, classifier_name
from ood_engine.models.encoder import ImageEncoder, PassThrough, load_weights
from ood_engine.models.heads import GivenLogits, LinearHead
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing

DEFAULT_MODEL = "dinov2-small"
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".model", ".detector")
_DEPTH_SAMPLE = 200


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


AnyModel = Model | ModelSpec | str | os.PathLike[str] | nn.Module


def load_model(spec: AnyModel, reference: ImageSet) -> Model:
    """The model that `spec` describes, set up for images like those of `reference`."""
    if isinstance(spec, Model):
        return _with_white_level(spec, reference)
    if not isinstance(spec, ModelSpec):
        spec = ModelSpec(spec)
    if isinstance(spec.source, nn.Module):
        model = _from_module(spec, spec.source)
    elif (path := locate(spec.source)).is_file():
        if bundle.describe(path):
            return _with_white_level(Model.load(path), reference)
        model = _from_checkpoint(spec, path)
    elif path.suffix in _CHECKPOINT_SUFFIXES:
        raise UserError(f"There is no checkpoint at {path}.")
    elif reference.items[0].kind == "features":
        model = _for_features(arrays.contents(reference.items[0].path))
    else:
        model = _pretrained(spec, str(spec.source))
    if model.head is not None:
        model = dataclasses.replace(
            model,
            classes=_class_names(spec, model, reference),
            trained_on=frozenset() if spec.unseen_reference else None,
        )
    return _with_white_level(model, reference)


def _pretrained(spec: ModelSpec, name: str) -> Model:
    architecture = architectures.find(name, spec.size)
    network = architecture.build(pretrained=True)
    preprocessing = _adjusted(architecture.preprocessing(network), spec)
    return Model(name, ImageEncoder(architecture, architecture.behead(network), preprocessing))


def _for_features(given: arrays.Arrays) -> Model:
    head = GivenLogits(given.logit_count) if given.logit_count else None
    classes = tuple(given.classes or ()) if head else ()
    return Model("precomputed features", PassThrough(given.rows.shape[1]), head, classes)


def _from_checkpoint(spec: ModelSpec, path: Path) -> Model:
    weights = checkpoint.read_weights(path)
    if not spec.architecture:
        raise UserError(f"{path.name} holds only weights. Name its architecture too (--arch).")
    architecture, network = _build_for(weights, spec.architecture, spec.size)
    load_weights(
        network, checkpoint.without_prefix(weights, set(network.state_dict())), spec.architecture
    )
    preprocessing = _adjusted(architecture.preprocessing(network), spec)
    has_head = architecture.options.get("num_classes") != 0
    head = classifier_name(network) if has_head else None
    return _parted(path.name, architecture, network, head, preprocessing)


def _build_for(weights: Tensors, name: str, size: int | None) -> tuple[Architecture, nn.Module]:
    """The architecture with as many classes as `weights` has."""
    architecture = architectures.find(name, size)
    with torch.device("meta"):
        outline = architecture.build(num_classes=2)
    head = classifier_name(outline)
    stored = checkpoint.without_prefix(weights, set(outline.state_dict()))
    # A file without a classifier is a backbone, which gets a head fitted to the reference.
    classes = len(stored[f"{head}.weight"]) if f"{head}.weight" in stored else 0
    if classes or architecture.library == "timm":
        options = architecture.options | {"num_classes": classes}
        architecture = dataclasses.replace(architecture, options=options)
    return architecture, architecture.build()


def _from_module(spec: ModelSpec, module: nn.Module) -> Model:
    head = spec.head or classifier_name(module)
    if not isinstance(dict(module.named_modules()).get(head or ""), nn.Linear):
        linear = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
        raise UserError(f"`head` must name a linear layer: {text.some(linear[::-1]) or 'none'}.")
    architecture = Architecture("custom", type(module).__name__, {"head": head})
    preprocessing = _adjusted(Preprocessing(), spec)
    return _parted(architecture.name, architecture, copy.deepcopy(module), head, preprocessing)


@torch.no_grad()
def _parted(
    name: str,
    architecture: Architecture,
    network: nn.Module,
    head_name: str | None,
    preprocessing: Preprocessing,
) -> Model:
    """Part a whole classifier into encoder and head, and check that together they equal it."""
    shape = (2, preprocessing.channels, preprocessing.size, preprocessing.size)
    trial = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    try:
        logits = network.eval().float().cpu()(trial)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"{name} does not take images of {shape[1:]}: {one_line(error)}") from error
    if head_name is None:
        return Model(name, ImageEncoder(architecture, network, preprocessing), trained_on=None)
    layer = network.get_submodule(head_name)
    assert isinstance(layer, nn.Linear)
    head = LinearHead.of(layer.weight, layer.bias)
    network = architecture.behead(network)
    rebuilt = head(network(trial).flatten(1)).logits
    if architecture.library != "custom" and not torch.allclose(rebuilt, logits, 1e-3, 1e-3):
        raise UserError(f"{architecture.name} does not end in one linear classifier.")
    if layer.out_features == 1:  # a sigmoid's logit z is the two logits (-z/2, z/2)
        halves = torch.tensor([-0.5, 0.5])
        head = LinearHead.of(halves[:, None] * layer.weight, halves * head.classifier.bias)
    encoder = ImageEncoder(architecture, network, preprocessing)
    return Model(name, encoder, head.to(encoder.device))


def _adjusted(preprocessing: Preprocessing, spec: ModelSpec) -> Preprocessing:
    changes = {name: getattr(spec, name) for name in ("size", "crop", "mean", "std")}
    if spec.size and spec.crop is None and spec.size < 128:
        changes["crop"] = 1.0  # networks for small images are trained on the whole of them
    if not isinstance(spec.source, nn.Module):  # published architectures all take RGB
        changes |= {n: [*changes[n]] * 3 for n in ("mean", "std") if len(changes[n] or ()) == 1}
    return dataclasses.replace(preprocessing, **{k: v for k, v in changes.items() if v is not None})


def _class_names(spec: ModelSpec, model: Model, reference: ImageSet) -> tuple[str, ...]:
    assert model.head is not None
    wanted = model.head.arguments["classes"]
    if names := tuple(spec.classes or model.classes):
        if len(set(names)) != wanted or len(names) != wanted:
            raise UserError(f"The model has {wanted} classes, but got {len(set(names))} names.")
        return names
    numbers = tuple(map(str, range(wanted)))
    found = reference.class_counts
    # Arrays number their classes; folders are sorted by name, as torchvision's ImageFolder does.
    is_numbered = reference.items[0].kind not in ("file", "zip") and set(found) <= set(numbers)
    if is_numbered or len(found) < 2:
        return numbers
    if len(found) != wanted:
        raise UserError(
            f"The model has {wanted} classes and the reference {len(found)}. "
            "Give the model's class names in order (--classes)."
        )
    return tuple(found)


def _with_white_level(model: Model, reference: ImageSet) -> Model:
    """Fix one white level for deep images, so that a dark frame is not taken for a 12-bit one."""
    if not isinstance(model.encoder, ImageEncoder) or model.encoder.preprocessing.white:
        return model

    def samples() -> Iterator[np.ndarray]:
        for item in reference.items[:: max(1, len(reference) // _DEPTH_SAMPLE)]:
            if item.name.lower().endswith((".jpg", ".jpeg")):
                continue
            with contextlib.suppress(UserError, OSError):  # reported when it is encoded
                if (found := deep_samples(content.load(item))) is not None:
                    yield found

    white = deep.shared_white(samples())
    if white is None:
        return model
    return dataclasses.replace(model, encoder=model.encoder.with_preprocessing(white=white))
