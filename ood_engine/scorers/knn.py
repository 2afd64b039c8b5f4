"""Deep nearest neighbours: the distance to the k-th nearest unit-length reference embedding."""

from torch import Tensor

from ood_engine.common.options import Option
from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import Scorer
from ood_engine.scorers.reference import Reference
from ood_engine.stats.neighbours import nearest
from ood_engine.storage.bundle import Tensors


class NearestNeighbours(Scorer):
    name = "knn"
    title = "Nearest neighbours (kNN)"
    paper = "Sun et al., ICML 2022"
    summary = "Unusual when no reference image looks much like it."
    options = {
        "k": Option(None, "By default 1% of a typical class, from 1 to 50.", 1, 10_000, whole=True)
    }

    def learn(self, reference: Reference) -> Tensors:
        if self.settings["k"] is None:
            # The paper's 50 is 1% of a CIFAR-10 class. A k near the class size would measure
            # the distance to other classes.
            self.settings["k"] = min(max(int(reference.class_sizes.median()) // 100, 1), 50)
        return {"bank": reference.outputs.unit}

    def score(self, outputs: Outputs) -> Tensor:
        bank = self.state["bank"]
        _, rows = nearest(outputs.unit, bank, int(self.settings["k"]))
        return (outputs.unit - bank[rows[:, -1]]).norm(dim=1)
