"""An analysis under one method and one false-alarm rate: what every page shows."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ood_engine.stats import metrics
from ood_engine.verdicts import headline
from ood_engine.workspace.analysis import JUDGED_ROLES, Analysis, Method

if TYPE_CHECKING:
    from ood_engine.detector import Detector


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Its arrays have an entry for each row of the analysis."""

    analysis: Analysis
    method: Method
    false_alarm: float

    @staticmethod
    @lru_cache(maxsize=1)  # the sidebar and the page share it
    def of(analysis: Analysis, method: Method, asked: float) -> "Verdicts":
        """At the rate `asked`, or else at the lowest that the calibration allows."""
        return Verdicts(analysis, method, method.calibration.nearest_rate(asked))

    @property
    def rows(self) -> pd.DataFrame:
        return self.analysis.rows

    @property
    def scores(self) -> np.ndarray:
        return self.method.scores

    @property
    def threshold(self) -> float:
        return self.method.calibration.threshold(self.false_alarm)

    @cached_property
    def p_values(self) -> np.ndarray:
        return self.method.calibration.p_values(self.scores)

    @cached_property
    def judged(self) -> np.ndarray:
        return self.analysis.in_role(*JUDGED_ROLES)

    @cached_property
    def flagged(self) -> np.ndarray:
        return self.judged & (self.scores > self.threshold)

    @cached_property
    def fair(self) -> np.ndarray:
        """The rows that figures may count: those that the detector was not made from."""
        fair = self.judged & (~self.rows.seen.to_numpy() | self.analysis.in_role("incoming"))
        return fair if self.method.marked is None else fair & ~self.method.marked

    @cached_property
    def known(self) -> np.ndarray:
        return self.fair & self.analysis.in_role("known")

    @cached_property
    def novel(self) -> np.ndarray:
        return self.fair & self.analysis.in_role("novel")

    @cached_property
    def sets(self) -> dict[tuple[str, str], np.ndarray]:
        """The fair rows of each set that has any, by (name, role)."""
        masks = {
            key: self.fair & self.analysis.in_set(key[0]) for key in self.analysis.sets.items()
        }
        return {key: mask for key, mask in masks.items() if mask.any()}

    @property
    def set_scores(self) -> dict[tuple[str, str], np.ndarray]:
        return {key: self.scores[mask] for key, mask in self.sets.items()}

    @property
    def known_scores(self) -> np.ndarray:
        """Of the known set or, without one, of the calibration images."""
        return self.scores[self.known] if self.known.any() else self.method.calibration.scores

    def share_flagged(self, mask: np.ndarray) -> float | None:
        return float(self.flagged[mask].mean()) if mask.any() else None

    @property
    def accuracy(self) -> float | None:
        known = self.rows[self.known]
        guesses, labels = known.prediction.tolist(), known.label.tolist()
        return metrics.accuracy(guesses, labels, self.analysis.classes)

    def separations(self) -> dict[str, metrics.Separation]:
        novel = {
            name: scores for (name, role), scores in self.set_scores.items() if role == "novel"
        }
        return {name: metrics.separation(self.known_scores, s) for name, s in novel.items()}

    def headline(self) -> str:
        return headline(
            self.share_flagged(self.novel), self.share_flagged(self.known), self.false_alarm
        )

    def most_unusual_first(self, mask: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(mask)
        return rows[np.argsort(-self.scores[rows], kind="stable")]

    def surest_first(self, rows: np.ndarray) -> np.ndarray:
        """By the classifier's confidence, taking turns among the true classes for variety."""
        table = self.rows.iloc[rows].sort_values("confidence", ascending=False)
        kinds = table.groupby(["set", "label"], observed=True, dropna=False)
        sure = table.confidence >= table.confidence.quantile(0.9)
        turn = kinds.cumcount().where(sure, len(table))
        return turn.sort_values(kind="stable").index.to_numpy()

    def by_class(self, role: str) -> pd.DataFrame:
        """For each known class its false alarms, or each novel class its misses; worst first.

        `passed_as` is what most of those errors were taken for, at a mean `confidence`.
        """
        rows = np.flatnonzero(self.known if role == "known" else self.novel)
        wrong = self.flagged[rows] == (role == "known")
        names, classes = self.analysis.truths.categories, self.analysis.truths.codes[rows]
        guesses, confidence = (
            self.rows.prediction.array[rows],
            self.rows.confidence.to_numpy()[rows],
        )
        table = []
        for number, images in zip(*np.unique(classes, return_counts=True), strict=True):
            errors = np.flatnonzero(wrong & (classes == number))
            taken_for, sure = guesses.codes[errors], None
            guess = np.bincount(taken_for + 1, minlength=1).argmax() - 1
            if guess >= 0:
                sure = confidence[errors[taken_for == guess]].mean()
            passed_as = None if sure is None else guesses.categories[guess]
            table.append(
                (names[number], images, len(errors), len(errors) / images, passed_as, sure)
            )
        columns = ["class", "images", "errors", "share", "passed_as", "confidence"]
        return pd.DataFrame(sorted(table, key=lambda entry: -entry[3]), columns=columns)

    def table(self, rows: np.ndarray, marks: dict[str, str]) -> pd.DataFrame:
        """The score columns, with the set, label and review mark of each of `rows`."""
        chosen = self.rows.iloc[rows]
        return pd.DataFrame(
            {
                "path": chosen["name"],
                "prediction": chosen.prediction.astype("string"),
                "score": self.scores[rows],
                "p_value": self.p_values[rows],
                "flagged": self.flagged[rows],
                "set": chosen.set.astype("string"),
                "label": chosen.label.astype("string"),
                "mark": chosen.digest.map(marks).astype("string"),
            }
        )

    def detector(self) -> "Detector":
        return self.analysis.detector(self.method, self.false_alarm)
