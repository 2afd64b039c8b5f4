"""The part of a model that trains, as one module. It is a copy: the model stays as it is."""

import copy
import dataclasses
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.fast import pools_class_token
from ood_engine.models.heads import Head, Outputs
from ood_engine.models.model import Model
from ood_engine.training.frozen_blocks import feeding, first_tuned_parameter
from ood_engine.training.precision import autocast, training_dtype


class Learner(nn.Module):
    """Takes features at depth `head`, and otherwise pixels in 0..255.

    With the name of a `first_tuned` block, it takes that block's input in place of pixels.
    """

    gain: Tensor
    offset: Tensor
    no_images: Tensor

    def __init__(
        self,
        model: Model,
        head: Head,
        depth: str,
        freeze_norm: bool = True,
        first_tuned: str | None = None,
    ) -> None:
        super().__init__()
        self.network: nn.Module | None = None
        self.first_tuned = first_tuned
        self._updates_statistics = not freeze_norm
        self.dtype, self.layout = torch.float32, torch.contiguous_format
        if depth != "head":
            self._adopt(model.encoder.for_images("Tuning a network"), depth)
        self.head = copy.deepcopy(head)
        self.to(model.encoder.device).eval()

    def _adopt(self, encoder: ImageEncoder, depth: str) -> None:
        if encoder.architecture.library != "custom":  # a user's own may assume the plain layout
            self.layout = torch.channels_last
        self.dtype = training_dtype(encoder)
        self.network = copy.deepcopy(encoder.network).to(memory_format=self.layout)
        first = first_tuned_parameter(self.network, self.first_tuned) if depth == "blocks" else 0
        for number, parameter in enumerate(self.network.parameters()):
            parameter.requires_grad_(number >= first)
        if pools_class_token(self.network):
            # The last MLP sees that token alone. Its answer is added to all, but none else is read.
            last_norm = self.network.get_submodule("blocks")[-1].norm2  # type: ignore[index]
            last_norm.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])
        no_images = torch.empty(0, *encoder.preprocessing.input_shape)
        self.register_buffer("no_images", no_images, persistent=False)
        black, white = encoder.preprocessing.normalise(torch.tensor([0, 255]).view(2, 1, 1, 1))
        self.register_buffer("offset", black, persistent=False)
        self.register_buffer("gain", (white - black) / 255, persistent=False)

    def train(self, mode: bool = True) -> "Learner":
        """Dropout stays off, as DOE, DUL and NDCC ask. So does BatchNorm in frozen layers."""
        super().train(False)
        self.training = mode
        if self._updates_statistics:
            for layer in self.modules():
                if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                    layer.train(mode and all(p.requires_grad for p in layer.parameters()))
        return self

    @property
    def mixes_images(self) -> bool:
        """Whether an image's output in training depends on the rest of its batch."""
        return self._updates_statistics and self.network is not None

    def forward(self, inputs: Tensor) -> Outputs:
        return self.head(self.features(inputs))

    def features(self, inputs: Tensor) -> Tensor:
        """Return what the head receives."""
        if self.network is None:
            return inputs
        with autocast(inputs.device, self.dtype):
            if self.first_tuned is None:
                images = torch.addcmul(self.offset, inputs, self.gain)
                features = self.network(images.contiguous(memory_format=self.layout))
            else:
                with feeding(self.network, self.first_tuned, inputs), self._attention():
                    features = self.network(self.no_images)
        return features.flatten(1).float()

    def _attention(self) -> AbstractContextManager[Any]:
        """On a CPU, fused attention's backward pass in bfloat16 would take a third of a step."""
        is_slow = self.training and self.dtype == torch.bfloat16
        return sdpa_kernel(SDPBackend.MATH) if is_slow else nullcontext()

    def into(self, model: Model) -> Model:
        """Return `model` with this learner's weights."""
        encoder = model.encoder
        if self.network is not None:
            encoder = encoder.for_images()
            network = copy.deepcopy(encoder.network)
            network.load_state_dict(self.network.state_dict())
            encoder = ImageEncoder(
                encoder.architecture, network, encoder.preprocessing, encoder.device
            )
        head = copy.deepcopy(self.head).eval()
        return dataclasses.replace(model, encoder=encoder, head=head, probed=False, folds=())
