"""Overlap: a few marked images train small networks, which raise alarms beside another scorer.

Both scores become surprises, about -ln p among known images, and the larger counts. The networks'
is marked down so that they spend only a fifth of the false alarms (a weighted Bonferroni test).
So they cannot blind the other scorer: what it flags at a rate of 4% is still flagged at 5%.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ood_engine.common import text
from ood_engine.common.device import precise
from ood_engine.models.encoder import Encoder
from ood_engine.models.heads import Outputs
from ood_engine.models.overlap.committee import Committee
from ood_engine.models.overlap.ranker import Ranker
from ood_engine.models.overlap.settings import Settings
from ood_engine.scorers.base import Need, Scorer
from ood_engine.scorers.surprise import surprise
from ood_engine.storage import bundle
from ood_engine.storage.bundle import Tensors

_HANDICAP = math.log(4)
MARKS = Need(lambda _: False, "it needs images marked as novel, and training on Few labels")


class Overlap(Scorer):
    name = "overlap"
    title = "Overlap (your marks)"
    paper = "Jiang, Han and Huang, KDD 2023"
    summary = "Unusual by the automatic method, or like the images marked as novel."
    needs = (MARKS,)
    candidate = False

    _parts: tuple[Scorer, Committee] | None = None

    @classmethod
    def of(
        cls, base: Scorer, committee: Committee, tensors: Tensors, novel: int, fine: int
    ) -> "Overlap":
        """Make one from its trained parts.

        `tensors` are the `centre` and `scale` of the inputs, and the `knots` of both scores.
        """
        scorer = cls()
        sizes = {"members": len(committee.members), "novel": novel, "fine": fine}
        scorer.settings = {"base": base.describe()} | sizes
        scorer.state = tensors | bundle.nest("base", base.state)
        scorer.state |= bundle.nest("committee", committee.state_dict())
        scorer._parts = base, committee
        return scorer

    @property
    def base(self) -> Scorer:
        """The scorer beside which the networks raise alarms."""
        return self._restored()[0]

    @property
    def uses_patches(self) -> bool:  # type: ignore[override]
        return bool(self.state) and self.base.uses_patches

    @property
    def outline_level(self) -> float:
        return self.base.outline_level

    def encoder(self, base: Encoder) -> Encoder:
        return self.base.encoder(base)

    def score(self, outputs: Outputs) -> Tensor:
        return self.beside(self.base(outputs), outputs)

    @torch.no_grad()
    def beside(self, base_scores: Tensor | np.ndarray, outputs: Outputs) -> Tensor:
        """Return the scores of images whose scores by `base` are known."""
        learnt = precise(self._restored()[1](network_inputs(outputs.unit, self.state)))
        return combine(torch.as_tensor(base_scores).to(learnt), learnt, self.state["knots"])

    def explain(self) -> str:
        novel, fine = text.count(self.settings["novel"], "image"), self.settings["fine"]
        learnt = f"what it learnt from {novel} marked novel and {fine:,} fine"
        return f"{self.base.title}, plus {learnt}."

    def _restored(self) -> tuple[Scorer, Committee]:
        self._parts = self._parts or self._restore()
        return self._parts

    def _restore(self) -> tuple[Scorer, Committee]:
        centre = self.state["centre"]
        members = [Ranker(len(centre), Settings()) for _ in range(self.settings["members"])]
        committee = Committee(members).to(centre.device).eval()
        committee.load_state_dict(bundle.unnest("committee", self.state))
        return Scorer.restore(self.settings["base"], bundle.unnest("base", self.state)), committee


def network_inputs(unit: Tensor, tensors: Tensors) -> Tensor:
    return (unit - tensors["centre"]) / tensors["scale"]


def combine(base: Tensor, learnt: Tensor, knots: Tensor) -> Tensor:
    return surprise(base, knots[0]).maximum(surprise(learnt, knots[1]) - _HANDICAP)
