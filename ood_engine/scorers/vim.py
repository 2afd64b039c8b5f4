"""Virtual-logit matching: energy plus the scaled length of the residual off the main subspace."""

import torch
from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.common.options import Option
from ood_engine.models.heads import Outputs
from ood_engine.models.uncertainty import energy
from ood_engine.scorers.base import CLASSES, WEIGHTS, Scorer
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors


class VirtualLogit(Scorer):
    name = "vim"
    title = "ViM"
    paper = "Wang et al., CVPR 2022"
    summary = "Unusual when it has features that the reference lacks, and little class evidence."
    options = {
        "dimensions": Option(
            None, "Of the main subspace; by default half the rank, at most 256.", 1, 1e5, whole=True
        )
    }
    needs = (CLASSES, WEIGHTS)

    def learn(self, reference: Reference) -> Tensors:
        outputs, classifier = reference.outputs, reference.classifier
        # A fitted head's rows sum to zero but for rounding, which must not be inverted.
        inverse = torch.linalg.pinv(classifier["weight"].cpu().double(), rtol=1e-4)
        origin = -inverse.to(outputs.embedding) @ classifier["bias"]
        points = outputs.embedding - origin
        count, width = points.shape
        if self.settings["dimensions"] is None:
            self.settings["dimensions"] = max(1, min(width // 2, count // 4, 256))
        main = _main_axes(points, min(int(self.settings["dimensions"]), width - 1, count - 1))
        typical = _residual(points[:: 1 + count // 5000], main).mean().clamp_min(1e-6)
        scale = outputs.logits.amax(dim=1).mean().abs() / typical
        return {"origin": origin, "main": main, "scale": scale}

    def score(self, outputs: Outputs) -> Tensor:
        residual = _residual(outputs.embedding - self.state["origin"], self.state["main"])
        return self.state["scale"] * residual + energy(outputs.logits)


def _main_axes(points: Tensor, dimensions: int) -> Tensor:
    """Return the top eigenvectors of the second moment, from whichever side is smaller."""
    few_points = len(points) < points.shape[1]
    moment = points @ points.T if few_points else points.T @ points
    axes = torch.linalg.eigh(precise(moment)).eigenvectors.flip(1)[:, :dimensions].to(points)
    if few_points:  # `precise` also leaves Apple's GPUs, which lack QR in PyTorch 2.10
        axes = torch.linalg.qr(precise(points.T @ axes)).Q.to(points)
    return axes.contiguous()


def _residual(points: Tensor, main: Tensor) -> Tensor:
    return torch.addmm(points, points @ main, main.T, alpha=-1).norm(dim=1)
