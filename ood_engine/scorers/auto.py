"""The automatic choice: a weighted sum of the scorers that do best in rehearsals."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ood_engine.calibration.lookalikes import split
from ood_engine.models.heads import Outputs
from ood_engine.scorers.base import SCORERS, Scorer
from ood_engine.scorers.reference import Reference
from ood_engine.stats.metrics import auroc
from ood_engine.storage import bundle
from ood_engine.storage.bundle import Tensors

_FOLDS = 5
_PICKS = 4
_MOST_IMAGES, _MOST_PER_CLASS, _MOST_QUERIES = 2500, 25, 500
# Where no rehearsal is possible: one scorer of each of several kinds that hold up widely.
_FOR_FEW_CLASSES = ["knn", "mahalanobis++"]
_FOR_OWN_HEAD = ["vim", "knn", "mahalanobis++"]


class _Rehearsal(NamedTuple):
    """Scores by method, of held-out images of the classes kept and of the classes left out."""

    known: dict[str, np.ndarray]
    novel: dict[str, np.ndarray]


class Auto(Scorer):
    name = "auto"
    title = "Automatic"
    paper = ""
    summary = "Picks and blends methods by hiding reference classes and seeing which spots them."
    candidate = False

    _members: list[Scorer] | None = None

    def learn(self, reference: Reference) -> Tensors:
        if "weights" not in self.settings:
            self.settings |= _choose(reference)
        self._members = [
            Scorer.restore(member, {}).refit(reference) for member in self.settings["members"]
        ]
        self.settings["members"] = [member.describe() for member in self._members]
        states = (bundle.nest(member.name, member.state) for member in self._members)
        return {key: tensor for state in states for key, tensor in state.items()}

    def score(self, outputs: Outputs) -> Tensor:
        if self._members is None:
            self._members = [
                Scorer.restore(member, bundle.unnest(member["name"], self.state))
                for member in self.settings["members"]
            ]
        weighted = zip(self.settings["weights"], self._members, strict=True)
        return torch.stack([weight * member(outputs) for weight, member in weighted]).sum(dim=0)

    def explain(self) -> str:
        titles = [SCORERS[member["name"]].title for member in self.settings["members"]]
        chosen = (
            titles[0]
            if len(titles) == 1
            else f"a blend of {', '.join(titles[:-1])} and {titles[-1]}"
        )
        return f"Chose {chosen}, {self.settings['reason']}."


def _choose(reference: Reference) -> dict[str, object]:
    if reference.trained_for:
        return _settings({reference.trained_for: 1.0}, "which this model was trained for")
    reference = _sample(reference)
    folds = split(reference.groups, reference.labels.cpu().numpy(), _FOLDS)
    if reference.own_head is not None:
        # Hiding a class that the network has learnt tells nothing about classes it has not.
        reason = "the standard for a classifier that has already learnt the reference classes"
        return _settings(_fixed_blend(_FOR_OWN_HEAD, reference, folds), reason)
    rehearsals = _rehearse(reference, folds)
    if not rehearsals:
        reason = "because there are too few classes or images to rehearse on"
        return _settings(_fixed_blend(_FOR_FEW_CLASSES, reference, folds), reason)
    names = [name for name in rehearsals[0].known if all(name in r.known for r in rehearsals)]
    spreads = {name: _spread([r.known[name] for r in rehearsals]) for name in names}
    picks: list[str] = []
    for _ in range(_PICKS):  # with replacement, so a clear leader ends up alone
        picks.append(max(names, key=lambda name: _merit([*picks, name], spreads, rehearsals)))
    reason = "which best spotted reference classes that were hidden in turn"
    return _settings(_weights(picks, spreads), reason)


def _fixed_blend(names: list[str], reference: Reference, folds: np.ndarray) -> dict[str, float]:
    if (folds == 0).sum() < 5 or (folds != 0).sum() < 5:
        return {"knn": 1.0}
    kept = reference.subset(np.flatnonzero(folds != 0))
    names = [name for name in names if not SCORERS[name].why_not(kept)]
    held_out = _scores(kept, reference, folds == 0, names)
    return _weights(names, {name: _spread([scores]) for name, scores in held_out.items()})


def _sample(reference: Reference) -> Reference:
    most = max(_MOST_IMAGES, _MOST_PER_CLASS * len(reference.class_sizes))
    if len(reference) <= most:
        return reference
    return reference.subset(np.sort(np.random.default_rng(0).permutation(len(reference))[:most]))


def _rehearse(reference: Reference, folds: np.ndarray) -> list[_Rehearsal]:
    labels = reference.labels.cpu().numpy()
    classes = np.unique(labels)
    if len(classes) < 3:
        return []
    rng = np.random.default_rng(0)
    rehearsals = []
    # A small reference gives noisy rehearsals, and cheap ones: go round twice.
    for _ in range(2 if len(reference) < 1000 else 1):
        for fold, hidden in enumerate(np.array_split(rng.permutation(classes), _FOLDS)):
            is_hidden = np.isin(labels, hidden)
            fitted_on, known = ~is_hidden & (folds != fold), ~is_hidden & (folds == fold)
            if not len(hidden) or known.sum() < 3 or len(np.unique(labels[fitted_on])) < 2:
                continue
            part = reference.subset(np.flatnonzero(fitted_on))
            present, renumbered = part.labels.unique(return_inverse=True)
            kept = Reference(part.features, renumbered, len(present))
            names = [n for n, s in SCORERS.items() if s.candidate and not s.why_not(kept)]
            scored = (_scores(kept, reference, rows, names) for rows in (known, is_hidden))
            rehearsals.append(_Rehearsal(*scored))
    return rehearsals


def _scores(
    fitted_on: Reference, source: Reference, chosen: np.ndarray, names: list[str]
) -> dict[str, np.ndarray]:
    rows = np.flatnonzero(chosen)
    outputs = fitted_on.apply(source.features[rows[:: 1 + len(rows) // _MOST_QUERIES]])
    return {n: SCORERS[n]().refit(fitted_on)(outputs).cpu().numpy() for n in names}


def _spread(held_out: list[np.ndarray]) -> float:
    """On held-out images: on its own reference kNN has no spread, and would swamp the rest."""
    return max(float(np.mean([scores.std() for scores in held_out])), 1e-9)


def _weights(picks: list[str], spreads: dict[str, float]) -> dict[str, float]:
    counts = Counter(picks)
    if len(counts) == 1:
        return {picks[0]: 1.0}
    return {name: count / len(picks) / spreads[name] for name, count in counts.most_common()}


def _merit(picks: list[str], spreads: dict[str, float], rehearsals: list[_Rehearsal]) -> float:
    weights = _weights(picks, spreads)

    def blend(scores: dict[str, np.ndarray]) -> np.ndarray:
        return np.sum([weight * scores[name] for name, weight in weights.items()], axis=0)

    return float(np.mean([auroc(blend(r.known), blend(r.novel)) for r in rehearsals]))


def _settings(weights: dict[str, float], reason: str) -> dict[str, object]:
    members = [SCORERS[name]().describe() for name in weights]
    return {"members": members, "weights": list(weights.values()), "reason": reason}
