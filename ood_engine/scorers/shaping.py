"""ASH-B and SCALE: energy after reshaping an embedding by its strongest activations."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.common.options import Option
from ood_engine.models.heads import Outputs
from ood_engine.models.uncertainty import energy
from ood_engine.scorers.base import CLASSES, RECTIFIED, WEIGHTS, Scorer
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors


class Ash(Scorer):
    """The strongest activations share the sum of all equally; the rest become 0."""

    name = "ash"
    title = "ASH"
    paper = "Djurisic et al., ICLR 2023"
    summary = "Energy, after keeping only the strongest features."
    options = {"percentile": Option(90, "The share of activations that is dropped.", 0, 99.9)}
    needs = (CLASSES, WEIGHTS, RECTIFIED)

    def learn(self, reference: Reference) -> Tensors:
        return reference.classifier

    def score(self, outputs: Outputs) -> Tensor:
        embedding = precise(outputs.embedding)
        width = embedding.shape[1]
        kept = max(1, width - round(width * self.settings["percentile"] / 100))
        shaped = self.reshape(embedding, *embedding.topk(kept))
        return energy(F.linear(shaped, precise(self.state["weight"]), precise(self.state["bias"])))

    def reshape(self, embedding: Tensor, strongest: Tensor, where: Tensor) -> Tensor:
        share = embedding.sum(dim=1, keepdim=True) / where.shape[1]
        return torch.zeros_like(embedding).scatter(1, where, share.expand_as(strongest))


class Scale(Ash):
    """v exp(sum v / sum of the strongest activations)."""

    name = "scale"
    title = "SCALE"
    paper = "Xu et al., ICLR 2024"
    summary = "Energy, after scaling the features by how evenly they are spread."
    options = {"percentile": Option(85, "Activations above it count as strongest.", 0, 99)}

    def reshape(self, embedding: Tensor, strongest: Tensor, where: Tensor) -> Tensor:
        ratio = embedding.sum(dim=1) / strongest.sum(dim=1).clamp_min(1e-12)
        return embedding * ratio.exp()[:, None]
