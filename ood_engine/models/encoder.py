"""Encoders turn inputs into the vectors that everything else works on."""

import copy
import dataclasses
import json
import threading
from functools import cached_property
from typing import Any

import torch
import xxhash
from torch import Tensor, nn

from ood_engine.common import text
from ood_engine.common.device import default_device
from ood_engine.data.decode import DECODER_VERSION
from ood_engine.errors import UserError
from ood_engine.models import gpu_jpeg
from ood_engine.models.architectures import Architecture
from ood_engine.models.fast import Fast, precisions
from ood_engine.models.preprocessing import SMALL_IMAGE, Preprocessing
from ood_engine.storage.bundle import Tensors


class ImageEncoder:
    """Preprocessing and a network without its classifier. Treat it as frozen: to train the
    network, copy it and make a new encoder."""

    def __init__(
        self,
        architecture: Architecture,
        network: nn.Module,
        preprocessing: Preprocessing,
        device: torch.device | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.architecture = architecture
        self.preprocessing = preprocessing
        self.device = device or default_device()
        self.network = network.eval().float().to(self.device)
        # A user's own module may assume plain layout and full precision.
        self._is_as_written = architecture.library == "custom"
        if dtype or self._is_as_written:
            self.dtype, self._rough_dtype = dtype or torch.float32, None
        else:
            self.dtype, self._rough_dtype = precisions(network, self.device)
        self.jpeg_decoder = gpu_jpeg.decoder_for(self.device)
        # Larger buffers would go back to the system after every layer, and be paged in afresh.
        is_bulky = self.device.type == "cpu" and self.dtype == torch.float32
        self._at_once = max(1, self.batch_size // 2) if is_bulky else self.batch_size
        self._lock = threading.Lock()

    def with_preprocessing(self, **changes: Any) -> "ImageEncoder":
        changed = dataclasses.replace(self.preprocessing, **changes)
        return ImageEncoder(self.architecture, self.network, changed, self.device)

    @cached_property
    def rough(self) -> "ImageEncoder | None":
        """A quicker twin, if the hardware has one. Its close calls need a second look."""
        if self._rough_dtype is None or self.preprocessing.size <= SMALL_IMAGE:
            return None  # a network for small images is not what takes the time
        parts = (self.architecture, self.network, self.preprocessing, self.device)
        return ImageEncoder(*parts, self._rough_dtype)

    @cached_property
    def key(self) -> str:
        """Changes with anything that changes the features of an image."""
        settings = [self.describe(), DECODER_VERSION, str(self.dtype), self.device.type]
        if self.jpeg_decoder == "cuda":
            settings.append("nvjpeg")
        if self._is_as_written:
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
                parts = pixels.split(self._at_once)
                try:
                    return torch.cat([self._forward(part.to(self.device)) for part in parts])
                except torch.OutOfMemoryError as error:
                    if len(parts[0]) == 1:
                        raise UserError("The GPU has too little memory for one image.") from error
                    self._at_once = len(parts[0]) // 2

    def _forward(self, pixels: Tensor) -> Tensor:
        inputs = self.preprocessing.normalise(pixels)
        if self._is_as_written:
            return self.network(inputs.contiguous()).flatten(1).float()
        features = self._fast(inputs).flatten(1)
        overflowed = ~features.isfinite().all(dim=1)
        if overflowed.any():
            features[overflowed] = self.network(inputs[overflowed].contiguous()).flatten(1)
        return features

    @cached_property
    def _fast(self) -> Fast:
        return Fast(self.network, self.dtype)

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "image",
            "architecture": dataclasses.asdict(self.architecture),
            "preprocessing": dataclasses.asdict(self.preprocessing),
        }

    def tensors(self) -> Tensors:
        return self.network.state_dict()


class PassThrough:
    """The encoder of precomputed features, for a model that cannot be shared."""

    rough = None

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
    network = architecture.remove_classifier(module)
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
