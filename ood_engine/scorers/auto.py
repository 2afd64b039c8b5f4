"""The automatic method: a fixed blend of distance, logit and relative scores.

Each of them fails on some images, and seldom where the others do. The Mahalanobis distance grows
with the square of a step away from the reference and the logits only in proportion to it, so what
lies far from everything is flagged however sure the classifier is.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import SCORERS, Scorer
from ood_engine.scorers.held_out import Fold, HeldOut
from ood_engine.scorers.reference import Reference
from ood_engine.storage import bundle
from ood_engine.storage.bundle import Tensors

DISTANCES = ("knn", "mahalanobis", "mahalanobis++")
BY_CLASS = ("rmds", "energy", "fdbd")
# A distance has one share. A score by class sees only the directions that part the classes, so its
# share is the logarithm of their number, up to a limit. That is lower for a network's own
# classifier, which is sure of itself even on strangers.
_MOST_SHARES_OF_PROBE, _MOST_SHARES_OF_OWN_HEAD = 2.0, 1.0
_TRAINED_SHARES = 2.0  # more for the scorer that a recipe trained for


class Auto(Scorer):
    name = "auto"
    title = "Automatic"
    paper = ""
    summary = "Blends distances to the reference with the classifier's doubt."
    candidate = False

    _members: list[Scorer] | None = None

    @property
    def members(self) -> list[Scorer]:
        if self._members is None:
            self._members = [
                Scorer.restore(member, bundle.unnest(member["name"], self.state))
                for member in self.settings["members"]
            ]
        return self._members

    def learn(self, reference: Reference) -> Tensors:
        if "weights" not in self.settings:
            self.settings |= _blend(reference)
        self._members = [
            Scorer.restore(member, {}).refit(reference) for member in self.settings["members"]
        ]
        states = (bundle.nest(member.name, member.state) for member in self._members)
        return {key: tensor for state in states for key, tensor in state.items()}

    def score(self, outputs: Outputs) -> Tensor:
        weighted = zip(self.settings["weights"], self.members, strict=True)
        return torch.stack([weight * member(outputs) for weight, member in weighted]).sum(dim=0)

    def score_fold(self, fold: Fold) -> np.ndarray:
        return np.dot(self.settings["weights"], [fold.scores(member) for member in self.members])

    def explain(self) -> str:
        *others, last = (SCORERS[member["name"]].title for member in self.settings["members"])
        chosen = f"a blend of {', '.join(others)} and {last}" if others else last
        if trained_for := self.settings.get("trained_for"):
            return (
                f"Chose {SCORERS[trained_for].title}, which it was trained for, to lead {chosen}."
            )
        return f"Uses {chosen}."


def _blend(reference: Reference) -> dict[str, Any]:
    """Return the members that suit the reference, each weighted by its held-out spread."""
    most = _MOST_SHARES_OF_PROBE if reference.own_head is None else _MOST_SHARES_OF_OWN_HEAD
    by_class = min(math.log(max(reference.classes, 2)), most)
    shares = dict.fromkeys(DISTANCES, 1.0) | dict.fromkeys(BY_CLASS, by_class)
    shares = {name: share for name, share in shares.items() if not SCORERS[name].why_not(reference)}
    if trained_for := reference.trained_for:
        shares[trained_for] = shares.get(trained_for, 0.0) + _TRAINED_SHARES
    members = [SCORERS[name]().refit(reference) for name in shares]
    # On its own reference kNN has no spread at all, and would swamp the rest.
    spreads = [_spread(scores) for scores in HeldOut.of(reference).scores(members)]
    return {
        "members": [member.describe() for member in members],
        "weights": [
            share / sum(shares.values()) / spread
            for share, spread in zip(shares.values(), spreads, strict=True)
        ],
        "trained_for": reference.trained_for,
    }


def _spread(scores: np.ndarray) -> float:
    """Return the standard deviation, with the extremes pulled in so that none can inflate it."""
    return float(scores.clip(*np.quantile(scores, [0.025, 0.975])).std()) or 1.0
