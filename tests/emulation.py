"""bfloat16 on a CPU that lacks it, for tests and benchmarks."""

from contextlib import contextmanager
from unittest import mock

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


class _Widened(TorchFunctionMode):
    """As the hardware does: bfloat16 in and out, and sums in fp32. PyTorch's fallback crawls."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        is_product = function in (F.linear, F.conv2d, F.scaled_dot_product_attention)
        if not (is_product and args[0].dtype == torch.bfloat16):
            return function(*args, **kwargs or {})
        widened = (arg.float() if isinstance(arg, torch.Tensor) else arg for arg in args)
        return function(*widened, **kwargs or {}).bfloat16()


@contextmanager
def bfloat16_cpu():
    """Encoders that are made and run within it compute as on a CPU with bfloat16."""
    with (
        mock.patch("torch.cpu._is_avx512_bf16_supported", return_value=True),
        mock.patch.dict("os.environ", OOD_LENS_DEVICE="cpu"),
        _Widened(),
    ):
        yield
