"""The usual ways in which people alter a stock network, described as plain JSON.

{"stem": ["conv1", 1, 3],    the first convolution, with its channels and kernel size
 "head": ["fc", layers],     a module and the layers in its place, such as ["linear", 512, 64]
 "classifiers": ["fc.3"]}    the layers that give the logits: two in a distilled network
"""

from typing import Any

from torch import nn

Alterations = dict[str, Any]
_LAYERS: dict[str, Any] = {
    "linear": nn.Linear,
    "batch_norm": nn.BatchNorm1d,
    "layer_norm": nn.LayerNorm,
    "relu": nn.ReLU,
    "flatten": nn.Flatten,
}


def alter(network: nn.Module, alterations: Alterations) -> nn.Module:
    if "stem" in alterations:
        _replace_stem(network, *alterations["stem"])
    if "head" in alterations:
        name, layers = alterations["head"]
        modules = [_LAYERS[kind](*map(int, sizes)) for kind, *sizes in layers]
        network.set_submodule(name, nn.Sequential(*modules))
    return network


def remove_classifiers(network: nn.Module, names: list[str]) -> nn.Module:
    """Make `network` return what its classifiers would have received."""
    widths = [network.get_parameter(f"{name}.weight").shape[1] for name in names]
    for at, name in enumerate(names):
        padding = nn.ZeroPad1d((sum(widths[:at]), sum(widths[at + 1 :])))
        # The network averages its classifiers' outputs, which puts the padded inputs side by side.
        network.set_submodule(name, padding if len(names) > 1 else nn.Identity())
    return network


def _replace_stem(network: Any, name: str, channels: int, kernel: int) -> None:
    stock = network.get_submodule(name)
    stride, padding = stock.stride, stock.padding
    if kernel != stock.kernel_size[0]:  # for CIFAR's 32 px, nothing is reduced at the start
        stride, padding, network.maxpool = 1, kernel // 2, nn.Identity()
    has_bias = stock.bias is not None
    stem = nn.Conv2d(channels, stock.out_channels, kernel, stride, padding, bias=has_bias)
    network.set_submodule(name, stem)
