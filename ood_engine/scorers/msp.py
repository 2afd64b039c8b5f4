"""Maximum softmax probability: -max softmax(z)."""

from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import CLASSES, Scorer


class MaxSoftmax(Scorer):
    name = "msp"
    title = "Softmax confidence (MSP)"
    paper = "Hendrycks and Gimpel, ICLR 2017"
    summary = "Unusual when the classifier is unsure of its best guess."
    needs = (CLASSES,)

    def score(self, outputs: Outputs) -> Tensor:
        # In fp32 all confident images would tie at 1.
        return -precise(outputs.logits).softmax(dim=1).amax(dim=1)
