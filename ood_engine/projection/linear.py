"""The linear view: an orthogonal projection, under which a Gaussian stays exactly a Gaussian."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.fitting import reference_of
from ood_engine.common.device import precise
from ood_engine.models.heads import NdccHead
from ood_engine.models.model import Model
from ood_engine.projection.layout import Layout
from ood_engine.scorers.gaussians import class_gaussians
from ood_engine.scorers.mahalanobis import MahalanobisPlusPlus

_SAMPLE = 500
_SPREAD_WEIGHT = 0.02


class Gaussians(NamedTuple):
    """A Gaussian for each class, in full dimensions, with the shared covariance root @ root.T."""

    title: str
    classes: list[str]
    means: Tensor
    root: Tensor


def linear_layout(
    model: Model,
    features: np.ndarray,
    labels: Sequence[str],
    focus: Collection[str] = (),
    shrinkage: float | None = None,
) -> Layout:
    """Project onto the plane that spreads the classes in `focus` widest, by default all.

    The first rows of `features` are the reference, and `labels` are their classes.
    """
    outputs = model.outputs(features)
    if isinstance(head := model.head, NdccHead):
        root = head.variances.detach().sqrt().diag()
        own = Gaussians("NDCC", list(model.classes), head.means.detach(), root)
        return project(outputs.embedding, own, focus)
    return project(outputs.unit, _of_reference(model, features, labels, shrinkage), focus)


def project(points: Tensor, gaussians: Gaussians, focus: Collection[str] = ()) -> Layout:
    """Project `points` and `gaussians` onto the principal plane of the chosen class means."""
    everyone = range(len(gaussians.classes))
    chosen = [at for at in everyone if gaussians.classes[at] in focus] or list(everyone)
    means = gaussians.means[chosen]
    centre = means.mean(dim=0)
    plane = _plane(means - centre, points[:: 1 + len(points) // _SAMPLE] - centre)
    spread = precise(plane.T @ gaussians.root)
    covariance = (spread @ spread.T).cpu().numpy()
    covariance += 1e-9 * np.trace(covariance) * np.eye(2)  # one feature spans no plane
    return Layout(
        xy=(points @ plane - centre @ plane).cpu().numpy(),
        classes=[gaussians.classes[at] for at in chosen],
        centres=((means - centre) @ plane).cpu().numpy(),
        covariances=np.repeat(covariance[None], len(chosen), axis=0),
        gaussians=gaussians.title,
        fitted=len(points),
    )


def _plane(means: Tensor, sample: Tensor) -> Tensor:
    """Return two orthonormal columns that span the principal plane of `means`.

    Fewer than three means span no plane, so a little of the images' own spread is mixed in.
    """
    weight = _SPREAD_WEIGHT * (len(means) / len(sample)) ** 0.5
    rows = precise(torch.cat([means, weight * sample]))
    axes = torch.linalg.svd(rows, full_matrices=False).Vh[:2]
    axes *= axes.gather(1, axes.abs().argmax(dim=1, keepdim=True)).sign()  # alike on any device
    return torch.nn.functional.pad(axes.T, (0, 2 - len(axes))).to(means)


def _of_reference(
    model: Model, features: np.ndarray, labels: Sequence[str], shrinkage: float | None
) -> Gaussians:
    """Return the class Gaussians that Mahalanobis++ fits to the reference."""
    reference = reference_of(model, features[: len(labels)], labels)
    fitted = class_gaussians(reference, unit=True, shrinkage=shrinkage)
    identity = torch.eye(len(fitted["whiten"]), device=fitted["whiten"].device)
    unwhiten = torch.linalg.solve_triangular(fitted["whiten"], identity, upper=True)
    names = dict(zip(reference.labels.tolist(), labels, strict=True))
    return Gaussians(
        MahalanobisPlusPlus.title,
        [names[number] for number in sorted(names)],
        fitted["means"] @ unwhiten + fitted["centre"],
        unwhiten.T,
    )
