"""NDCC: CE + weight x (L_MD + L_NLL / dimensions), which makes each class a tight Gaussian."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from ood_engine.common.options import Option
from ood_engine.models.heads import Head, NdccHead
from ood_engine.training.losses import gaussian_fit
from ood_engine.training.recipes.base import Batch, Examples, Recipe, Terms, classification


class Ndcc(Recipe):
    name = "ndcc"
    title = "Class Gaussians (NDCC)"
    short = "NDCC"
    paper = "Cheng and Vasconcelos, CVPR 2021"
    summary = "Draws each class into a tight cloud, so that near misses stand out. No outliers."
    method = "ndcc"
    options = {
        "weight": Option(0.2, "Of the Gaussians' terms.", 0, 100),
        "radius": Option(8.0, "Of the sphere on which the embedding lies.", 0.1, 1000),
        "strategy": Option(2, "1: one variance. 2: a variance for each dimension.", 1, 2),
    }
    needs_outliers = False
    freezes_norm = True

    @classmethod
    @torch.no_grad()
    def head_for(cls, head: Head, examples: Examples, depth: str, settings: dict[str, Any]) -> Head:
        """It starts as the classifier that picks the nearest class mean."""
        features, classes = examples.features, head.arguments["classes"]
        strategy = round(settings["strategy"])
        made = NdccHead(features.shape[1], classes, settings["radius"], strategy, depth == "head")
        made.to(features.device)
        if isinstance(made.adapter, nn.Linear):
            centre = features.mean(dim=0)
            spread = (features - centre).square().mean().sqrt().clamp_min(1e-12)
            nn.init.eye_(made.adapter.weight).div_(spread)
            made.adapter.bias.copy_(-centre / spread)
        members = F.one_hot(examples.labels, classes).T.to(features)
        means = members @ made.embed(features) / members.sum(dim=1, keepdim=True).clamp_min(1)
        made.classifier.load_state_dict({"weight": means, "bias": -means.square().sum(dim=1) / 2})
        return made

    def terms(self, batch: Batch) -> Terms:
        head, outputs = self.learner.head, self.learner(batch.known)
        assert isinstance(head, NdccHead)
        distance, misfit = gaussian_fit(head, outputs.embedding, batch.labels)
        weight = self.settings["weight"]
        return classification(outputs.logits, batch) | {
            "distance": weight * distance,
            "likelihood": weight * misfit / len(head.variances),
        }
