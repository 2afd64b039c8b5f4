"""The part of a model that trains, as one module. It is a copy: the model stays as it is."""

import copy
import dataclasses

import torch
from torch import Tensor, nn

from ood_engine.common.device import fast_dtype
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.heads import Head, Outputs
from ood_engine.models.model import Model

_BLOCKS_SHARE = 1 / 3


class Learner(nn.Module):
    """Takes features at depth `head`, and otherwise pixels in 0..255."""

    gain: Tensor
    offset: Tensor

    def __init__(self, model: Model, head: Head, depth: str, freeze_norm: bool = True) -> None:
        super().__init__()
        self.network: nn.Module | None = None
        self._updates_statistics = not freeze_norm
        self.dtype, self.layout = torch.float32, torch.contiguous_format
        if depth != "head":
            self._adopt(model.encoder.for_images("Tuning a network"), depth)
        self.head = copy.deepcopy(head)
        self.to(model.encoder.device).eval()

    def _adopt(self, encoder: ImageEncoder, depth: str) -> None:
        # A user's own module may assume plain layout and full precision.
        if encoder.architecture.library != "custom":
            self.layout = torch.channels_last
            # bfloat16 has the range of float32, so gradients need no scaling.
            on_gpu = encoder.device.type == "cuda" and _has_bfloat16(encoder.device)
            fast = fast_dtype(encoder.device)
            if fast == torch.bfloat16 or (on_gpu and fast != torch.float32):
                self.dtype = torch.bfloat16
        self.network = copy.deepcopy(encoder.network).to(memory_format=self.layout)
        parameters = list(self.network.parameters())
        layers = [number for number, p in enumerate(parameters) if p.ndim > 1] or [0]
        first = layers[-max(1, round(len(layers) * _BLOCKS_SHARE))] if depth == "blocks" else 0
        for number, parameter in enumerate(parameters):
            parameter.requires_grad_(number >= first)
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
        if self.network is None:
            return self.head(inputs)
        inputs = torch.addcmul(self.offset, inputs, self.gain).contiguous(memory_format=self.layout)
        is_mixed = self.dtype != torch.float32
        with torch.autocast(inputs.device.type, torch.bfloat16, is_mixed, cache_enabled=False):
            features = self.network(inputs)
        return self.head(features.flatten(1).float())

    def into(self, model: Model) -> Model:
        """`model` with this learner's weights."""
        encoder = model.encoder
        if self.network is not None:
            encoder = encoder.for_images()
            network = copy.deepcopy(encoder.network)
            network.load_state_dict(self.network.state_dict())
            encoder = ImageEncoder(
                encoder.architecture, network, encoder.preprocessing, encoder.device
            )
        head = copy.deepcopy(self.head).eval()
        return dataclasses.replace(model, encoder=encoder, head=head, probed=False)


def _has_bfloat16(gpu: torch.device) -> bool:
    with torch.cuda.device(gpu):  # PyTorch answers for the current GPU
        return torch.cuda.is_bf16_supported(including_emulation=False)
