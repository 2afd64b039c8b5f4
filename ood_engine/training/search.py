"""Improve: try the recipes and depths that suit a reference, and judge them on validation data.

The stand-ins for novel images are reference classes that a run is not shown, or else some of the
user's outliers. No known or novel set is ever read.
"""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ood_engine.models.preprocessing import SMALL_IMAGE
from ood_engine.stats.before_after import HELD_OUT_OUTLIERS, HIDDEN_CLASSES, Attempt, Change
from ood_engine.training.settings import Settings
from ood_engine.training.splits import ROUNDS, Split
from ood_engine.training.training_set import TrainingSet
from ood_engine.training.trial import Trial, pooled


class Outcome(NamedTuple):
    best: Settings | None  # None if nothing beat the model as it is
    attempts: list[Attempt]


class _OutOfTime(Exception):
    pass


def search(
    data: TrainingSet,
    settings: Settings,
    deadline: float,
    report: Callable[[list[Attempt]], None] = lambda attempts: None,
) -> Outcome:
    """Leave time to train the best candidate before `deadline`, a value of `time.monotonic`."""
    objective = HIDDEN_CLASSES if data.hiding_classes else HELD_OUT_OUTLIERS
    best, best_gain, reserved, attempts = None, 0.0, 0.0, []
    for candidate in _candidates(data, settings):
        try:
            rounds, seconds = _validate(data, candidate, deadline, reserved)
        except _OutOfTime:
            rounds, seconds = [], 0.0
        attempts.append(Attempt(candidate.recipe, candidate.depth, pooled(rounds)))
        report(attempts)
        if (gain := sure_gain(rounds, objective)) > best_gain:
            best, best_gain, reserved = candidate, gain, seconds
    return Outcome(best, attempts)


def sure_gain(rounds: Sequence[Sequence[Change]], objective: str) -> float:
    """Return the mean gain in the figure `objective`, or 0 unless it can be relied on.

    It must be a clear one, most rounds must gain, and no other figure may lose a point. Not every
    round need gain: which classes are hidden moves a round by several points.
    """
    overall = pooled(rounds)
    mean = next((change for change in overall if change.what == objective), None)
    gains = [change.gain for changes in rounds for change in changes if change.what == objective]
    if mean is None or mean.direction <= 0 or any(change.is_loss for change in overall):
        return 0.0
    return mean.gain if 2 * sum(gain > 0 for gain in gains) > len(gains) else 0.0


def _candidates(data: TrainingSet, settings: Settings) -> Iterator[Settings]:
    """Yield the quick ones first, and among equals those that help most often."""
    encoder, has_outliers = data.encoder, bool(data.sets.outliers)
    depths = ["head"]
    if encoder.takes_images and not data.is_tuned_on_all:
        is_small = encoder.for_images().preprocessing.size <= SMALL_IMAGE
        depths += ["blocks", "full"] if is_small or encoder.device.type != "cpu" else ["blocks"]
    for depth in depths:
        recipes = ["energy", "doe", "dul"] if has_outliers else []
        if data.hiding_classes and depth == "head":
            recipes = recipes or ["energy"]
        elif data.hiding_classes:  # of the recipes with outliers, this one takes the least time
            recipes = ["ndcc", "plain", *recipes[:1]]
        for recipe in recipes:
            yield dataclasses.replace(settings, recipe=recipe, depth=depth)


def _rounds(data: TrainingSet, depth: str) -> list[Split]:
    if data.hiding_classes:
        return data.hiding_classes
    final, folds = data.plan(depth)
    return folds[:ROUNDS] or [final._replace(outlier_fold=0)]


def _validate(
    data: TrainingSet, settings: Settings, deadline: float, reserved: float
) -> tuple[Sequence[list[Change]], float]:
    """Return each round's changes, and the seconds that training this candidate in earnest takes.

    It gives up as soon as its pace shows that the time would not do, either for that training or
    for the `reserved` seconds of the best candidate so far.
    """
    rounds = _rounds(data, settings.depth)
    final, folds = data.plan(settings.depth)
    in_earnest = sum(len(split.train) for split in (final, *folds))

    def check_time(images_left: float, seconds_each: float) -> None:
        needed = images_left * seconds_each + max(in_earnest * seconds_each, reserved)
        if time.monotonic() + needed > deadline:
            raise _OutOfTime

    def run_round(number: int) -> tuple[list[Change], float]:
        images, later = len(rounds[number].train), sum(len(s.train) for s in rounds[number + 1 :])
        trial, began = Trial(data, rounds[number], settings), time.monotonic()

        def progress(_: str, done: int, total: int) -> None:
            data.progress(f"Trying {settings.title}, {number + 1} of {len(rounds)}", done, total)
            # The first steps are slow, and so say little about the pace.
            if done >= 5 and (done > total / 10 or time.monotonic() > min(began + 5, deadline)):
                trained = images * done / total
                check_time(images - trained + later, (time.monotonic() - began) / trained)

        trial.run.finish(progress=progress)
        return trial.changes(), (time.monotonic() - began) / images

    check_time(0, 0)
    changes, seconds_each = zip(*map(run_round, range(len(rounds))), strict=True)
    return changes, in_earnest * max(seconds_each)
