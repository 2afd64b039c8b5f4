"""What a sweep found for each image, and the table that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ood_engine.corruptions.catalogue import SIGMA, Condition
from ood_engine.stats import metrics
from ood_engine.storage.files import save_arrays

DEFAULT_IMAGES = 500
OUTCOME = np.dtype(
    [
        ("score", "f8"),
        ("guess", "i4"),
        ("confidence", "f4"),
        ("data", "f4"),  # this and the next are the two kinds of uncertainty
        ("distributional", "f4"),
    ]
)
# The table's columns, each of which has NAME_low and NAME_high as its 95% interval.
MEASURES = {
    "accuracy": "Accuracy",
    "false_alarm_rate": "False alarms",
    "silently_wrong": "Silently wrong",
    "auroc": "AUROC",
    "detection_rate": "Novel caught",
}
CLEAN = Condition(SIGMA, 0)
Estimate = tuple[float, float, float]  # value, low, high
_UNMEASURED = (np.nan, np.nan, np.nan)


def sample(digests: Sequence[str], most: int) -> np.ndarray:
    """Draw distinct images by their content, so that a larger sample extends a smaller one."""
    return np.unique(np.array(digests, dtype=str), return_index=True)[1][:most]


@dataclass(frozen=True, eq=False)
class Sweep:
    conditions: list[Condition]
    outcomes: dict[Condition, np.ndarray]  # by `key`: an OUTCOME for each image, known ones first
    labels: np.ndarray  # the class number of each known image, or -1
    threshold: float  # from clean calibration images
    groups: np.ndarray  # a number for each image, which look-alikes share

    @staticmethod
    def key(condition: Condition) -> Condition:
        """Severity 0 of every corruption is one and the same."""
        return condition if condition.severity else CLEAN

    def known(self, condition: Condition) -> np.ndarray:
        return self.outcomes[self.key(condition)][: len(self.labels)]

    def novel(self, condition: Condition) -> np.ndarray:
        return self.outcomes[self.key(condition)][len(self.labels) :]

    def misclassified(self, condition: Condition) -> np.ndarray:
        return (self.labels >= 0) & (self.known(condition)["guess"] != self.labels)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each condition. What cannot be measured, for lack of labels or of novel
        images, is NaN."""
        table = pd.DataFrame([self._row(condition) for condition in self.conditions])
        return table if (table.severity % 1).any() else table.astype({"severity": int})

    def _row(self, condition: Condition) -> dict[str, object]:
        known, novel = self.known(condition)["score"], self.novel(condition)["score"]
        flagged, labelled = known > self.threshold, self.labels >= 0
        wrong = self.misclassified(condition)
        known_groups, novel_groups = np.split(self.groups, [len(known)])
        estimates = {
            "accuracy": _share(~wrong[labelled], known_groups[labelled]),
            "false_alarm_rate": _share(flagged, known_groups),
            "silently_wrong": _share((wrong & ~flagged)[labelled], known_groups[labelled]),
            "auroc": auroc_estimate(known, novel, known_groups, novel_groups),
            "detection_rate": _share(novel > self.threshold, novel_groups),
        }
        row = condition._asdict() | {name: value for name, (value, _, _) in estimates.items()}
        for name, (_, low, high) in estimates.items():
            row |= {f"{name}_low": low, f"{name}_high": high}
        return row | {"known_images": len(known), "novel_images": len(novel)}

    def save(self, path: Path) -> None:
        names, severities = zip(*self.conditions, strict=True)
        outcomes = np.stack([self.outcomes[self.key(condition)] for condition in self.conditions])
        of_images = {"outcomes": outcomes, "labels": self.labels, "groups": self.groups}
        save_arrays(path, names=names, severities=severities, **of_images)

    @classmethod
    def load(cls, path: Path, threshold: float) -> "Sweep":
        with np.load(path) as saved:
            conditions = list(map(Condition, saved["names"].tolist(), saved["severities"].tolist()))
            outcomes = dict(zip(map(cls.key, conditions), saved["outcomes"], strict=True))
            return cls(conditions, outcomes, saved["labels"], threshold, saved["groups"])


def auroc_estimate(
    known: np.ndarray, novel: np.ndarray, known_groups: np.ndarray, novel_groups: np.ndarray
) -> Estimate:
    """Return the AUROC with Newcombe's score interval, which stays wide for a small sample."""
    if not len(novel):
        return _UNMEASURED
    found = metrics.auroc(known, novel)
    known_count = effective_count(metrics.placements(novel, known), known_groups)
    novel_count = effective_count(metrics.placements(known, novel), novel_groups)
    true = np.linspace(0, 1, 2001)
    others = (known_count + novel_count) / 2 - 1
    shared = others * ((1 - true) / (2 - true) + true / (1 + true))
    variance = true * (1 - true) * (1 + shared) / (known_count * novel_count)
    plausible = np.append(true[(found - true) ** 2 <= 1.96**2 * variance], found)
    return found, float(plausible.min()), float(plausible.max())


def effective_count(values: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent images would give the mean of `values` as precisely.

    It is their number over the design effect: the variance from resampling whole groups, over
    that from resampling single images. Where all values are equal, each group counts as one.
    """
    offsets = values - values.mean()
    if not offsets.any():
        return len(values) ** 2 / float(np.square(np.bincount(groups)).sum())
    design_effect = np.square(np.bincount(groups, offsets)).sum() / np.square(offsets).sum()
    return len(values) / max(float(design_effect), 1.0)


def _share(hits: np.ndarray, groups: np.ndarray) -> Estimate:
    if not len(hits):
        return _UNMEASURED
    share, count = float(hits.mean()), effective_count(hits, groups)
    return share, *metrics.share_interval(share * count, count)
