"""MaxLogit: -max z."""

from torch import Tensor

from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import CLASSES, Scorer


class MaxLogit(Scorer):
    name = "maxlogit"
    title = "MaxLogit"
    paper = "Hendrycks et al., ICML 2022"
    summary = "Unusual when even the best class gets little evidence."
    needs = (CLASSES,)

    def score(self, outputs: Outputs) -> Tensor:
        return -outputs.logits.amax(dim=1)
