"""What a detector is good enough for, and the one step most likely to help it."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.stats import metrics
from ood_engine.verdicts import Verdicts

Grade = Literal["good", "fair", "weak", "unmeasured"]
Remedy = Literal["sets", "scenes", "sample", "audit", "flaws", "marks", "improve", "ship"]

_GOOD, _FAIR = 0.9, 0.6  # shares of the novel images that are caught
_FEWEST = 20  # novel images; with fewer, the 95% interval of the catch spans two grades
_TOLERATED = 1.5  # times the false-alarm rate that was asked for
_WORTH_IT = 0.1  # a gain in the share that is caught


class Step(NamedTuple):
    remedy: Remedy
    words: str


class Advice(NamedTuple):
    """A judgement in plain words: `fit_for` is its headline, and `reason` the figures behind it."""

    grade: Grade
    fit_for: str
    reason: str
    step: Step


def advise(verdicts: Verdicts, *, looks_for_flaws: bool) -> Advice:
    """Judge a detector by its verdicts on known and novel images."""
    return Advice(*_grade(verdicts), _step(verdicts, looks_for_flaws))


def _grade(verdicts: Verdicts) -> tuple[Grade, str, str]:
    caught, alarms = verdicts.count(verdicts.novel), verdicts.count(verdicts.known)
    excess = ""
    if _cries_wolf(verdicts):
        excess = (
            f" It flags {text.percent(alarms.share or 0)} of the familiar images, where "
            f"{text.percent(verdicts.false_alarm)} was asked for."
        )
    if caught.images < _FEWEST:
        why = f"It has met only {text.count(caught.images, 'image')} that ought to be flagged."
        why = why if caught.images else "No image here is labelled as one that ought to be flagged."
        return "unmeasured", "Too early to say how much it misses.", why + excess

    share = caught.flagged / caught.images
    missed = f"It misses {text.of_100(1 - share)} unfamiliar images"
    name, lowest = _weakest_set(verdicts)
    if lowest < share - _WORTH_IT / 2:
        missed += f", and {text.of_100(1 - lowest)} in the set “{name}”"
    reason = f"{missed}.{excess}"
    if share == 1:
        reason = f"It caught all {caught.images:,} unfamiliar images.{excess}"
    if caught.interval[0] <= (alarms.interval[1] if alarms.images else verdicts.false_alarm):
        return "weak", "Not usable yet: its flags are not clearly better than chance.", reason
    if share < _FAIR:
        return "weak", "Good enough to watch whole batches, but not to check each image.", reason
    if share < _GOOD or lowest < _FAIR or excess:
        fit_for = "Good enough to pick images for a person to review, but not as the only check."
        return "fair", fit_for, reason
    reason += " Kinds that it was not tested on may be harder."
    if not alarms.images:
        reason += " Its false alarms have not been measured."
    return "good", "Good enough to screen images by itself, if a rare miss is bearable.", reason


def _weakest_set(verdicts: Verdicts) -> tuple[str, float]:
    """Return the name and the catch of the novel set, among the large enough, that fares worst."""
    shares = {
        key.name: verdicts.count(mask).share or 0.0
        for key, mask in verdicts.sets.items()
        if key.role == Role.NOVEL and mask.sum() >= _FEWEST
    }
    return min(shares.items(), key=lambda entry: entry[1], default=("", 1.0))


def _cries_wolf(verdicts: Verdicts) -> bool:
    alarms = verdicts.count(verdicts.known)
    return alarms.images > 0 and alarms.interval[0] > _TOLERATED * verdicts.false_alarm


def _step(verdicts: Verdicts, looks_for_flaws: bool) -> Step:
    """Return the first step whose sign shows: too many false alarms go before too many misses."""
    if _cries_wolf(verdicts):
        return _more_scenes(verdicts) or Step(
            "sample",
            "Set the line with a sample of recent images: false alarms are high across the "
            "classes, so the known images differ from the reference as a whole.",
        )
    caught = verdicts.count(verdicts.novel)
    if caught.images < _FEWEST:
        if verdicts.flagged[verdicts.incoming].any():
            return Step("marks", "Mark the flagged images as novel or fine, to see which are real.")
        return Step("sets", f"Add a novel set: {_FEWEST} or more images that ought to be flagged.")
    if caught.flagged < _GOOD * caught.images or _weakest_set(verdicts)[1] < _FAIR:
        return _against_misses(verdicts, looks_for_flaws)
    if not verdicts.known.any():
        return Step("sets", "Add a known set: further familiar images, to count false alarms on.")
    return _more_scenes(verdicts) or Step(
        "ship", "Export the detector, and try it on a batch of new images."
    )


def _more_scenes(verdicts: Verdicts) -> Step | None:
    """Return this step if one known class has clearly more false alarms than the others."""
    table = verdicts.by_class(Role.KNOWN)
    if len(table) < 2:
        return None
    worst, others = table.loc[table.errors.idxmax()], table.drop(table.errors.idxmax())
    level = 1 - 0.05 / len(table)  # the worst of many classes stands out by chance too
    low, _ = metrics.share_interval(worst.errors, worst.images, level)
    if low <= _TOLERATED * max(others.errors.sum() / others.images.sum(), verdicts.false_alarm):
        return None
    return Step(
        "scenes",
        f"Add more scenes of {worst['class']} to the reference: {worst.errors:,} of its "
        f"{worst.images:,} known images are flagged by mistake.",
    )


def _against_misses(verdicts: Verdicts, looks_for_flaws: bool) -> Step:
    classes, misses = verdicts.images.classes, verdicts.by_class(Role.NOVEL)
    has_pictures = verdicts.images.has_pictures
    are_known_things = len(classes) < 2 or misses["class"].isin(classes).all()
    if has_pictures and are_known_things and not looks_for_flaws:
        return Step(
            "flaws",
            "Look for flaws in known things. Whole pictures are compared now, and a small defect "
            "is lost in them.",
        )
    if step := _lower_line(verdicts):
        return step
    if has_pictures and len(classes) > 1 and not looks_for_flaws and not _is_one_kind(misses):
        return Step("improve", "Try Improve: the misses are spread over many kinds of images.")
    worst = misses.loc[misses.errors.idxmax()]
    taken_for = f", most of them as {worst.passed_as}" if pd.notna(worst.passed_as) else ""
    return Step(
        "marks",
        f"Mark a few images of {worst['class']} as novel, and let the detector learn from them: "
        f"{worst.errors:,} of {worst.images:,} pass{taken_for}.",
    )


def _lower_line(verdicts: Verdicts) -> Step | None:
    """Return a step if the threshold lies much higher than the known images need."""
    alarms, caught = verdicts.count(verdicts.known), verdicts.count(verdicts.novel)
    if not alarms.images or alarms.interval[1] >= verdicts.false_alarm:
        return None
    line = np.quantile(verdicts.known_scores, 1 - verdicts.false_alarm)
    possible = float((verdicts.scores[verdicts.novel] > line).mean())
    if possible < (caught.share or 0) + _WORTH_IT:
        return None
    gain = f"A line that fits the known images would catch {text.of_100(possible)}."
    if verdicts.calibration.familiar_share < 1:
        words = "Set the line with a sample of recent images, as it now allows for new scenes."
        return Step("sample", f"{words} {gain}")
    return Step("audit", f"Audit the reference, since odd images push the line up. {gain}")


def _is_one_kind(misses: pd.DataFrame) -> bool:
    return bool(misses.errors.max() >= misses.errors.sum() / 2)
