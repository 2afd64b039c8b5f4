"""fDBD: minus the mean distance to the decision boundaries, over the distance from the mean."""

import torch
from torch import Tensor

from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import CLASSES, WEIGHTS, Scorer
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors


class DecisionBoundary(Scorer):
    name = "fdbd"
    title = "fDBD"
    paper = "Liu and Qin, ICML 2024"
    summary = "Unusual when it lies close to the borders between classes."
    needs = (CLASSES, WEIGHTS)

    def learn(self, reference: Reference) -> Tensors:
        weight = reference.classifier["weight"]
        gaps = torch.cdist(weight, weight).clamp_min(1e-12)
        return {"gaps": gaps, "centre": reference.outputs.embedding.mean(dim=0)}

    def score(self, outputs: Outputs) -> Tensor:
        top, predicted = outputs.logits.max(dim=1)
        distances = (top[:, None] - outputs.logits) / self.state["gaps"][predicted]
        from_centre = (outputs.embedding - self.state["centre"]).norm(dim=1).clamp_min(1e-12)
        return -distances.sum(dim=1) / (distances.shape[1] - 1) / from_centre
