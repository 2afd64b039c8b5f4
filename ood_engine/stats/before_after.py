"""What training changed, and whether that was for the better."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ood_engine.common import text

Evaluation = Mapping[str, Any]  # in the form that `evaluate` returns
NOISE = 15  # the standard deviation, of 255, under which accuracy is measured
_ACCURACIES = {"accuracy": "accuracy", "noisy_accuracy": f"accuracy under noise (σ = {NOISE})"}


class Change(NamedTuple):
    """Of a share that ought to be high, measured on `images`."""

    what: str
    before: float
    after: float
    images: int

    @property
    def direction(self) -> int:
        """0 within a point, or within the largest standard error that so few images can have."""
        margin = max(0.01, 0.5 / self.images**0.5)
        return (self.after - self.before > margin) - (self.before - self.after > margin)

    def __str__(self) -> str:
        return f"{self.what} from {text.percent(self.before)} to {text.percent(self.after)}"


def accuracy_changes(notes: Mapping[str, Any]) -> list[Change]:
    """From the notes of a trained model."""
    return [Change(what, *notes[key]) for key, what in _ACCURACIES.items() if key in notes]


def detection_changes(before: Evaluation, after: Evaluation) -> list[Change]:
    """Catches are compared at equal false alarms, or a lower threshold would pass for progress."""
    changes = []
    if after["images"] and before["images"]:
        old, new = (1 - each["false_alarm_rate"] for each in (before, after))
        changes.append(Change("familiar images let through", old, new, after["images"]))
    names = [name for name in after["novel"] if name in before["novel"]]
    sizes = [after["novel"][name]["images"] for name in names]
    if names:
        fpr95s = ([each["novel"][name]["fpr95"] for name in names] for each in (before, after))
        old, new = (1 - float(np.average(shares, weights=sizes)) for shares in fpr95s)
        changes.append(Change("unfamiliar caught at 5% false alarms", old, new, sum(sizes)))
    for name, size in zip(names, sizes, strict=True):
        old, new = (each["novel"][name]["auroc"] for each in (before, after))
        changes.append(Change(f"AUROC on {name}", old, new, size))
    return changes


def verdict(changes: Sequence[Change]) -> tuple[str, bool]:
    """In plain words, and whether anything got worse."""
    better = "; ".join(str(change) for change in changes if change.direction > 0)
    worse = "; ".join(str(change) for change in changes if change.direction < 0)
    if better and worse:
        return f"A trade. Better: {better}. Worse: {worse}.", True
    if worse:
        return f"This run made things worse: {worse}.", True
    if better:
        return f"Better, and nothing got clearly worse: {better}.", False
    return "Nothing that was measured changed clearly.", False


def provenance(notes: Mapping[str, Any]) -> str:
    """What a trained model learnt from."""
    words = f"Trained on {text.count(notes['images'], 'reference image')}"
    if notes["outliers"]:
        noun = "generated outlier" if notes["generated"] else "outlier"
        words += f" and {text.count(notes['outliers'], noun)}"
    if notes["held_out"]:
        words += f"; {notes['held_out']:,} more were held out to set its threshold"
    if notes["held_out"] > notes["images"] / 3:
        words += ". Learning from so few costs accuracy: with a calibration set, all would train"
    return f"{words}."
