"""Encoders turn inputs into the vectors that everything else works on."""

import contextlib
import copy
import dataclasses
import json
import os
import threading
from functools import cached_property
from typing import Any

import torch
import xxhash
from torch import Tensor, nn

from ood_engine import text
from ood_engine.bundle import Tensors
from ood_engine.data.decode import DECODER_VERSION
from ood_engine.device import default_device, fast_dtype
from ood_engine.errors import UserError
from ood_engine.models.architectures import Architecture
from ood_engine.models.preprocessing import Preprocessing


class ImageEncoder:
    """Preprocessing and a network without its classifier. Treat it as frozen: to train the
    network, copy it and make a new encoder."""

    def __init__(
        self,
        architecture: Architecture,
        network: nn.Module,
        preprocessing: Preprocessing,
        device: torch.device | None = None,
    ) -> None:
        self.architecture = architecture
        self.preprocessing = preprocessing
        self.device = device or default_device()
        self.dtype = torch.float32 if architecture.library == "custom" else fast_dtype(self.device)
        self.network = network.eval().float().to(self.device)
        # Off unless asked for: nvJPEG's pixels differ enough to change some borderline verdicts.
        self.gpu_jpeg = self.device.type == "cuda" and os.environ.get("OOD_LENS_GPU_JPEG") == "1"
        self._batch_limit: int | None = None
        self._lock = threading.Lock()

    def with_preprocessing(self, **changes: Any) -> "ImageEncoder":
        changed = dataclasses.replace(self.preprocessing, **changes)
        return ImageEncoder(self.architecture, self.network, changed, self.device)

    @cached_property
    def key(self) -> str:
        """Changes with anything that changes the features of an image."""
        settings = [self.describe(), DECODER_VERSION, str(self.dtype), self.device.type]
        if self.gpu_jpeg:
            settings.append("nvjpeg")
        if self.architecture.library == "custom":
            settings.append(repr(self.network))
        hasher = xxhash.xxh3_128(json.dumps(settings, sort_keys=True).encode())
        for tensor in self.network.state_dict().values():
            hasher.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return hasher.hexdigest()

    @property
    def batch_size(self) -> int:
        """A CPU is fastest with a batch that stays in its cache, a GPU with a large one."""
        at_224 = 16 if self.device.type == "cpu" else 256
        return max(1, min(512, at_224 * 224**2 // self.preprocessing.size**2))

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        """Features of a batch x channels x size x size tensor of values in 0..255."""
        with self._lock:
            while True:
                parts = pixels.split(self._batch_limit or self.batch_size)
                try:
                    return torch.cat([self._forward(part.to(self.device)) for part in parts])
                except torch.OutOfMemoryError as error:
                    if len(parts[0]) == 1:
                        raise UserError("The GPU has too little memory for one image.") from error
                    self._batch_limit = len(parts[0]) // 2

    def _forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        features = self._fast(self.preprocessing.normalise(pixels, self.dtype)).flatten(1).float()
        overflowed = ~features.isfinite().all(dim=1)
        if overflowed.any():
            inputs = self.preprocessing.normalise(pixels[overflowed]).contiguous()
            features[overflowed] = self.network(inputs).flatten(1)
        return features

    @cached_property
    def _fast(self) -> nn.Module:
        """The network with BatchNorm folded, channels last and in half precision."""
        if self.architecture.library == "custom":
            return _AsWritten(self.network)
        network = copy.deepcopy(self.network)
        if any(type(module) is nn.BatchNorm2d for module in network.modules()):
            from torch.fx.experimental.optimization import fuse

            # A network that branches on its input cannot be traced, and runs unfolded.
            with contextlib.suppress(torch.fx.proxy.TraceError, TypeError, RuntimeError):
                network = fuse(network, inplace=True)
        return network.to(self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "image",
            "architecture": dataclasses.asdict(self.architecture),
            "preprocessing": dataclasses.asdict(self.preprocessing),
        }

    def tensors(self) -> Tensors:
        return self.network.state_dict()


class _AsWritten(nn.Module):
    """Runs a user's module in plain memory layout, which its code may assume."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs.contiguous())


class PassThrough:
    """The encoder of precomputed features, for a model that cannot be shared."""

    def __init__(self, width: int, device: torch.device | None = None) -> None:
        self.width = width
        self.device = device or default_device()

    def describe(self) -> dict[str, Any]:
        return {"kind": "features", "width": self.width}

    def tensors(self) -> Tensors:
        return {}


Encoder = ImageEncoder | PassThrough


def restore_encoder(
    description: dict[str, Any], tensors: Tensors, module: nn.Module | None = None
) -> Encoder:
    if description["kind"] == "features":
        return PassThrough(description["width"])
    architecture = Architecture(**description["architecture"])
    if architecture.library != "custom":
        module = architecture.build()
    elif module is None:
        raise UserError(
            f"This file holds the weights of your own {architecture.name}, but no code. "
            f"Load it from Python: Detector.load(path, module={architecture.name}(...))."
        )
    else:
        module = copy.deepcopy(module)
    network = architecture.behead(module)
    load_weights(network, tensors, architecture.name)
    return ImageEncoder(architecture, network, Preprocessing(**description["preprocessing"]))


def load_weights(network: nn.Module, weights: Tensors, name: str) -> None:
    """Load all of `weights` or none, naming the keys that do not fit."""
    wanted = network.state_dict()
    misfits = {
        "missing": [k for k in wanted if k not in weights and "num_batches_tracked" not in k],
        "unexpected": [key for key in weights if key not in wanted],
        "wrong shape": [
            f"{key} {tuple(tensor.shape)} for {tuple(wanted[key].shape)}"
            for key, tensor in weights.items()
            if key in wanted and tensor.shape != wanted[key].shape
        ],
    }
    if causes := [f"{what}: {text.some(keys)}" for what, keys in misfits.items() if keys]:
        raise UserError(f"The weights do not fit {name}; {'; '.join(causes)}.")
    network.load_state_dict(wanted | weights)
