"""How well scores separate known from novel images. Higher scores mean more unusual."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


@dataclass(frozen=True)
class Separation:
    auroc: float
    aupr: float  # novel as the positive class
    aupr_base_rate: float  # the AUPR of guessing: the share of novel images
    fpr95: float  # novel images accepted when 95% of known images are accepted
    fpr95_novel_positive: float  # known images rejected when 95% of novel images are rejected


def separation(known: ArrayLike, novel: ArrayLike) -> Separation:
    """Return every measure of how well the two sets of scores are separated."""
    known, novel = np.asarray(known, float), np.asarray(novel, float)
    return Separation(
        auroc=auroc(known, novel),
        aupr=aupr(known, novel),
        aupr_base_rate=len(novel) / (len(known) + len(novel)),
        fpr95=fpr95(known, novel),
        fpr95_novel_positive=fpr95(-novel, -known),
    )


def auroc(known: ArrayLike, novel: ArrayLike) -> float:
    """Return the chance that a novel image scores above a known one. Ties count a half."""
    return float(placements(known, novel).mean())


def placements(among: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """Return for each of `scores` the share of `among` below it, with ties as a half."""
    among, scores = np.sort(among), np.asarray(scores)
    beaten = np.searchsorted(among, scores, "left") + np.searchsorted(among, scores, "right")
    return beaten / (2 * len(among))


def aupr(known: ArrayLike, novel: ArrayLike) -> float:
    """Return the average precision, with novel as the positive class."""
    known, novel = np.sort(known), np.sort(novel)
    caught, false_alarms = count_at_least(novel, novel), count_at_least(known, novel)
    return float((caught / (caught + false_alarms)).mean())


def fpr95(known: ArrayLike, novel: ArrayLike) -> float:
    """Return the share of novel images accepted when 95% of known ones are accepted."""
    known = np.sort(known)
    return float((np.asarray(novel) <= known[-(-95 * len(known) // 100) - 1]).mean())


def accuracy(
    predicted: Iterable[object], labels: Iterable[object], classes: Collection[str]
) -> float | None:
    """Return the share of right predictions among the images labelled with one of `classes`.

    It is None if there is no such image, or only one class.
    """
    known = set(classes)
    right = [
        guess == label for guess, label in zip(predicted, labels, strict=True) if label in known
    ]
    return sum(right) / len(right) if right and len(known) > 1 else None


def count_at_least(sorted_scores: np.ndarray, thresholds: ArrayLike) -> np.ndarray:
    """Return for each threshold how many of the scores reach it."""
    return len(sorted_scores) - np.searchsorted(sorted_scores, np.asarray(thresholds), "left")


def roc(known: ArrayLike, novel: ArrayLike, points: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """Return the ROC curve as (false-alarm rates, detection rates), thinned for drawing."""
    known, novel = np.sort(known), np.sort(novel)
    levels = np.linspace(1, 0, points)
    inner = np.quantile(np.concatenate([known, novel]), levels, method="nearest")
    thresholds = np.concatenate([[np.inf], inner])
    return (
        count_at_least(known, thresholds) / len(known),
        count_at_least(novel, thresholds) / len(novel),
    )


def share_interval(hits: float, total: float, level: float = 0.95) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of a share. Effective counts may be fractional."""
    tail = (1 - level) / 2
    low = special.betaincinv(hits, total - hits + 1, tail) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, total - hits, 1 - tail) if hits < total else 1.0
    return float(low), float(high)


def precision_at(prevalence: float, detection_rate: float, false_alarm_rate: float) -> float:
    """Return the share of alarms that are real, if `prevalence` of all images are novel."""
    real = prevalence * detection_rate
    alarms = real + (1 - prevalence) * false_alarm_rate
    return real / alarms if alarms else float("nan")
