"""The hardware to compute on, and the precision that is fast there."""

import os

import torch


def default_device() -> torch.device:
    if chosen := os.environ.get("OOD_LENS_DEVICE"):
        return torch.device(chosen)
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the hardware has it. Emulated, it is slower than fp32."""
    if os.environ.get("OOD_LENS_PRECISION") == "fp32":
        return torch.float32
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def precise(tensor: torch.Tensor) -> torch.Tensor:
    """`tensor` in float64, which Apple's GPUs lack."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()
