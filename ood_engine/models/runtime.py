"""Runtimes execute an encoder's network. They know nothing of images or of preprocessing."""

import copy
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ood_engine.common.device import fast_dtype
from ood_engine.models.architectures import Architecture
from ood_engine.models.folding import fold_batch_norms
from ood_engine.models.patch_layers import WithPatches


class Runtime(Protocol):
    """Computes a network's features."""

    @property
    def key(self) -> str:
        """A text that differs between runtimes whose results differ, for the feature cache."""

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return a row of float32 features for each image of a normalised batch."""


def choose_runtime(architecture: Architecture, network: nn.Module, device: torch.device) -> Runtime:
    """Return the quickest runtime that can be trusted with `network` on `device`."""
    if architecture.library == "custom":
        return AsWritten(network)
    return Optimised(network, precision(network, device))


def precision(network: nn.Module, device: torch.device) -> torch.dtype:
    """Return the precision to run in. Only transformers stand bfloat16's coarse rounding."""
    fast = fast_dtype(device)
    is_transformer = _is_plain_transformer(_backbone(network))
    return fast if fast != torch.bfloat16 or is_transformer else torch.float32


class AsWritten:
    """Runs a user's own module unchanged, as it may assume plain layout and full precision."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network

    @property
    def key(self) -> str:
        return repr(self._network)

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

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._fast is None:
            self._fast = Fast(self._network, self.dtype, inputs[:1])
        features = self._fast(inputs).flatten(1)
        overflowed = ~features.isfinite().all(dim=1)
        if overflowed.any():
            features[overflowed] = AsWritten(self._network)(inputs[overflowed])
        return features


class Fast(nn.Module):
    """A copy of `network` in `dtype` that takes and returns fp32, channels last.

    `example` is any input, from which the layers that can be folded together are found.
    """

    def __init__(self, network: nn.Module, dtype: torch.dtype, example: Tensor) -> None:
        super().__init__()
        self.dtype, self.network = dtype, copy.deepcopy(network)
        fold_batch_norms(self.network, example)
        is_transformer = _is_plain_transformer(_backbone(self.network))
        if is_transformer and dtype == torch.bfloat16:
            self.dtype = torch.float32  # the running sum would be rounded again in every block
        self.network.to(self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if is_transformer:
            _trim_blocks(_backbone(self.network), dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs.to(self.dtype, memory_format=torch.channels_last)).float()


def _backbone(network: nn.Module) -> nn.Module:
    return network.backbone if isinstance(network, WithPatches) else network


def _is_plain_transformer(network: nn.Module) -> bool:
    # By name, since importing timm takes seconds, and exactly, since subclasses differ.
    parts = [network, *getattr(network, "blocks", ())]
    kinds = {f"{type(part).__module__}.{type(part).__name__}" for part in parts}
    return kinds == {f"timm.models.vision_transformer.{n}" for n in ("VisionTransformer", "Block")}


def _trim_blocks(transformer: Any, dtype: torch.dtype) -> None:
    blocks = [_Block(block, dtype) for block in transformer.blocks]
    if transformer.global_pool == "token" and transformer.attn_pool is None:
        blocks[-1].tokens = 1  # nothing reads the others
    transformer.blocks = nn.Sequential(*blocks)


class _Block(nn.Module):
    """timm's block with its two branches in `dtype`. It passes on the first `tokens`."""

    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.block, self.dtype = block, dtype
        self.tokens: int | None = None
        block.attn.to(dtype)
        block.mlp.to(dtype)

    def forward(self, tokens: Tensor) -> Tensor:
        block, kept = self.block, slice(self.tokens)
        attended = block.attn(block.norm1(tokens).to(self.dtype))[:, kept]
        tokens = tokens[:, kept] + block.ls1(attended.to(tokens.dtype))
        return tokens + block.ls2(block.mlp(block.norm2(tokens).to(self.dtype)).to(tokens.dtype))
