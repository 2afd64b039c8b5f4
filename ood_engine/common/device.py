"""The hardware to compute on, and the precision that is fast there."""

import functools
import logging
import os
import warnings
from typing import NamedTuple

import torch

from ood_engine.errors import UserError

log = logging.getLogger(__name__)

# Only CUDA raises `torch.OutOfMemoryError`. Apple's GPUs and the CPU raise a plain RuntimeError.
_OUT_OF_MEMORY_TEXTS = ("out of memory", "Invalid buffer size", "DefaultCPUAllocator")


class DeviceChoice(NamedTuple):
    """A device, and a sentence that tells the user why it was chosen."""

    device: torch.device
    reason: str


def default_device() -> torch.device:
    """Return the device that `OOD_LENS_DEVICE` names, or else a GPU that works, or else the CPU."""
    return choose_device().device


def choose_device() -> DeviceChoice:
    """Return the default device together with the reason for it."""
    return _choose(os.environ.get("OOD_LENS_DEVICE", "").strip())


@functools.cache
def _choose(stated: str) -> DeviceChoice:
    if stated:
        if fault := _fault_of(stated):
            raise UserError(f"OOD_LENS_DEVICE={stated} cannot be used: {fault}")
        return DeviceChoice(torch.device(stated), "OOD_LENS_DEVICE names it.")
    faults = []
    for name, title in _gpus().items():
        if not (fault := _fault_of(name)):
            return DeviceChoice(torch.device(name), f"{title} is the first GPU that works.")
        faults.append(f"PyTorch {torch.__version__} cannot run on {title}: {fault}")
    if faults:
        reason = f"{faults[0]} To use it, install a build for it from pytorch.org."
        log.warning("Using the CPU. %s", reason)
    elif torch.backends.cuda.is_built():
        reason = f"PyTorch found no GPU, or no driver that suits its CUDA {torch.version.cuda}."
    else:
        reason = "This build of PyTorch has no CUDA, and there is no Apple GPU."
    return DeviceChoice(torch.device("cpu"), reason)


def _gpus() -> dict[str, str]:
    """Return the GPUs that PyTorch can see: for each device name, the name of the card."""
    with warnings.catch_warnings(action="ignore"):  # a screenful, for a card that is too old
        if torch.cuda.is_available():
            numbers = range(torch.cuda.device_count())
            return {f"cuda:{number}": torch.cuda.get_device_name(number) for number in numbers}
    return {"mps": "the Apple GPU"} if torch.backends.mps.is_available() else {}


def _fault_of(device: str) -> str:
    """Return why PyTorch cannot compute on `device`, or an empty string if it can.

    Only trying tells: an old card counts as available even to a build that has no kernels for it,
    and cuDNN and cuBLAS give up old cards on schedules of their own.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, 2, 2, device=device)
            (torch.conv2d(ones, ones).sum() + (ones @ ones).sum()).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # by back end
        return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") + "."
    return ""


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` means that a GPU or the CPU has run out of memory."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(part in str(error) for part in _OUT_OF_MEMORY_TEXTS)
    )


def is_fp32_forced() -> bool:
    """Return whether `OOD_LENS_PRECISION` turns every quicker precision off."""
    return os.environ.get("OOD_LENS_PRECISION") == "fp32"


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return half precision where the hardware has it. Emulated, it is slower than fp32."""
    if is_fp32_forced():
        return torch.float32
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def precise(tensor: torch.Tensor) -> torch.Tensor:
    """Return `tensor` in float64. Apple's GPUs lack that type, so there it moves to the CPU."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()
