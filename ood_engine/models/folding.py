"""Folding of each BatchNorm layer into the convolution before it, which saves a pass over memory.

`torch.fx` can do this too, but while it traces it patches `nn.Module` for every thread, so that
another thread's forward pass fails. Here the network is watched during one ordinary pass instead.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


@torch.no_grad()
def fold_batch_norms(network: nn.Module, example: Tensor) -> None:
    """Fold the layers of `network`, in place. `example` is any batch that the network accepts."""
    if not any(type(module) is nn.BatchNorm2d for module in network.modules()):
        return
    folded = set()
    for conv, norm in _foldable_pairs(network, example):
        statistics = (norm.running_mean, norm.running_var, norm.eps)
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, *statistics, norm.weight, norm.bias
        )
        folded.add(norm)
    for name, module in list(network.named_modules(remove_duplicate=False)):
        if module in folded:
            network.set_submodule(name, nn.Identity())


def _foldable_pairs(network: nn.Module, example: Tensor) -> list[tuple[Any, Any]]:
    """Return each convolution whose output goes to one BatchNorm layer and nowhere else."""
    calls: Counter[nn.Module] = Counter()
    made_by: dict[Tensor, nn.Module] = {}  # tensors hash by identity
    followers: list[tuple[Tensor, nn.Module]] = []

    def record(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls[module] += 1
        if type(module) is nn.Conv2d:
            made_by[output] = module
        elif inputs[0] in made_by and module.track_running_stats:
            followers.append((inputs[0], module))

    with ExitStack() as hooks, _UseCounter(made_by) as counter:
        for module in network.modules():
            if type(module) in (nn.Conv2d, nn.BatchNorm2d):  # exactly, as subclasses do more
                hooks.enter_context(module.register_forward_hook(record))
        network(example)
    return [
        (made_by[between], norm)
        for between, norm in followers
        if counter.uses[between] == calls[made_by[between]] == calls[norm] == 1
    ]


class _UseCounter(TorchFunctionMode):
    """Counts the operations, in this thread only, that compute with each of `watched`."""

    def __init__(self, watched: dict[Tensor, Any]) -> None:
        super().__init__()
        self._watched = watched
        self.uses: Counter[Tensor] = Counter()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if not isinstance(result, int | torch.Size | torch.dtype | torch.device):  # a mere query
            tensors = (leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor))
            self.uses.update(tensor for tensor in tensors if tensor in self._watched)
        return result
