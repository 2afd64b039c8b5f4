"""Softmax entropy: -sum p ln p."""

import torch
from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import CLASSES, Scorer


class Entropy(Scorer):
    name = "entropy"
    title = "Entropy"
    paper = "Hendrycks and Gimpel, ICLR 2017"
    summary = "Unusual when the classifier spreads its belief over many classes."
    needs = (CLASSES,)

    def score(self, outputs: Outputs) -> Tensor:
        return torch.special.entr(precise(outputs.logits).softmax(dim=1)).sum(dim=1)
