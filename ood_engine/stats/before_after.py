"""What training changed, and whether that was for the better."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ood_engine.common import text

Evaluation = Mapping[str, Any]  # in the form that `evaluate` returns
NOISE = 15  # the standard deviation, of 255, under which accuracy is measured
ACCURACY, NOISY_ACCURACY = "accuracy", f"accuracy under noise (σ = {NOISE})"
HIDDEN_CLASSES, HELD_OUT_OUTLIERS = "AUROC on hidden classes", "AUROC on held-out outliers"
POINT = 0.01  # one percentage point


class Change(NamedTuple):
    """One measure before and after training, on a number of `images`. Higher is better."""

    what: str
    before: float
    after: float
    images: int

    @property
    def gain(self) -> float:
        return float(self.after - self.before)

    @property
    def is_loss(self) -> bool:
        """Whether it fell by more than one percentage point, even if that may be chance."""
        return self.gain < -POINT

    @property
    def direction(self) -> int:
        """1 if it rose clearly, -1 if it fell clearly, and otherwise 0.

        A clear change exceeds one percentage point, and the largest standard error that a share
        of this many images can have.
        """
        margin = max(POINT, 0.5 / self.images**0.5)
        return (self.gain > margin) - (self.gain < -margin)

    def __str__(self) -> str:
        return f"{self.what} from {text.percent(self.before)} to {text.percent(self.after)}"


class Attempt(NamedTuple):
    """A recipe and depth that Improve has validated. It has no changes if time ran out."""

    recipe: str
    depth: str
    changes: list[Change]


def checked_changes(notes: Mapping[str, Any]) -> list[Change]:
    """Return what was measured on held-out images when the model with these notes was trained."""
    if "check" in notes:
        return [Change(*fields) for fields in notes["check"]]
    names = {"accuracy": ACCURACY, "noisy_accuracy": NOISY_ACCURACY}  # as format 1 has them
    return [Change(what, *notes[key]) for key, what in names.items() if key in notes]


def attempts(notes: Mapping[str, Any]) -> list[Attempt]:
    """Return what Improve tried before it chose the model with these notes."""
    stored = notes.get("attempts", [])
    return [Attempt(recipe, depth, [Change(*c) for c in each]) for recipe, depth, each in stored]


def why_unchanged(tried: Sequence[Attempt]) -> str:
    """Say why Improve has kept the original model."""
    if not tried:
        return (
            "The model stays as it is, since there is nothing to tell a better one by. That takes "
            "a set of outliers, or a pretrained model and three classes or more to hide in turn."
        )
    words = "The model stays as it is, since no recipe did clearly better on validation images."
    if skipped := sum(not attempt.changes for attempt in tried):
        words += f" The time did not do for {skipped} of the {len(tried)}: allow more minutes."
    return words


def evaluated_changes(before: Evaluation, after: Evaluation) -> list[Change]:
    """Compare two evaluations, by one method on the same images.

    Detection is compared at equal false-alarm rates, so that a lower threshold is no gain.
    """
    changes = []
    if None not in (before.get("accuracy"), after.get("accuracy")):
        changes.append(Change(ACCURACY, before["accuracy"], after["accuracy"], after["images"]))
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


def noisy_change(before: pd.DataFrame, after: pd.DataFrame) -> Change:
    """Compare the tables of two sweeps whose one condition is `NOISE`."""
    old, new = (float(table.accuracy.iat[0]) for table in (before, after))
    return Change(NOISY_ACCURACY, old, new, int(after.known_images.iat[0]))


def verdict(changes: Sequence[Change]) -> tuple[str, bool]:
    """Return the changes in plain words, and whether anything got worse."""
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
    """Say what a trained model has learnt from."""
    words = f"Trained on {text.count(notes['images'], 'reference image')}"
    if notes["outliers"]:
        noun = "generated outlier" if notes["generated"] else "outlier"
        words += f" and {text.count(notes['outliers'], noun)}"
    if notes["held_out"]:
        words += f"; {notes['held_out']:,} more were held out to set its threshold"
    if (share := notes.get("kept_share", 1)) < 1:
        words += (
            f". In full the training cost more than a point on held-out images, so only "
            f"{text.percent(share)} of its change to the weights is kept"
        )
    return f"{words}."
