"""OE under the worst reweighting of the batch's outliers, at a price on its KL from uniform."""

from ood_engine.common.options import Option
from ood_engine.training.losses import uniformity
from ood_engine.training.recipes.base import Batch, Recipe, Terms, classification
from ood_engine.training.recipes.oe import OutlierExposure


class Dro(Recipe):
    name = "dro"
    title = "Distributionally robust OE (DRO)"
    short = "DRO"
    paper = "a baseline in Wang et al., ICLR 2023"
    summary = "Outlier Exposure that dwells on the outliers that the model finds hardest."
    method = "msp"
    options = OutlierExposure.options | {
        "temperature": Option(1.0, "Lower values dwell more on the hardest.", 0.01, 100)
    }

    def terms(self, batch: Batch) -> Terms:
        known, outliers = self.logits(batch.known, batch.outliers)
        each = uniformity(outliers)
        worst = (each.detach() / self.settings["temperature"]).softmax(dim=0) @ each
        return classification(known, batch) | {"outliers": self.settings["weight"] * worst}
