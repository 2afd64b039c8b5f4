"""Outlier Exposure: CE + weight x mean_out (logsumexp z - mean z)."""

from ood_engine.common.options import Option
from ood_engine.training.losses import uniformity
from ood_engine.training.recipes.base import Batch, Recipe, Terms, classification


class OutlierExposure(Recipe):
    name = "oe"
    title = "Outlier Exposure (OE)"
    short = "OE"
    paper = "Hendrycks et al., ICLR 2019"
    summary = "Teaches the model to favour no class when it is shown an outlier."
    method = "msp"
    options = {"weight": Option(0.5, "Of the outliers' term.", 0, 100)}

    def terms(self, batch: Batch) -> Terms:
        known, outliers = self.logits(batch.known, batch.outliers)
        exposure = self.settings["weight"] * uniformity(outliers).mean()
        return classification(known, batch) | {"outliers": exposure}
