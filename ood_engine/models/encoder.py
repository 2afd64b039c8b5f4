"""Encoders turn inputs into the vectors that everything else works on."""

import dataclasses
import json
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ood_engine.common import text
from ood_engine.common.device import default_device, is_out_of_memory
from ood_engine.data.decode import DECODER_VERSION
from ood_engine.data.items import Item
from ood_engine.errors import UserError
from ood_engine.models import extract
from ood_engine.models.architectures import Architecture, copy_module
from ood_engine.models.encoded import Encoded
from ood_engine.models.graphs.conversion import digest_of
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.models.runtime import FP32, Precision, Runtime, choose_runtime
from ood_engine.storage.bundle import Tensors
from ood_engine.storage.cache import FeatureCache

_GRAPH = "int8 graph"  # its name among the weights, which no parameter can have


class Encoder(Protocol):
    """Turns items into one feature vector each."""

    device: torch.device

    @property
    def takes_images(self) -> bool:
        """False if its inputs are features that were computed elsewhere."""

    @property
    def batch_size(self) -> int:
        """How many items it works on at once."""

    def for_images(self, purpose: str = "This") -> "ImageEncoder":
        """Return the encoder's image side, or raise a `UserError` that `purpose` needs images."""

    def batches(self, items: Sequence[Item], cached: bool) -> Iterator[Encoded]:
        """Encode `items` in order, a batch at a time."""

    def describe(self) -> dict[str, Any]:
        """Return the plain JSON from which `restore_encoder` rebuilds it."""

    def tensors(self) -> Tensors:
        """Return the weights to store beside the description."""


class ImageEncoder:
    """Encodes images with three parts: preprocessing, a network's weights, and a runtime.

    Treat it as frozen. To train the network, copy it and make a new encoder.
    """

    takes_images = True

    def __init__(
        self,
        architecture: Architecture,
        network: nn.Module,
        preprocessing: Preprocessing,
        device: torch.device | None = None,
        precision: Precision = FP32,
    ) -> None:
        self.architecture = architecture
        self.preprocessing = preprocessing
        self.device = device or default_device()
        self.network = network.eval().float().to(self.device)
        self.precision = precision
        self.runtime: Runtime = choose_runtime(
            architecture, self.network, preprocessing, precision, self.device
        )
        # nvJPEG's pixels are not quite Pillow's. Only the check of fp16 has covered them.
        is_checked = precision.name == precision.on(self.device) == "fp16"
        self.uses_nvjpeg = is_checked and self.device.type == "cuda"
        # Larger buffers would go back to the system after every layer, and be paged in afresh.
        is_cpu = self.device.type == "cpu"
        self._at_once = max(1, self.batch_size // 2) if is_cpu else self.batch_size
        self.lock = threading.Lock()

    def for_images(self, purpose: str = "This") -> "ImageEncoder":
        return self

    def with_preprocessing(self, **changes: Any) -> "ImageEncoder":
        changed = dataclasses.replace(self.preprocessing, **changes)
        is_same_shape = changed.input_shape == self.preprocessing.input_shape
        precision = self.precision if is_same_shape else FP32
        return ImageEncoder(self.architecture, self.network, changed, self.device, precision)

    def with_precision(self, precision: Precision) -> "ImageEncoder":
        if precision == self.precision:
            return self
        parts = self.architecture, self.network, self.preprocessing
        return ImageEncoder(*parts, self.device, precision)

    def uncropped(self) -> "ImageEncoder":
        """Return the encoder for pixels that have already been through its preprocessing."""
        return self if self.preprocessing.crop == 1 else self.with_preprocessing(crop=1.0)

    def batches(self, items: Sequence[Item], cached: bool) -> Iterator[Encoded]:
        self.runtime.expect(len(items))
        return extract.encode_images(self, items, cached)

    def recall(self, cache: FeatureCache, digests: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the rows that need no forward pass, by digest."""
        return cache.get(self.key, digests)

    def remember(self, cache: FeatureCache, rows: dict[str, np.ndarray]) -> None:
        cache.put(self.key, rows)

    def compute(
        self, cache: FeatureCache | None, digests: Sequence[str], pixels: Tensor
    ) -> dict[str, np.ndarray]:
        """Run the network, and return the images' rows by digest."""
        computed = self(pixels).cpu().numpy()
        if not np.isfinite(computed).all():
            raise UserError("The model's output is not finite; check its weights.")
        rows = dict(zip(digests, computed, strict=True))
        if cache:
            self.remember(cache, rows)
        return rows

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Part rows into the `features` and `local` of an `Encoded`."""
        return rows, None

    @cached_property
    def key(self) -> str:
        """A digest of everything that affects the features of an image."""
        described = self.describe()
        del described["precision"]  # the runtime's key tells what it is on this device
        settings = [described, DECODER_VERSION, self.runtime.key, self.device.type]
        if self.uses_nvjpeg:
            settings.append("nvjpeg")
        return digest_of(self.network, json.dumps(settings, sort_keys=True))

    @property
    def batch_size(self) -> int:
        """A CPU is fastest with a batch that stays in its cache, a GPU with a large one."""
        at_224 = max(16, 4 * torch.get_num_threads()) if self.device.type == "cpu" else 256
        return max(1, min(512, at_224 * 224**2 // self.preprocessing.size**2))

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        """Return a row for each image of a batch x channels x height x width tensor in 0..255."""
        with self.lock:
            while True:
                parts = pixels.split(self._at_once)
                try:
                    return torch.cat([self._forward(part.to(self.device)) for part in parts])
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                    if len(parts[0]) == 1:
                        cause = f"The device ({self.device}) has too little memory for one image."
                        raise UserError(cause) from error
                    self._at_once = len(parts[0]) // 2

    def _forward(self, pixels: Tensor) -> Tensor:
        return self.runtime(self.preprocessing.normalise(pixels))

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "image",
            "architecture": dataclasses.asdict(self.architecture),
            "preprocessing": dataclasses.asdict(self.preprocessing),
            "precision": self.precision.name,
        }

    def tensors(self) -> Tensors:
        weights = self.network.state_dict()
        if self.precision.graph:
            weights[_GRAPH] = torch.frombuffer(bytearray(self.precision.graph), dtype=torch.uint8)
        return weights


class PassThrough:
    """The encoder of precomputed features, for a model that cannot be shared."""

    takes_images = False
    batch_size = 512

    def __init__(self, width: int, device: torch.device | None = None) -> None:
        self.width = width
        self.device = device or default_device()

    def for_images(self, purpose: str = "This") -> ImageEncoder:
        raise UserError(f"{purpose} needs images, and this model takes precomputed features.")

    def batches(self, items: Sequence[Item], cached: bool) -> Iterator[Encoded]:
        return extract.read_features(items, self.width)

    def describe(self) -> dict[str, Any]:
        return {"kind": "features", "width": self.width}

    def tensors(self) -> Tensors:
        return {}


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
            f"Load it from Python: Detector.load(path, module={architecture.name}(...)). Its "
            '.export("FILE.onnx") then writes a file that `ood-lens score` and `serve` take.'
        )
    else:
        module = copy_module(module)
    network = architecture.remove_classifier(module)
    weights = dict(tensors)
    graph = weights.pop(_GRAPH).numpy().tobytes() if _GRAPH in weights else b""
    load_weights(network, weights, architecture.name)
    preprocessing = Preprocessing(**description["preprocessing"])
    precision = Precision(description.get("precision", "fp32"), graph)
    return ImageEncoder(architecture, network, preprocessing, precision=precision)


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
    wanted.update(weights)  # in place, since some networks read the dict's `_metadata`
    network.load_state_dict(wanted)
