"""A user's own classifier, from a checkpoint or a module, split into encoder and head."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ood_engine.common import text
from ood_engine.errors import UserError, one_line
from ood_engine.models import architectures, state_dicts
from ood_engine.models.architectures import Architecture, classifier_name, copy_module
from ood_engine.models.encoder import ImageEncoder, load_weights
from ood_engine.models.heads import LinearHead
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.storage.bundle import Tensors

_USE_FEATURES = "Compute its features and logits yourself, and give them in an .npz file."


class Network(NamedTuple):
    architecture: Architecture
    module: nn.Module
    # The layers that give the logits. A backbone has none, and gets a head fitted to the reference.
    classifiers: Sequence[str]
    is_head_named: bool = False  # by the user, whose word is taken for it
    notes: Sequence[str] = ()
    alike: Sequence[Architecture] = ()  # all whose keys the weights fit equally well

    @property
    def channels(self) -> int:
        first = next((m for m in self.module.modules() if isinstance(m, nn.Conv2d)), None)
        return 1 if first is not None and first.in_channels == 1 else 3

    @property
    def has_cifar_stem(self) -> bool:
        is_unpooled = isinstance(getattr(self.module, "maxpool", None), nn.Identity)
        return is_unpooled and "stem" in self.architecture.altered


def from_weights(weights: Tensors, name: str, size: int | None) -> Network:
    """Build the architecture called `name`, altered as `weights` show, and load all of them."""
    # timm and torchvision share names such as efficientnet_b0, but not always their keys.
    tried = [(a, state_dicts.match(a, weights)) for a in architectures.candidates(name, size)]
    stock, match = max(tried, key=lambda pair: pair[1].shared_keys)
    architecture = dataclasses.replace(stock, options=stock.options | match.options)
    module = architecture.build()
    if not match.has_classifier:
        module = architecture.remove_classifier(module)
    load_weights(module, match.weights, name)
    alike = [other for other, found in tried if found.shared_keys == match.shared_keys]
    return Network(architecture, module, architecture.classifiers, False, match.notes, alike)


def from_module(module: nn.Module, head: str | None) -> Network:
    layers = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    chosen = head or classifier_name(module)
    if chosen is None or chosen not in layers:
        raise UserError(f"`head` must name a linear layer: {text.some(layers[::-1]) or 'none'}.")
    architecture = Architecture("custom", type(module).__name__, {"head": chosen})
    return Network(architecture, copy_module(module), [chosen], is_head_named=bool(head))


def from_transformers(module: nn.Module, config: dict[str, Any], *, keep_head: bool) -> Network:
    stock = Architecture("transformers", config["model_type"], {"config": config})
    altered = {"classifiers": state_dicts.classifiers_of(stock)}
    architecture = dataclasses.replace(stock, options=stock.options | {"altered": altered})
    if keep_head:
        return Network(architecture, module, architecture.classifiers)
    return Network(architecture, architecture.remove_classifier(module), [])


@torch.no_grad()
def split(name: str, network: Network, preprocessing: Preprocessing) -> Model:
    """Split a whole classifier into encoder and head, and check that together they equal it."""
    architecture, module = network.architecture, network.module.eval().float().cpu()
    shape = (2, *preprocessing.input_shape)
    trial = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    try:
        output = module(trial)
    except Exception as error:  # the module's code may be anyone's
        raise UserError(
            f"{name} does not take images of {shape[1:]}. Check the size, and give one mean and "
            f"std for each channel. ({one_line(error)})"
        ) from error
    if isinstance(output, Tensor) and not output.isfinite().all():
        raise UserError(f"The output of {name} is not finite. Did its training diverge?")
    if not network.classifiers:
        return Model(name, ImageEncoder(architecture, module, preprocessing), trained_on=None)
    weight, bias = _joined([module.get_submodule(layer) for layer in network.classifiers])
    head = LinearHead.of(weight, bias)
    module = architecture.remove_classifier(module)
    try:
        logits = head(module(trial).flatten(1)).logits
    except (RuntimeError, IndexError):
        logits = None
    if logits is None or not (network.is_head_named or _follows_from(output, logits)):
        is_own = architecture.library == "custom"
        raise UserError(
            f"{architecture.name} does not end in one linear classifier at "
            f"{network.classifiers[-1]!r}. "
            + ("Name the layer that gives its logits as `head`." if is_own else _USE_FEATURES)
        )
    if len(weight) == 1:  # a sigmoid's logit z is the two logits (-z/2, z/2)
        halves = torch.tensor([-0.5, 0.5])
        head = LinearHead.of(halves[:, None] * weight, halves * bias)
    encoder = ImageEncoder(architecture, module, preprocessing)
    return Model(name, encoder, head.to(encoder.device), trained_on=None)


def _joined(layers: list[Any]) -> tuple[Tensor, Tensor]:
    """Return one layer's weight and bias for several whose logits are averaged.

    A 1 x 1 convolution after pooling is a linear layer too.
    """
    weights = [layer.weight.flatten(1) for layer in layers]
    biases = [torch.zeros(len(weights[0])) if one.bias is None else one.bias for one in layers]
    return torch.cat(weights, dim=1), torch.stack(biases).mean(dim=0)


def _follows_from(output: object, logits: Tensor) -> bool:
    output = getattr(output, "logits", output)  # as Hugging Face's modules return them
    if not isinstance(output, Tensor) or output.numel() != logits.numel():
        return False
    endings = (logits, logits.softmax(dim=1), logits.log_softmax(dim=1), logits.sigmoid())
    # Relative to their size, as an untrained network's logits may be huge or tiny.
    return any(
        (end.flatten() - output.flatten()).abs().max() <= 1e-3 * output.abs().max()
        for end in endings
    )
