"""VOS: outliers drawn from the rim of each class's Gaussian, told from real images by energy."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import chi
from torch import Tensor, nn

from ood_engine.common.options import Option
from ood_engine.models.uncertainty import energy
from ood_engine.training.learner import Learner
from ood_engine.training.recipes.base import Batch, Examples, Recipe, Terms, Update, classification

_DRAWS = 10_000  # of which the least likely is kept
_REMEMBERED = 1000  # about this many images of a class make its running mean


class Vos(Recipe):
    name = "vos"
    title = "Virtual outliers (VOS)"
    short = "VOS"
    paper = "Du et al., ICLR 2022"
    summary = "Imagines outliers at the edge of each class's features. It needs none of yours."
    method = "energy"
    options = {"weight": Option(0.1, "Of the virtual outliers' term.", 0, 100)}
    needs_outliers = False
    means: Tensor
    covariance: Tensor
    root: Tensor
    radii: Tensor

    def __init__(self, learner: Learner, examples: Examples, settings: dict[str, Any]) -> None:
        super().__init__(learner, examples, settings)
        with torch.no_grad():
            outputs = learner.head(examples.features)
        (_, width), classes = outputs.embedding.shape, outputs.logits.shape[1]
        self.register_buffer("means", outputs.embedding.new_zeros(classes, width))
        self.register_buffer("covariance", outputs.embedding.new_zeros(width, width))
        self.register_buffer("root", torch.zeros_like(self.covariance))
        self._remember(outputs.embedding, examples.labels, kept=0)
        # The least likely draw is the longest, so only its length has to be drawn.
        longest = chi.ppf(np.linspace(0.001, 0.999, 500) ** (1 / _DRAWS), width)
        self.register_buffer("radii", self.means.new_tensor(longest))
        self.judge = nn.Linear(1, 1).to(self.means.device)
        with torch.no_grad():
            self.judge.weight.fill_(1)
            self.judge.bias.fill_(-0.75 * float(energy(outputs.logits).mean()))

    @torch.no_grad()
    def _remember(self, embedding: Tensor, labels: Tensor, kept: int) -> None:
        members = F.one_hot(labels, len(self.means)).T.to(embedding)
        sums = kept * self.means + members @ embedding
        self.means.copy_(sums / (kept + members.sum(dim=1, keepdim=True)).clamp_min(1))
        residuals = embedding - self.means[labels]
        share = len(labels) / (len(labels) + kept * len(self.means))
        self.covariance.lerp_(residuals.T @ residuals / len(labels), share)

    def update_for(self, epoch: int, epochs: int) -> Update:
        values, vectors = torch.linalg.eigh(self.covariance.cpu())
        self.root.copy_((vectors * values.clamp_min(0).sqrt()).T)
        return self.update

    def terms(self, batch: Batch) -> Terms:
        outputs, classifier = self.learner(batch.known), self.learner.head.classifier
        assert classifier is not None
        self._remember(outputs.embedding, batch.labels, _REMEMBERED)
        drawn = torch.randint(len(self.radii), (len(self.means), 1), device=self.radii.device)
        rim = self.radii[drawn] * F.normalize(torch.randn_like(self.means), dim=1)
        energies = energy(torch.cat([outputs.logits, classifier(self.means + rim @ self.root)]))
        is_virtual = torch.arange(len(energies), device=energies.device) >= len(outputs)
        guesses = self.judge(energies[:, None])[:, 0]
        telling = F.binary_cross_entropy_with_logits(guesses, is_virtual.to(guesses))
        return classification(outputs.logits, batch) | {
            "outliers": self.settings["weight"] * telling
        }
