"""The automatic method: a fixed blend of distance, logit and relative scores.

Each of them fails on some images, and seldom where the others do. The Mahalanobis distance grows
with the square of a step away from the reference and the logits only in proportion to it, so what
lies far from everything is flagged however sure the classifier is.

A trained head bends the embedding towards the outliers that it saw, which can hide other ones. So
the blend is then taken on the encoder's own features, and the recipe's score is added to it.
The same goes for a probe that was tuned with its network, which ranks worse than a fresh one.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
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
_TRAINED_SHARE = 1 / 6  # of the whole, for the scorer that a recipe trained for
_PROBED = "probed"  # a setting: the members judge the features under a probe, not the model's head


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
        state: Tensors = {}
        if self.settings.get(_PROBED):
            if "weights" not in self.settings:
                reference.probed.held_out = HeldOut.of(reference).probed()
            reference = reference.probed
            state = bundle.nest("probe", reference.classifier)
        if "weights" not in self.settings:
            self.settings |= _blend(reference)
        self._members = [
            Scorer.restore(member, {}).refit(reference) for member in self.settings["members"]
        ]
        for member in self._members:
            state |= bundle.nest(member.name, member.state)
        return state

    def score(self, outputs: Outputs) -> Tensor:
        if self.settings.get(_PROBED):
            logits = F.linear(
                outputs.features, self.state["probe.weight"], self.state["probe.bias"]
            )
            outputs = Outputs(outputs.features, logits)
        weighted = zip(self.settings["weights"], self.members, strict=True)
        return torch.stack([weight * member(outputs) for weight, member in weighted]).sum(dim=0)

    def score_fold(self, fold: Fold) -> np.ndarray:
        fold = fold.probed if self.settings.get(_PROBED) else fold
        return np.dot(self.settings["weights"], [fold.scores(member) for member in self.members])

    def explain(self) -> str:
        names = [member["name"] for member in self.settings["members"]]
        if names[0] == self.name:
            names = [
                member["name"] for member in self.settings["members"][0]["settings"]["members"]
            ]
        *others, last = (SCORERS[name].title for name in names)
        chosen = f"a blend of {', '.join(others)} and {last}" if others else last
        if trained_for := self.settings.get("trained_for"):
            chosen += (
                f", with more weight on {SCORERS[trained_for].title}, which it was trained for"
            )
        return f"Uses {chosen}."


def _blend(reference: Reference) -> dict[str, Any]:
    """Return the members that suit the reference, each weighted by its held-out spread."""
    wants_probe = reference.head.learns_embedding or reference.was_probe
    shares = {Auto.name: 1.0} if wants_probe else _usual_shares(reference)
    if trained_for := reference.trained_for:
        extra = sum(shares.values()) * _TRAINED_SHARE / (1 - _TRAINED_SHARE)
        shares[trained_for] = shares.get(trained_for, 0.0) + extra
    members = [SCORERS[name]() for name in shares]
    if Auto.name in shares:
        members[0].settings[_PROBED] = True
    fitted = [member.refit(reference) for member in members]
    # On its own reference kNN has no spread at all, and would swamp the rest.
    spreads = [_spread(scores) for scores in HeldOut.of(reference).scores(fitted)]
    return {
        "members": [member.describe() for member in fitted],
        "weights": [
            share / sum(shares.values()) / spread
            for share, spread in zip(shares.values(), spreads, strict=True)
        ],
        "trained_for": reference.trained_for,
    }


def _usual_shares(reference: Reference) -> dict[str, float]:
    most = _MOST_SHARES_OF_PROBE if reference.own_head is None else _MOST_SHARES_OF_OWN_HEAD
    by_class = min(math.log(max(reference.classes, 2)), most)
    shares = dict.fromkeys(DISTANCES, 1.0) | dict.fromkeys(BY_CLASS, by_class)
    return {name: share for name, share in shares.items() if not SCORERS[name].why_not(reference)}


def _spread(scores: np.ndarray) -> float:
    """Return the standard deviation, with the extremes pulled in so that none can inflate it."""
    return float(scores.clip(*np.quantile(scores, [0.025, 0.975])).std()) or 1.0
