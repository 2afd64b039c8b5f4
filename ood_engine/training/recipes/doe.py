"""DOE: Outlier Exposure under the weight perturbation that makes the outliers hardest."""

from typing import Any

import torch
from torch import Tensor, nn

from ood_engine.common.options import Option
from ood_engine.training.learner import Learner
from ood_engine.training.loop import descend
from ood_engine.training.losses import regret, uniformity
from ood_engine.training.perturbation import matrices, perturbed, steepest
from ood_engine.training.recipes.base import CLIP, Batch, Examples, Terms, Update, classification
from ood_engine.training.recipes.oe import OutlierExposure


class Doe(OutlierExposure):
    name = "doe"
    title = "Distribution-agnostic OE (DOE)"
    short = "DOE"
    paper = "Wang et al., ICLR 2023"
    summary = "Outlier Exposure against harder outliers than yours, by perturbing the weights."
    method = "maxlogit"
    options = {
        "weight": Option(1.0, "Of the outliers' term.", 0, 100),
        "strengths": Option((1e-1, 1e-2, 1e-3, 1e-4), "Each step draws one of them.", 0, 1),
        "sign": Option(1, "1 raises the regret, as in the paper; -1 is its code's.", -1, 1),
        "warm_up": Option(0.5, "The share of the epochs that are plain OE.", 0, 1),
        "memory": Option(0.6, "The share of the perturbation that each step keeps.", 0, 1),
    }
    strengths: Tensor
    kept: Tensor

    def __init__(self, learner: Learner, examples: Examples, settings: dict[str, Any]) -> None:
        super().__init__(learner, examples, settings)
        zeros = [torch.zeros_like(weight) for weight in matrices(learner).values()]
        self.average = nn.ParameterList(zeros).requires_grad_(False)
        self.register_buffer("strengths", zeros[0].new_tensor(settings["strengths"]))
        self.register_buffer("kept", zeros[0].new_zeros(()))  # nothing, at the first step

    def update_for(self, epoch: int, epochs: int) -> Update:
        return self.update if epoch < int(self.settings["warm_up"] * epochs) else self.perturb

    def perturb(self, optimiser: torch.optim.Optimizer, batch: Batch) -> Terms:
        """One step on the outliers under perturbed weights, then one on the known images."""
        learner, count = self.learner, len(batch.outliers)
        outliers, known = batch.outliers, batch.known
        if learner.mixes_images:
            outliers = known = torch.cat([batch.known, batch.outliers])

        weights = matrices(learner)
        present = regret(perturbed(learner, outliers, {}, 0).logits[-count:])
        for average, worst in zip(self.average, steepest(weights, present).values(), strict=True):
            average.lerp_(worst, 1 - self.kept)
        self.kept.fill_(self.settings["memory"])

        drawn = torch.randint(len(self.strengths), (1,), device=self.strengths.device)
        strength = self.settings["sign"] * self.strengths[drawn]
        harder = perturbed(
            learner, outliers, dict(zip(weights, self.average, strict=True)), strength
        )
        exposure = self.settings["weight"] * uniformity(harder.logits[-count:]).mean()
        descend(optimiser, exposure, CLIP)

        terms = classification(learner(known).logits[: len(batch.known)], batch)
        descend(optimiser, terms["classification"], CLIP)
        return terms | {"outliers": exposure}
