"""DUL's score: the differential entropy of Dirichlet(relu(z) + 1)."""

from torch import Tensor

from ood_engine.models.heads import Outputs
from ood_engine.models.uncertainty import dirichlet_entropy
from ood_engine.scorers.base import CLASSES, Scorer


class Dirichlet(Scorer):
    name = "dirichlet"
    title = "Dirichlet entropy (DUL)"
    paper = "Zhang et al., NeurIPS 2024"
    summary = "Unusual when the classifier has too little evidence to say how sure it is."
    needs = (CLASSES,)

    def score(self, outputs: Outputs) -> Tensor:
        return dirichlet_entropy(outputs.logits)
