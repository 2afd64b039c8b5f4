"""ReAct: energy after capping activations at a percentile of all reference activations."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ood_engine.common.options import Option
from ood_engine.models.heads import Outputs
from ood_engine.models.uncertainty import energy
from ood_engine.scorers.base import CLASSES, RECTIFIED, WEIGHTS, Scorer
from ood_engine.scorers.reference import Reference
from ood_engine.storage.bundle import Tensors

_ACTIVATIONS_SAMPLED = 1 << 21


class ReAct(Scorer):
    name = "react"
    title = "ReAct"
    paper = "Sun, Guo and Li, NeurIPS 2021"
    summary = "Energy, after capping the few extreme features that fake confidence."
    options = {"percentile": Option(90, "Where activations are capped.", 1, 100)}
    needs = (CLASSES, WEIGHTS, RECTIFIED)

    def learn(self, reference: Reference) -> Tensors:
        embedding = reference.outputs.embedding
        sample = embedding[:: 1 + embedding.numel() // _ACTIVATIONS_SAMPLED].cpu().numpy()
        # Among mostly dead features the percentile is 0, which would erase everything.
        cap = np.percentile(sample, self.settings["percentile"]) or sample.max()
        return reference.classifier | {"cap": embedding.new_tensor(float(cap))}

    def score(self, outputs: Outputs) -> Tensor:
        capped = outputs.embedding.minimum(self.state["cap"])
        return energy(F.linear(capped, self.state["weight"], self.state["bias"]))
