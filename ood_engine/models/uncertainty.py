"""Functions of logits (N x classes) that scorers, losses and explanations share."""

from typing import NamedTuple

import torch
from torch import Tensor

from ood_engine.common.device import precise


def energy(logits: Tensor, temperature: float = 1.0) -> Tensor:
    """E = -T logsumexp(z / T)."""
    return -temperature * (logits / temperature).logsumexp(dim=1)


def dirichlet_entropy(logits: Tensor) -> Tensor:
    """Return the entropy of Dirichlet(relu(z) + 1), in float64 as its terms cancel."""
    alpha = precise(logits).relu() + 1
    total = alpha.sum(dim=1)
    spread = (alpha - 1) * (alpha.digamma() - total.digamma()[:, None])
    return alpha.lgamma().sum(dim=1) - total.lgamma() - spread.sum(dim=1)


class Uncertainty(NamedTuple):
    """total = data + distributional, in nats."""

    total: Tensor
    data: Tensor  # the classes are hard to tell apart
    distributional: Tensor  # the model has little evidence for any class


def split_uncertainty(logits: Tensor) -> Uncertainty:
    alpha = precise(logits).relu() + 1
    strength = alpha.sum(dim=1, keepdim=True)
    expected = alpha / strength
    total = torch.special.entr(expected).sum(dim=1)
    data = -(expected * ((alpha + 1).digamma() - (strength + 1).digamma())).sum(dim=1)
    return Uncertainty(total, data, total - data)
