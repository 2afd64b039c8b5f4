"""Energy: -T logsumexp(z / T)."""

from torch import Tensor

from ood_engine.common.device import precise
from ood_engine.common.options import Option
from ood_engine.models.heads import Outputs
from ood_engine.models.uncertainty import energy
from ood_engine.scorers.base import CLASSES, Scorer


class Energy(Scorer):
    name = "energy"
    title = "Energy"
    paper = "Liu et al., NeurIPS 2020"
    summary = "Unusual when all classes together get little evidence."
    options = {
        "temperature": Option(1.0, "Higher values weigh all classes more evenly.", 0.01, 1000)
    }
    needs = (CLASSES,)

    def score(self, outputs: Outputs) -> Tensor:
        return energy(precise(outputs.logits), self.settings["temperature"])
