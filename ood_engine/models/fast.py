"""A network rearranged for quick inference, and the precisions that it can be trusted in."""

import contextlib
import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ood_engine.common.device import fast_dtype


class Precisions(NamedTuple):
    usual: torch.dtype
    # Quicker, but too coarse for images that score close to a threshold.
    rough: torch.dtype | None = None


def precisions(network: nn.Module, device: torch.device) -> Precisions:
    """bfloat16 rounds eight times as coarsely as fp16, and most networks' verdicts show it."""
    fast = fast_dtype(device)
    if fast != torch.bfloat16 or _is_plain_transformer(network):
        return Precisions(fast)
    # Depthwise convolutions sum too few terms for rounding to average out at all.
    is_frail = any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in network.modules())
    return Precisions(torch.float32, None if is_frail else fast)


class Fast(nn.Module):
    """A copy of `network` in `dtype` that takes and returns fp32, channels last."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.network = dtype, _with_batch_norm_folded(copy.deepcopy(network))
        is_transformer = _is_plain_transformer(self.network)
        if is_transformer and dtype == torch.bfloat16:
            self.dtype = torch.float32  # the running sum would be rounded again in every block
        self.network.to(self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if is_transformer:
            _trim_blocks(self.network, dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs.to(self.dtype, memory_format=torch.channels_last)).float()


def _with_batch_norm_folded(network: nn.Module) -> nn.Module:
    if any(type(module) is nn.BatchNorm2d for module in network.modules()):
        from torch.fx.experimental.optimization import fuse

        # A network that branches on its input cannot be traced, and runs unfolded.
        with contextlib.suppress(torch.fx.proxy.TraceError, TypeError, RuntimeError):
            return fuse(network, inplace=True)
    return network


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
