"""DUL: raise the outliers' Dirichlet entropy h, and keep their class probabilities as they were.

CE + weight x (mean_in [h - h0 - m_in]+^power + mean_out [h0 + m_out - h]+^power) + anchor x KL,
where h0 and the KL's second argument come from the model as it was before training.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor

from ood_engine.common.options import Option
from ood_engine.models.uncertainty import dirichlet_entropy
from ood_engine.training.learner import Learner
from ood_engine.training.losses import divergence, entropy_bounds
from ood_engine.training.recipes.base import Batch, Examples, Recipe, Terms, classification


class Dul(Recipe):
    name = "dul"
    title = "Decoupled uncertainty (DUL)"
    short = "DUL"
    paper = "Zhang et al., NeurIPS 2024"
    summary = "Learns to doubt outliers without unlearning its guesses, so noise costs it less."
    method = "dirichlet"
    options = {
        "weight": Option(None, "Of the two margins' terms.", 0, 100),
        "margin_in": Option(None, "Known images' entropy may rise by this much.", -1e4, 1e4),
        "margin_out": Option(None, "Outliers' entropy should rise by this much.", -1e4, 1e4),
        "power": Option(1.0, "Of the margins' terms.", 1, 2),
        "anchor": Option(2.0, "The weight that holds outliers' class probabilities.", 0, 100),
    }

    def __init__(self, learner: Learner, examples: Examples, settings: dict[str, Any]) -> None:
        super().__init__(learner, examples, settings)
        # A bound method, so that the copy stays out of training mode and of checkpoints.
        self._before = copy.deepcopy(learner).eval().requires_grad_(False).forward

    def follow(self, logits: Tensor) -> dict[str, float]:
        """In units of the room between known images' entropy and its ceiling, -ln (K - 1)!."""
        room = max(-math.lgamma(logits.shape[1]) - float(dirichlet_entropy(logits).mean()), 1.0)
        return {"weight": min(1.0, 6 / room), "margin_in": -0.3 * room, "margin_out": 3 * room}

    def terms(self, batch: Batch) -> Terms:
        known, outliers = self.logits(batch.known, batch.outliers)
        weight, margin_in, margin_out, power, anchor = (self.settings[n] for n in self.options)
        before = self._before(torch.cat([batch.known, batch.outliers])).logits
        usual_in, usual_out = dirichlet_entropy(before).split([len(known), len(outliers)])
        above, below = entropy_bounds(
            known, outliers, usual_in + margin_in, usual_out + margin_out, power
        )
        return classification(known, batch) | {
            "known": weight * above,
            "outliers": weight * below,
            "anchor": anchor * divergence(outliers, before[len(known) :]),
        }
