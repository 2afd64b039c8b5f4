"""MixOE: a blend l x known + (1 - l) x outlier has the target l x its class + (1 - l) / K."""

import torch
import torch.nn.functional as F

from ood_engine.common.options import Option
from ood_engine.training.losses import uniformity
from ood_engine.training.recipes.base import Batch, Recipe, Terms, classification


class MixOe(Recipe):
    name = "mixoe"
    title = "MixOE"
    short = "MixOE"
    paper = "Zhang et al., WACV 2023"
    summary = "Blends known images with outliers, and asks for confidence in proportion."
    method = "msp"
    options = {
        "weight": Option(1.0, "Of the blends' term.", 0, 100),
        "alpha": Option(0.1, "The known image's share is drawn from Beta(alpha, 1).", 0.01, 100),
    }

    def terms(self, batch: Batch) -> Terms:
        count = len(batch.known)
        share = torch.rand(count, device=batch.known.device) ** (1 / self.settings["alpha"])
        per_value = share.view(-1, *[1] * (batch.known.ndim - 1))
        known, blends = self.logits(
            batch.known, torch.lerp(batch.outliers[:count], batch.known, per_value)
        )
        as_known = F.cross_entropy(blends, batch.labels, reduction="none")
        soft = torch.lerp(uniformity(blends), as_known, share).mean()
        return classification(known, batch) | {"blends": self.settings["weight"] * soft}
