"""Mahalanobis: min_k (v - mu_k)' S^-1 (v - mu_k), on raw or on unit-length embeddings."""

from torch import Tensor

from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import Scorer
from ood_engine.scorers.gaussians import (
    SHRINKAGE,
    class_gaussians,
    distance_to_nearest_mean,
    whitened,
)
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors


class Mahalanobis(Scorer):
    name = "mahalanobis"
    title = "Mahalanobis"
    paper = "Lee et al., NeurIPS 2018"
    summary = "Unusual when far from every class, given how the classes normally vary."
    options = {"shrinkage": SHRINKAGE}
    unit = False

    def learn(self, reference: Reference) -> Tensors:
        return class_gaussians(reference, unit=self.unit, shrinkage=self.settings["shrinkage"])

    def score(self, outputs: Outputs) -> Tensor:
        points = whitened(outputs, self.state, unit=self.unit)
        return distance_to_nearest_mean(points, self.state["means"])


class MahalanobisPlusPlus(Mahalanobis):
    name = "mahalanobis++"
    title = "Mahalanobis++"
    paper = "Müller and Hein, ICML 2025"
    summary = "Unusual when far from every class in direction, whatever the features' strength."
    unit = True
