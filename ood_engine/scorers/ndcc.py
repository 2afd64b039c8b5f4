"""NDCC's score: min_k sum_j (v_j - mu_kj)^2 / s_j, with the Gaussians that its head has learnt."""

from torch import Tensor

from ood_engine.models.heads import NdccHead, Outputs
from ood_engine.scorers.base import Need, Scorer
from ood_engine.scorers.gaussians import distance_to_nearest_mean
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors


class Ndcc(Scorer):
    name = "ndcc"
    title = "NDCC"
    paper = "Cheng and Vasconcelos, CVPR 2021"
    summary = "Unusual when far from every class's Gaussian, which training has made tight."
    needs = (Need(lambda r: isinstance(r.own_head, NdccHead), "it needs a model trained by NDCC"),)
    candidate = False

    def learn(self, reference: Reference) -> Tensors:
        head = reference.head
        assert isinstance(head, NdccHead)
        scale = head.variances.rsqrt()
        return {"scale": scale, "means": head.means * scale}

    def score(self, outputs: Outputs) -> Tensor:
        points = outputs.embedding * self.state["scale"]
        return distance_to_nearest_mean(points, self.state["means"])
