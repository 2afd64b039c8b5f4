"""Works out from a state dict's keys and shapes how its network differs from the stock one."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import nn

from ood_engine.models.alterations import Alterations
from ood_engine.models.architectures import AUXILIARY_HEADS, Architecture
from ood_engine.storage.bundle import Tensors

# Saved beside a network, for training only: the class weights of a loss, and a count of averages.
_NOT_THE_NETWORK = ("criterion.", "loss.", "loss_fn.", "n_averaged")
_OUTSIDE = "^"  # marks the keys that lie outside the backbone's prefix


class Match(NamedTuple):
    """How well a state dict fits an architecture, and what would make it fit."""

    shared_keys: int
    options: dict[str, Any]  # to build the architecture with
    weights: Tensors  # under the keys of the network so built
    has_classifier: bool
    notes: list[str]  # what a state dict cannot tell, and was assumed


def match(architecture: Architecture, stored: Tensors) -> Match:
    outline, other = (_outline(architecture, classes) for classes in (2, 3))
    stock, classifiers = outline.state_dict(), _classifiers(outline, other)
    weights = _under_stock_keys(stored, outline)
    shared = len(stock.keys() & weights.keys())
    altered: Alterations = {"classifiers": classifiers}
    options, notes = _stem(architecture, outline, weights, altered)
    site, layers = _new_head(stock, weights, classifiers[-1]) if classifiers else ("", [])
    if layers:
        weights = _with_head(weights, site, layers, altered)
        if ["relu"] in altered["head"][1]:
            notes.append(
                "Weights do not tell a head's activation, so ReLU is assumed. For another, give "
                "the module itself, in Python."
            )
    last = weights.get(f"{altered['classifiers'][-1]}.weight") if classifiers else None
    has_classifier = last is not None and last.ndim > 1 and len(last) > 0
    if has_classifier and not layers:
        options["num_classes"] = len(last)  # type: ignore[arg-type]
    elif not has_classifier:
        del altered["classifiers"]
    weights = {key.removeprefix(_OUTSIDE): tensor for key, tensor in weights.items()}
    return Match(shared, options | {"altered": altered}, weights, has_classifier, notes)


def classifiers_of(architecture: Architecture) -> list[str]:
    """Return the names of the layers that give an architecture's logits."""
    return _classifiers(_outline(architecture, 2), _outline(architecture, 3))


def without_prefix(weights: Tensors, wanted: Collection[str]) -> Tensors:
    """Drop the prefix that wrappers add (`module.`, `backbone.`, ...), and mark the other keys."""
    prefixes = {"", *(key[: at + 1] for key in weights for at, c in enumerate(key) if c == ".")}
    ends = Counter(
        key[: at + 1]
        for key in weights
        for at in (-1, *(at for at, c in enumerate(key) if c == "."))
        if key[at + 1 :] in wanted
    )
    # Of equal copies, as when Lightning keeps an average beside the network, the plain one.
    best = max(sorted(prefixes, key=lambda p: ("ema" in p, len(p), p)), key=ends.__getitem__)
    copies = tuple(p for p, count in ends.items() if p and p != best and count == ends[best] > 4)
    return {
        key.removeprefix(best) if key.startswith(best) else _OUTSIDE + key: tensor
        for key, tensor in weights.items()
        if not key.startswith(copies + (_NOT_THE_NETWORK if best else ()))
    }


def _outline(architecture: Architecture, classes: int) -> nn.Module:
    """Build the network without memory for its weights, where it allows that."""
    try:
        with torch.device("meta"):
            return architecture.build(num_classes=classes)
    except ValueError:  # RegNet computes its widths with tensors
        return architecture.build(num_classes=classes)


def _classifiers(outline: nn.Module, with_more_classes: nn.Module) -> list[str]:
    sizes = {key: tensor.shape for key, tensor in with_more_classes.state_dict().items()}
    differing = (key for key, tensor in outline.state_dict().items() if tensor.shape != sizes[key])
    return list(dict.fromkeys(key.rpartition(".")[0] for key in differing))


def _under_stock_keys(stored: Tensors, outline: nn.Module) -> Tensors:
    stock = outline.state_dict()
    children = [name for name, _ in outline.named_children()]

    def numbered(key: str) -> str:  # nn.Sequential(*list(network.children())[:-1])
        first, dot, rest = key.partition(".")
        return f"{children.index(first)}{dot}{rest}" if first in children else key

    def with_shortcuts(key: str) -> str:  # the ResNet that most CIFAR scripts copy
        return key.replace(".downsample.", ".shortcut.")

    found = []
    for spell in (str, numbered, with_shortcuts):
        usual = {spell(key): key for key in stock}
        found.append({usual.get(k, k): t for k, t in without_prefix(stored, usual).items()})
    weights = max(found, key=lambda weights: len(weights.keys() & stock.keys()))
    # These heads serve training only, and no architecture is built with them.
    auxiliary = tuple(f"{name}." for name in AUXILIARY_HEADS)
    return {key: tensor for key, tensor in weights.items() if not key.startswith(auxiliary)}


def _stem(
    architecture: Architecture, outline: nn.Module, weights: Tensors, altered: Alterations
) -> tuple[dict[str, Any], list[str]]:
    """Note a grey or CIFAR stem in `altered`, and return any options and notes that go with it."""
    convolutions = ((n, m) for n, m in outline.named_modules() if isinstance(m, nn.Conv2d))
    name, stock = next(convolutions, ("", None))
    stored = weights.get(f"{name}.weight")
    if stock is None or stored is None or stored.ndim != 4 or stored.shape[1] not in (1, 3):
        return {}, []
    channels, kernel = stored.shape[1:3]
    if (stock.kernel_size[0], kernel) == (7, 3) and hasattr(outline, "maxpool"):
        altered["stem"] = [name, channels, kernel]
        return {}, ["Its 3 × 3 stem is taken to be CIFAR's: stride 1, and no max pooling."]
    if channels == 1 and architecture.library != "timm":
        altered["stem"] = [name, channels, stock.kernel_size[0]]
    return {"in_chans": 1} if channels == 1 and architecture.library == "timm" else {}, []


def _new_head(stock: Tensors, weights: Tensors, classifier: str) -> tuple[str, list[str]]:
    """Return the stock module that a new head replaces, and the names of that head's layers."""

    def fits(key: str) -> bool:
        if key not in weights:
            return key.endswith("num_batches_tracked")
        start = int(key.startswith(f"{classifier}."))  # its number of classes is free
        return weights[key].shape[start:] == stock[key].shape[start:]

    parts = classifier.split(".")
    top = [key for key in stock if key.startswith(f"{parts[0]}.")]
    if all(map(fits, top)) and weights.keys() <= stock.keys():
        return "", []
    for depth in range(len(parts), 0, -1):
        site = ".".join(parts[:depth])
        kept = {key for key in stock if not key.startswith(f"{site}.")}
        layers = _layers({key: tensor for key, tensor in weights.items() if key not in kept})
        if layers and all(fits(key) for key in top if key in kept):
            return site, layers
    return "", []


def _layers(head: Tensors) -> list[str]:
    """Return the names of the layers in `head`, in order, or [] unless they form one chain."""
    names = sorted({key.rpartition(".")[0] for key in head}, key=_numbers_in_order)
    shapes = {name: head[f"{name}.weight"].shape for name in names if f"{name}.weight" in head}
    if len(shapes) < len(names) or any(len(shape) not in (1, 2) for shape in shapes.values()):
        return []
    # A wrapper may keep the backbone's own classifier, and leave it unused.
    outside = [name for name in names if name.startswith(_OUTSIDE)]
    in_file = list(dict.fromkeys(key.rpartition(".")[0] for key in head))
    for chain in ([n for n in names if n not in outside] + outside, in_file, outside):
        pairs = pairwise(chain)
        if chain and all(shapes[a][0] == shapes[b][-1] for a, b in pairs):
            return chain if len(shapes[chain[-1]]) == 2 else []
    return []


def _with_head(weights: Tensors, site: str, names: list[str], altered: Alterations) -> Tensors:
    """Describe the head made of the layers `names` in `altered`, and rename their weights."""
    by_layer: dict[str, Tensors] = defaultdict(dict)
    for key, tensor in weights.items():
        by_layer[key.rpartition(".")[0]][key.rpartition(".")[2]] = tensor
    layers: list[list[Any]] = [["flatten"]]
    renamed: Tensors = {}
    awaits_activation = False
    for before, name in pairwise(["", *names]):
        own = by_layer[name]
        is_linear = own["weight"].ndim == 2
        if awaits_activation and _may_have_activation_between(before, name, is_linear):
            layers.append(["relu"])
            awaits_activation = False
        renamed |= {f"{site}.{len(layers)}.{key}": tensor for key, tensor in own.items()}
        if is_linear:
            layers.append(["linear", *reversed(own["weight"].shape), "bias" in own])
        else:
            layers.append(
                ["batch_norm" if "running_mean" in own else "layer_norm", len(own["weight"])]
            )
        awaits_activation |= is_linear
    altered |= {"head": [site, layers], "classifiers": [f"{site}.{len(layers) - 1}"]}
    replaced = (f"{site}.", *(f"{name}." for name in names))
    return {key: t for key, t in weights.items() if not key.startswith(replaced)} | renamed


def _may_have_activation_between(before: str, name: str, is_linear: bool) -> bool:
    """Tell from two layers' names whether one without weights stands between them."""
    (parent, _, first), (other, _, second) = before.rpartition("."), name.rpartition(".")
    if parent == other and first.isdecimal() and second.isdecimal():
        return int(second) - int(first) > 1
    # A wrapper's own layer takes the backbone's logits as they are.
    return is_linear and before.startswith(_OUTSIDE) == name.startswith(_OUTSIDE)


def _numbers_in_order(name: str) -> list[Any]:
    return [part.zfill(9) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
