"""The special functions that scorers use and ONNX lacks, by Stirling's series, for x > 0."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_SHIFT = 8  # steps of the recurrence, after which the series are good to 1e-9


def lgamma(x: Tensor) -> Tensor:
    y = x + _SHIFT
    series = (1 / 12 - (1 / 360 - 1 / (1260 * y * y)) / (y * y)) / y
    shifted = (y - 0.5) * y.log() - y + math.log(2 * math.pi) / 2 + series
    return shifted - (x[..., None] + torch.arange(_SHIFT)).log().sum(dim=-1)


def digamma(x: Tensor) -> Tensor:
    y = x + _SHIFT
    series = (1 / 12 - (1 / 120 - 1 / (252 * y * y)) / (y * y)) / (y * y)
    return y.log() - 0.5 / y - series - (1 / (x[..., None] + torch.arange(_SHIFT))).sum(dim=-1)


class WithSeries(TorchFunctionMode):
    """Within it, PyTorch's `lgamma` and `digamma` are the ones above."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        series = {"lgamma": lgamma, "digamma": digamma}.get(function.__name__)
        return (series or function)(*args, **kwargs or {})
