"""The precision in which a network trains."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from ood_engine.common.device import fast_dtype
from ood_engine.models.encoder import ImageEncoder


def training_dtype(encoder: ImageEncoder) -> torch.dtype:
    """Return bfloat16 where it is fast. It has float32's range, so gradients need no scaling."""
    fast = fast_dtype(encoder.device)
    # A user's own module may assume full precision.
    if encoder.architecture.library == "custom" or fast == torch.float32:
        return torch.float32
    if encoder.device.type == "cuda":
        with torch.cuda.device(encoder.device):  # PyTorch answers for the current GPU
            if torch.cuda.is_bf16_supported(including_emulation=False):
                return torch.bfloat16
    return torch.bfloat16 if fast == torch.bfloat16 else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    """Compute in `dtype` within the block. Casts are not cached, as CUDA graphs demand."""
    return torch.autocast(device.type, torch.bfloat16, dtype != torch.float32, cache_enabled=False)
