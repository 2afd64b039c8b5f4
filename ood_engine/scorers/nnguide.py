"""NNGuide: energy times the mean of the k largest LSE(z_i) cos(v, v_i) over a reference sample."""

import torch
from torch import Tensor

from ood_engine.common.options import Option
from ood_engine.models.heads import Outputs
from ood_engine.models.uncertainty import energy
from ood_engine.scorers.base import CLASSES, Scorer
from ood_engine.scorers.reference import Reference
from ood_engine.stats.neighbours import nearest
from ood_engine.storage.bundle import Tensors

_SMALLEST_BANK = 2000


class NeighbourGuidance(Scorer):
    name = "nnguide"
    title = "NNGuide"
    paper = "Park, Jung and Teoh, ICCV 2023"
    summary = "Energy, trusted only as far as confident reference images lie nearby."
    options = {
        "k": Option(None, "By default a tenth of a sampled class, to 100.", 1, 10_000, whole=True)
    }
    needs = (CLASSES,)

    def learn(self, reference: Reference) -> Tensors:
        outputs = reference.outputs
        # The paper's 1% sample suits ImageNet, but would leave a small reference empty.
        step = min(max(len(reference) // _SMALLEST_BANK, 1), 100)
        if self.settings["k"] is None:
            self.settings["k"] = min(max(int(reference.class_sizes.median()) // step // 10, 1), 100)
        confidence = -energy(outputs.logits[::step])
        return {"bank": outputs.unit[::step] * confidence[:, None]}

    def score(self, outputs: Outputs) -> Tensor:
        guidance = nearest(outputs.unit, self.state["bank"], int(self.settings["k"]))[0].mean(dim=1)
        own = energy(outputs.logits)
        # Two negative confidences must not multiply to a positive one.
        return torch.where(own > 0, own, own * guidance)
