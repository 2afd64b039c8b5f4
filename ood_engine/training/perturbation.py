"""DOE's weight perturbations, which stand in for outliers that nobody has collected.

A layer with weights W(I + A) answers x as the layer W answers (I + A)x. So a step W + aP
along a direction P is a transformation of the inputs that never has to be written down.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ood_engine.models.heads import Outputs
from ood_engine.storage.bundle import Tensors

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


def matrices(module: nn.Module) -> Tensors:
    """The weights that are perturbed: those that train, but no biases or normalisation."""
    return {name: p for name, p in module.named_parameters() if p.requires_grad and p.ndim > 1}


def as_long_as(weights: Tensors, directions: Iterable[Tensor]) -> Tensors:
    """Each direction scaled to the norm of its weights, so that a strength is a share of them."""
    return {
        name: direction * (weight.detach().norm() / (direction.norm() + 1e-20))
        for (name, weight), direction in zip(weights.items(), directions, strict=True)
    }


def steepest(weights: Tensors, value: Tensor) -> Tensors:
    """The direction in which `value` rises fastest, layer by layer."""
    gradients = torch.autograd.grad(value, list(weights.values()), materialize_grads=True)
    return as_long_as(weights, gradients)


def perturbed(
    module: nn.Module, inputs: Tensor, direction: Tensors, strength: float | Tensor
) -> Outputs:
    """The outputs under W + strength x direction. Gradients reach W.

    `module` itself is never changed: neither its weights nor BatchNorm's running statistics.
    """
    moved = {name: module.get_parameter(name) + strength * d for name, d in direction.items()}
    statistics = {
        name: buffer.clone()
        for name, buffer in module.named_buffers()
        if module.training and name.endswith(_STATISTICS)
    }
    return functional_call(module, moved | statistics, (inputs,))
