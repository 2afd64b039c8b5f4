"""The losses that Overlap is compared with. Each aims the scores at fixed targets or margins."""

import torch
from torch import Tensor

_MARGIN = 5.0


def minus(unlabelled: Tensor, anomalies: Tensor) -> Tensor:
    return unlabelled.abs().mean() + (_MARGIN - anomalies.abs()).relu().mean()


def inverse(unlabelled: Tensor, anomalies: Tensor) -> Tensor:
    return (unlabelled.abs().mean() + anomalies.abs().clamp_min(1e-6).reciprocal().mean()) / 2


def hinge(unlabelled: Tensor, anomalies: Tensor) -> Tensor:
    """Ask each anomaly to outscore the unlabelled row at its position by the margin."""
    return (_MARGIN - (anomalies - unlabelled)).relu().mean()


def deviation(unlabelled: Tensor, anomalies: Tensor) -> Tensor:
    """DevNet's loss, with the exact mean and spread of its N(0, 1) prior."""
    return (unlabelled.abs().mean() + (_MARGIN - anomalies).relu().mean()) / 2


def ordinal(both: Tensor, one: Tensor, neither: Tensor) -> Tensor:
    """PReNet's loss, on the scores of pairs in which both, one or neither is an anomaly."""
    return torch.cat([both - 8, one - 4, neither]).abs().mean()
