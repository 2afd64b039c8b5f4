"""Running a network's frozen blocks once for each image, in place of once for each step."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from ood_engine.common.progress import Progress, silent
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.preprocessing import SMALL_IMAGE
from ood_engine.training.precision import autocast, training_dtype

_TUNED_SHARE = 1 / 3  # of the layers, at the depth `blocks`
_MOST_TRIED = 6


class _Reached(Exception):
    """Ends a forward pass early, and carries the input of the block that it has reached."""


class FrozenBlocks:
    """The part of an encoder's network that comes before the block named `first_tuned`."""

    def __init__(self, encoder: ImageEncoder, first_tuned: str) -> None:
        self.encoder, self.first_tuned = encoder, first_tuned

    @classmethod
    def find(cls, encoder: ImageEncoder) -> "FrozenBlocks | None":
        """Return None if the network cannot be cut in two, or if that would not pay.

        Images cannot be augmented once they are past the frozen blocks. That is too high a price
        on a GPU or for small images, where those blocks take little time.
        """
        if encoder.device.type != "cpu" or encoder.preprocessing.size <= SMALL_IMAGE:
            return None
        cuts = (cls(encoder, name) for name in _blocks_near_the_cut(encoder.network))
        return next((cut for cut in cuts if cut._is_exact()), None)

    @torch.no_grad()
    def __call__(self, pixels: Tensor, progress: Progress = silent) -> Tensor:
        """Return the activations that the first tuned block receives for these images."""
        dtype, parts = training_dtype(self.encoder), []
        for number, batch in enumerate(pixels.split(self.encoder.batch_size)):
            progress("Running the frozen blocks", number * self.encoder.batch_size, len(pixels))
            with autocast(batch.device, dtype):
                parts.append(self._activations(self.encoder.preprocessing.normalise(batch)))
        return torch.cat(parts)

    def _activations(self, images: Tensor) -> Tensor:
        def stop(block: nn.Module, inputs: tuple[Any, ...]) -> None:
            raise _Reached(inputs[0])

        network = self.encoder.network
        try:
            with network.get_submodule(self.first_tuned).register_forward_pre_hook(stop):
                network(images)
        except _Reached as reached:
            return reached.args[0]
        raise LookupError(f"The network never runs {self.first_tuned}.")

    @torch.no_grad()
    def _is_exact(self) -> bool:
        """Return whether all that the later layers need passes through the first tuned block."""
        network, shape = self.encoder.network, self.encoder.preprocessing.input_shape
        images = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
        with suppress(Exception):  # each network objects to an empty batch in its own way
            with feeding(network, self.first_tuned, self._activations(images)):
                resumed = network(images[:0])
            whole = network(images)
            return resumed.shape == whole.shape and torch.allclose(resumed, whole, atol=1e-4)
        return False


def feeding(network: nn.Module, block: str, activations: Tensor) -> AbstractContextManager[Any]:
    """Give `block` these activations in place of its input.

    Call the network on an empty batch meanwhile, and the layers before that block cost nothing.
    """
    return network.get_submodule(block).register_forward_pre_hook(
        lambda _, inputs: (activations, *inputs[1:])
    )


def first_tuned_parameter(network: nn.Module, block: str | None = None) -> int:
    """Return the position of the first parameter of `block`, or of the last third of the layers."""
    named = list(network.named_parameters())
    if block is not None:
        return next(at for at, (name, _) in enumerate(named) if name.startswith(f"{block}."))
    layers = [at for at, (_, parameter) in enumerate(named) if parameter.ndim > 1] or [0]
    return layers[-max(1, round(len(layers) * _TUNED_SHARE))]


def _blocks_near_the_cut(network: nn.Module) -> list[str]:
    wanted = first_tuned_parameter(network)
    distance = {
        name: abs(first_tuned_parameter(network, name) - wanted) for name in _blocks(network)
    }
    return sorted(distance, key=distance.__getitem__)[:_MOST_TRIED]


def _blocks(network: nn.Module) -> Iterator[str]:
    """Yield the names of the layers and blocks with weights that stand in a sequence."""
    for parent_name, parent in network.named_modules():
        if isinstance(parent, nn.Sequential | nn.ModuleList):
            for name, child in parent.named_children():
                if any(parameter.ndim > 1 for parameter in child.parameters()):
                    yield f"{parent_name}.{name}".lstrip(".")
