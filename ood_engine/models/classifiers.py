"""A user's own classifier, from a checkpoint or a module, parted into encoder and head."""

import copy
import dataclasses
import re
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ood_engine.common import text
from ood_engine.errors import UserError, one_line
from ood_engine.models import architectures, checkpoint
from ood_engine.models.architectures import Architecture, classifier_name
from ood_engine.models.encoder import ImageEncoder, load_weights
from ood_engine.models.heads import LinearHead
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.storage.bundle import Tensors


class Network(NamedTuple):
    architecture: Architecture
    module: nn.Module
    head: str | None  # None for a backbone, which gets a head fitted to the reference
    is_head_named: bool = False  # by the user, whose word is taken for it


def from_weights(weights: Tensors, name: str, size: int | None) -> Network:
    """The architecture called `name`, with the classes and channels of `weights`, all loaded."""
    # timm and torchvision share names such as efficientnet_b0, but not always their keys.
    tried = [_outline(found, weights) for found in architectures.candidates(name, size)]
    architecture, outline, stored = max(tried, key=lambda t: _shared_keys(t[1], t[2]))
    head = classifier_name(outline)
    if head is None:
        raise UserError(f"{name} does not end in one linear classifier.")
    # nn.Sequential(nn.Dropout(), nn.Linear(...)) is a usual new head.
    within = [key for key in stored if re.fullmatch(rf"{re.escape(head)}\.\d+\.\w+", key)]
    if len({key.rpartition(".")[0] for key in within}) == 1:
        renamed = {key: f"{head}.{key.rpartition('.')[2]}" for key in within}
        stored = {renamed.get(key, key): tensor for key, tensor in stored.items()}
    classes = stored.get(f"{head}.weight", torch.empty(0)).shape[:1]
    options = {"num_classes": classes[0]} if any(classes) else {}
    first = next((key for key, t in outline.state_dict().items() if t.ndim == 4), "")
    if architecture.library == "timm" and first in stored and stored[first].shape[1:2] == (1,):
        options["in_chans"] = 1
    architecture = dataclasses.replace(architecture, options=architecture.options | options)
    module = architecture.build()
    if not any(classes):
        module = architecture.remove_classifier(module)
    load_weights(module, stored, name)
    return Network(architecture, module, head if any(classes) else None)


def from_module(module: nn.Module, head: str | None) -> Network:
    layers = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    chosen = head or classifier_name(module)
    if chosen not in layers:
        raise UserError(f"`head` must name a linear layer: {text.some(layers[::-1]) or 'none'}.")
    architecture = Architecture("custom", type(module).__name__, {"head": chosen})
    return Network(architecture, copy.deepcopy(module), chosen, is_head_named=bool(head))


@torch.no_grad()
def parted(name: str, network: Network, preprocessing: Preprocessing) -> Model:
    """Part a whole classifier into encoder and head, and check that together they equal it."""
    architecture, module = network.architecture, network.module.eval().float().cpu()
    shape = (2, *preprocessing.input_shape)
    trial = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    try:
        output = module(trial)
    except Exception as error:  # the module's code may be anyone's
        raise UserError(f"{name} does not take images of {shape[1:]}: {one_line(error)}") from error
    if isinstance(output, Tensor) and not output.isfinite().all():
        raise UserError(f"The output of {name} is not finite. Did its training diverge?")
    if network.head is None:
        return Model(name, ImageEncoder(architecture, module, preprocessing), trained_on=None)
    layer = module.get_submodule(network.head)
    assert isinstance(layer, nn.Linear)
    head = LinearHead.of(layer.weight, layer.bias)
    module = architecture.remove_classifier(module)
    try:
        logits = head(module(trial).flatten(1)).logits
    except (RuntimeError, IndexError):
        logits = None
    if logits is None or not (network.is_head_named or _follows_from(output, logits)):
        advice = " Name the layer that gives its logits as `head`."
        raise UserError(
            f"{architecture.name} does not end in one linear classifier at {network.head!r}."
            + (advice if architecture.library == "custom" else "")
        )
    if layer.out_features == 1:  # a sigmoid's logit z is the two logits (-z/2, z/2)
        halves = torch.tensor([-0.5, 0.5])
        head = LinearHead.of(halves[:, None] * layer.weight, halves * head.classifier.bias)
    encoder = ImageEncoder(architecture, module, preprocessing)
    return Model(name, encoder, head.to(encoder.device), trained_on=None)


def _outline(
    architecture: Architecture, weights: Tensors
) -> tuple[Architecture, nn.Module, Tensors]:
    try:
        with torch.device("meta"):
            outline = architecture.build(num_classes=2)
    except UserError:  # RegNet computes its widths with tensors
        outline = architecture.build(num_classes=2)
    stored = checkpoint.without_prefix(weights, set(outline.state_dict()))
    # These heads serve training only, and no architecture is built with them.
    auxiliary = tuple(f"{name}." for name in architectures.AUXILIARY_HEADS)
    return architecture, outline, {k: t for k, t in stored.items() if not k.startswith(auxiliary)}


def _shared_keys(outline: nn.Module, stored: Tensors) -> int:
    return len(outline.state_dict().keys() & stored.keys())


def _follows_from(output: object, logits: Tensor) -> bool:
    if not isinstance(output, Tensor) or output.numel() != logits.numel():
        return False
    endings = (logits, logits.softmax(dim=1), logits.log_softmax(dim=1), logits.sigmoid())
    return any(torch.allclose(end.flatten(), output.flatten(), 1e-3, 1e-3) for end in endings)
