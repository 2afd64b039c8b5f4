"""The terms of the recipes' losses. Logits are N x classes; `_in` is known, `_out` outliers."""

import torch.nn.functional as F
from torch import Tensor

from ood_engine.models.heads import NdccHead
from ood_engine.models.uncertainty import dirichlet_entropy, energy


def uniformity(logits: Tensor) -> Tensor:
    """For each row, logsumexp(z) - mean(z), which is KL(uniform || softmax) + ln K."""
    return logits.logsumexp(dim=1) - logits.mean(dim=1)


def uniformity_slope(logits: Tensor) -> Tensor:
    """For each row, d/ds uniformity(s z) at s = 1, in closed form."""
    return (logits.softmax(dim=1) * logits).sum(dim=1) - logits.mean(dim=1)


def regret(logits: Tensor) -> Tensor:
    """DOE's estimate of how much better the model could do on these outliers."""
    return uniformity_slope(logits).mean().square()


def hinge(excess: Tensor, power: float) -> Tensor:
    return excess.relu().pow(power).mean()


def energy_bounds(
    logits_in: Tensor, logits_out: Tensor, margin_in: float, margin_out: float
) -> tuple[Tensor, Tensor]:
    """How far known energies lie above their margin, and outliers' below theirs, squared."""
    return hinge(energy(logits_in) - margin_in, 2), hinge(margin_out - energy(logits_out), 2)


def entropy_bounds(
    logits_in: Tensor,
    logits_out: Tensor,
    bound_in: Tensor | float,
    bound_out: Tensor | float,
    power: float,
) -> tuple[Tensor, Tensor]:
    """As `energy_bounds`, for DUL's Dirichlet entropy."""
    above = dirichlet_entropy(logits_in) - bound_in
    below = bound_out - dirichlet_entropy(logits_out)
    return hinge(above, power).to(logits_in), hinge(below, power).to(logits_out)


def divergence(logits: Tensor, other: Tensor) -> Tensor:
    """The mean of KL(softmax(logits) || softmax(other))."""
    log_p, log_q = logits.log_softmax(dim=1), other.log_softmax(dim=1)
    return F.kl_div(log_q, log_p, reduction="batchmean", log_target=True)


def gaussian_fit(head: NdccHead, embedding: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """NDCC's L_MD, which moves the embedding, and L_NLL, which fits the variances to it."""
    means, variances = F.embedding(labels, head.means), head.variances
    distance = ((embedding - means).square() / variances.detach()).sum(dim=1).mean() / 2
    misfit = ((embedding.detach() - means).square() / variances).sum(dim=1).mean() / 2
    return distance, variances.log().sum() / 2 + misfit
