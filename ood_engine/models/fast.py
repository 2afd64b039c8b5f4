"""A copy of a network that computes the same with less work."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ood_engine.models.folding import fold_batch_norms
from ood_engine.models.patch_layers import WithPatches


class Fast(nn.Module):
    """A copy of `network` in `dtype` that takes and returns fp32, channels last.

    `example` is any input, from which the layers that can be folded together are found.
    """

    def __init__(self, network: nn.Module, dtype: torch.dtype, example: Tensor) -> None:
        super().__init__()
        self.dtype, self.network = dtype, copy.deepcopy(network)
        fold_batch_norms(self.network, example)
        is_transformer = _is_plain_transformer(backbone_of(self.network))
        if is_transformer and dtype == torch.bfloat16:
            self.dtype = torch.float32  # the running sum would be rounded again in every block
        self.network.to(self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if is_transformer:
            _trim_blocks(backbone_of(self.network), dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs.to(self.dtype, memory_format=torch.channels_last)).float()


def backbone_of(network: nn.Module) -> nn.Module:
    """Return the network without the wrapper that reads its patches, if it has one."""
    return network.backbone if isinstance(network, WithPatches) else network


def _is_plain_transformer(network: nn.Module) -> bool:
    # By name, since importing timm takes seconds, and exactly, since subclasses differ.
    parts = [network, *getattr(network, "blocks", ())]
    kinds = {f"{type(part).__module__}.{type(part).__name__}" for part in parts}
    return kinds == {f"timm.models.vision_transformer.{n}" for n in ("VisionTransformer", "Block")}


def pools_class_token(network: nn.Module) -> bool:
    """Return whether it is a transformer that reads only the first token of its last block."""
    return (
        _is_plain_transformer(network)
        and network.global_pool == "token"
        and network.attn_pool is None
    )


def _trim_blocks(transformer: Any, dtype: torch.dtype) -> None:
    blocks = [_Block(block, dtype) for block in transformer.blocks]
    if pools_class_token(transformer):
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
