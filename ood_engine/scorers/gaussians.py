"""Class Gaussians with one shared covariance."""

import torch
from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.common.options import Option
from ood_engine.models.heads import Outputs
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors

SHRINKAGE = Option(None, "How far the covariance is pulled towards a sphere; by default OAS.", 0, 1)


def class_gaussians(reference: Reference, *, unit: bool, shrinkage: float | None) -> Tensors:
    """Fit a Gaussian to each class, with one shared covariance.

    `centre` and `whiten` map embeddings to a space in which that covariance is the identity, and
    `means` are given in that space.
    """
    points = reference.outputs.unit if unit else reference.outputs.embedding
    key = ("gaussians", unit, shrinkage)
    return reference.shared(key, lambda: fit(points, reference.labels, shrinkage))


def whitened(outputs: Outputs, gaussians: Tensors, *, unit: bool) -> Tensor:
    points = outputs.unit if unit else outputs.embedding
    whiten = gaussians["whiten"]
    return outputs.shared(whiten, lambda: (points - gaussians["centre"]) @ whiten)


def distance_to_nearest_mean(points: Tensor, means: Tensor) -> Tensor:
    """Return the squared distance to the nearest mean."""
    # The product only picks the mean. Subtracting the mean itself avoids cancellation.
    closest = torch.addmm(means.square().sum(dim=1), points, means.T, alpha=-2).argmin(dim=1)
    return (points - means[closest]).square().sum(dim=1)


def fit(points: Tensor, labels: Tensor, shrinkage: float | None) -> Tensors:
    """Return `class_gaussians` for any points."""
    _, labels, sizes = labels.unique(return_inverse=True, return_counts=True)
    count, width = points.shape
    centre = points.mean(dim=0)
    means = points.new_zeros(len(sizes), width).index_add_(0, labels, points) / sizes[:, None]
    covariance = precise(points.new_zeros(width, width))
    for part, part_labels in zip(points.split(4096), labels.split(4096), strict=True):
        residuals = part - means[part_labels]
        covariance += precise(residuals.T @ residuals) / count
    variance = float(covariance.trace()) / width
    if shrinkage is None:
        shrinkage = _oas(covariance, count - len(sizes))
    # The floor covers dead features, and classes that are copies of one image.
    floor = 1e-6 * max(variance, 1e-3 * float(means.square().mean()), 1e-20)
    covariance *= 1 - shrinkage
    covariance.diagonal().add_(shrinkage * variance + floor)
    identity = torch.eye(width, dtype=covariance.dtype, device=covariance.device)
    root, failed = torch.linalg.cholesky_ex(covariance)
    if failed:  # fp32 rounding left a singular covariance slightly indefinite
        return fit(points, labels, max(10 * shrinkage, 1e-4))
    whiten = torch.linalg.solve_triangular(root, identity, upper=False).T.to(points).contiguous()
    return {"centre": centre, "whiten": whiten, "means": (means - centre) @ whiten}


def _oas(covariance: Tensor, samples: int) -> float:
    """Oracle approximating shrinkage (Chen et al., 2010), in scikit-learn's form."""
    width = len(covariance)
    mean_square, variance = float(covariance.square().mean()), float(covariance.trace()) / width
    denominator = (samples + 1) * (mean_square - variance**2 / width)
    return min((mean_square + variance**2) / denominator, 1.0) if denominator > 0 else 1.0
