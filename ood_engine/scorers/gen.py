"""Generalised entropy: sum (p (1 - p))^gamma over the largest probabilities."""

from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.common.options import Option
from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import CLASSES, Scorer


class GeneralisedEntropy(Scorer):
    name = "gen"
    title = "GEN"
    paper = "Liu, Lochman and Zach, CVPR 2023"
    summary = "Unusual when the classifier leaves even slight doubt about other classes."
    options = {
        "gamma": Option(0.1, "Lower values magnify small probabilities.", 0.001, 1),
        "top": Option(100, "How many of the likeliest classes count.", 1, 100_000, whole=True),
    }
    needs = (CLASSES,)

    def score(self, outputs: Outputs) -> Tensor:
        p = precise(outputs.logits).softmax(dim=1)
        p = p.topk(min(int(self.settings["top"]), p.shape[1])).values
        return (p * (1 - p)).pow(self.settings["gamma"]).sum(dim=1)
