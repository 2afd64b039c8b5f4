"""Relative Mahalanobis: min_k M_k - M_0, where M_0 is the distance under one Gaussian for all."""

import torch
from torch import Tensor

from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import LABELS, Scorer
from ood_engine.scorers.gaussians import (
    SHRINKAGE,
    class_gaussians,
    distance_to_nearest_mean,
    whitened,
)
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors


class RelativeMahalanobis(Scorer):
    name = "rmds"
    title = "Relative Mahalanobis (RMDS)"
    paper = "Ren et al., 2021"
    summary = "Unusual when no class explains it better than the reference as a whole does."
    options = {"shrinkage": SHRINKAGE}
    needs = (LABELS,)

    def learn(self, reference: Reference) -> Tensors:
        gaussians = class_gaussians(reference, unit=False, shrinkage=self.settings["shrinkage"])
        # Whitened, the overall covariance is I plus that of the means. Shrinking it on its own
        # instead can invert the score when there are about as many images as dimensions.
        weighted = gaussians["means"] * (reference.class_sizes / len(reference)).sqrt()[:, None]
        _, spreads, axes = torch.linalg.svd(weighted.cpu().double(), full_matrices=False)
        return gaussians | {
            "axes": axes.T.to(weighted).contiguous(),
            "variances": 1 + spreads.to(weighted) ** 2,
        }

    def score(self, outputs: Outputs) -> Tensor:
        # Outside the span of the means both distances are equal, and cancel.
        axes = self.state["axes"]
        points = whitened(outputs, self.state, unit=False) @ axes
        background = (points.square() / self.state["variances"]).sum(dim=1)
        return distance_to_nearest_mean(points, self.state["means"] @ axes) - background
