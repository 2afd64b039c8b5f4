"""Runtimes execute an encoder's network. They know nothing of files or of resizing."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from ood_engine.common.device import fast_dtype, is_fp32_forced
from ood_engine.models.architectures import Architecture
from ood_engine.models.fast import Fast, backbone_of
from ood_engine.models.graphs import conversion
from ood_engine.models.graphs.session import Session
from ood_engine.models.preprocessing import SMALL_IMAGE, Preprocessing

_LARGE_NETWORK = 10**6  # parameters
LONG_JOB = 300  # images, which repay the wait for a conversion


@dataclass(frozen=True)
class Precision:
    """The arithmetic that a detector was fitted and calibrated in."""

    name: str = "fp32"  # or int8, bf16 or fp16
    # The network in int8. It travels with the detector, so nobody waits to convert it again.
    graph: bytes = field(default=b"", repr=False)

    def on(self, device: torch.device) -> str:
        """Return what `device` computes in: this precision, or else a finer one that it has."""
        if self.name == "fp32" or is_fp32_forced():
            return "fp32"
        if device.type != "cpu":
            return "fp16"
        has_bf16 = self.name == "bf16" and fast_dtype(device) == torch.bfloat16
        return self.name if self.name == "int8" or has_bf16 else "fp32"


FP32 = Precision()


class Runtime(Protocol):
    """Computes a network's features."""

    @property
    def key(self) -> str:
        """A text that differs between runtimes whose results differ, for the feature cache."""

    def expect(self, images: int) -> None:
        """Learn the size of the coming job, and so whether a slow start would pay."""

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return a row of float32 features for each image of a normalised batch."""


def choose_runtime(
    architecture: Architecture,
    network: nn.Module,
    preprocessing: Preprocessing,
    precision: Precision,
    device: torch.device,
) -> Runtime:
    """Return the quickest runtime for `network` on `device` that keeps to `precision`."""
    if architecture.library == "custom":
        return AsWritten(network)
    running = precision.on(device)
    if running in ("bf16", "fp16"):
        return Optimised(network, fast_dtype(device))
    if running == "int8" or (device.type == "cpu" and is_heavy(network, preprocessing)):
        source = conversion.Source(architecture, backbone_of(network), preprocessing)
        return Converted(network, source, precision.graph if running == "int8" else None)
    return Optimised(network, torch.float32)


def is_heavy(network: nn.Module, preprocessing: Preprocessing) -> bool:
    """Return whether the network takes so long that converting it can pay."""
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return preprocessing.size > SMALL_IMAGE and parameters >= _LARGE_NETWORK


class AsWritten:
    """Runs a user's own module unchanged, as it may assume plain layout and full precision."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network

    @property
    def key(self) -> str:
        return repr(self._network)

    def expect(self, images: int) -> None:
        pass

    def __call__(self, inputs: Tensor) -> Tensor:
        return self._network(inputs.contiguous()).flatten(1).float()


class Optimised:
    """Runs a `Fast` copy of the network, and redoes in fp32 any image that overflows."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        self._network, self.dtype = network, dtype
        self._fast: Fast | None = None

    @property
    def key(self) -> str:
        return str(self.dtype)

    def expect(self, images: int) -> None:
        pass

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._fast is None:
            self._fast = Fast(self._network, self.dtype, inputs[:1])
        features = self._fast(inputs).flatten(1)
        overflowed = ~features.isfinite().all(dim=1)
        if overflowed.any():
            features[overflowed] = AsWritten(self._network)(inputs[overflowed])
        return features


class Converted:
    """Runs a network in ONNX Runtime: its `int8` graph if given, and otherwise in fp32.

    In fp32 the results are PyTorch's but for rounding. So PyTorch runs short jobs, until a long
    one has put the graph in the cache.
    """

    def __init__(self, network: nn.Module, source: conversion.Source, int8: bytes | None) -> None:
        self._source, self._int8 = source, int8
        self._outputs = conversion.output_names(network)
        self._pytorch = Optimised(network, torch.float32)
        self._is_long_job = False
        self._session: Session | None = None

    @cached_property
    def key(self) -> str:
        return xxhash.xxh3_128_hexdigest(self._int8) if self._int8 else self._pytorch.key

    def expect(self, images: int) -> None:
        self._is_long_job = images >= LONG_JOB

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._session is None and (graph := self._int8 or self._fp32_graph()):
            self._session = Session(graph)
        if self._session is None or not set(self._outputs) <= set(self._session.outputs):
            return self._pytorch(inputs)
        images = list(inputs.contiguous().numpy()[:, None])
        rows = [np.hstack(parts) for parts in self._session.run_each(images, self._outputs)]
        return torch.from_numpy(np.concatenate(rows))

    def _fp32_graph(self) -> bytes | None:
        may_wait, self._is_long_job = self._is_long_job, False
        return self._source.convert("fp32") if may_wait else self._source.cached("fp32")
