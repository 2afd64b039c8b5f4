"""A detector's verdicts on named sets. Every count and rate that users see comes from here."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.p_values import Calibration
from ood_engine.common import text
from ood_engine.data.image_table import ImageTable, NamedSet
from ood_engine.data.roles import JUDGED_ROLES, Role
from ood_engine.errors import UserError
from ood_engine.stats import metrics

# Why an image is left out of the figures.
SEEN = "also in the reference, calibration or training images"
COPY = "a copy of another image of its set"
MARKED = "marked and learnt from, or another shot of such a scene"


class Count(NamedTuple):
    flagged: int
    images: int

    @property
    def share(self) -> float | None:
        return self.flagged / self.images if self.images else None

    @property
    def interval(self) -> tuple[float, float]:
        return metrics.share_interval(self.flagged, self.images)


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Scores under a threshold. `judge` makes them from a detector and images.

    Attributes:
        images: The images. Every array here has an entry for each of its rows.
        scores: Higher means more unusual.
        calibration: The scores of held-out known images, which set the threshold.
        false_alarm: The share of known images that may be flagged.
        marked: The images whose marks the scorer has learnt from, and their look-alikes.
        baseline: Held-out known images, against which whole batches are tested.

    Example:
        >>> verdicts = judge(detector, "known/", {"other fruit": "novel/"})
        >>> print(verdicts.headline())
        >>> verdicts.by_class("novel").head()
    """

    images: ImageTable
    scores: np.ndarray
    calibration: Calibration
    false_alarm: float
    marked: np.ndarray | None = None
    baseline: Baseline | None = None

    @property
    def rows(self) -> pd.DataFrame:
        return self.images.rows

    @property
    def threshold(self) -> float:
        return self.calibration.threshold(self.false_alarm)

    @cached_property
    def p_values(self) -> np.ndarray:
        return self.calibration.p_values(self.scores)

    @cached_property
    def judged(self) -> np.ndarray:
        return self.images.in_role(*JUDGED_ROLES)

    @cached_property
    def flagged(self) -> np.ndarray:
        return self.judged & (self.scores > self.threshold)

    @cached_property
    def left_out(self) -> dict[str, np.ndarray]:
        """The judged images that would bias the figures, under the first reason that applies.

        Incoming images measure nothing, so they count even if the detector has seen them.
        """
        measuring = self.images.in_role(Role.KNOWN, Role.NOVEL)
        seen = measuring & self.rows.seen.to_numpy(bool)
        copies = measuring & self.images.is_copy & ~seen
        marked = self.judged & (False if self.marked is None else self.marked) & ~seen & ~copies
        return {SEEN: seen, COPY: copies, MARKED: marked}

    @cached_property
    def counted(self) -> np.ndarray:
        """The judged images that are not left out."""
        return self.judged & ~np.any(list(self.left_out.values()), axis=0)

    @cached_property
    def known(self) -> np.ndarray:
        return self.counted & self.images.in_role(Role.KNOWN)

    @cached_property
    def novel(self) -> np.ndarray:
        return self.counted & self.images.in_role(Role.NOVEL)

    @cached_property
    def incoming(self) -> np.ndarray:
        return self.counted & self.images.in_role(Role.INCOMING)

    @cached_property
    def sets(self) -> dict[NamedSet, np.ndarray]:
        """The counted images of each set that has any."""
        masks = {s: self.counted & self.images.in_set(s.name) for s in self.images.judged_sets}
        return {key: mask for key, mask in masks.items() if mask.any()}

    @property
    def set_scores(self) -> dict[tuple[str, str], np.ndarray]:
        """The scores of each set by (name, role), as charts take them."""
        return {(key.name, key.role): self.scores[mask] for key, mask in self.sets.items()}

    @property
    def charted_scores(self) -> dict[tuple[str, str], np.ndarray]:
        """`set_scores`, in which the calibration images stand in for a missing known set."""
        held_out = {("familiar, held out", "known"): self.calibration.scores}
        return self.set_scores if self.known.any() else held_out | self.set_scores

    @property
    def known_scores(self) -> np.ndarray:
        """The scores of the known set or, without one, of the calibration images."""
        return self.scores[self.known] if self.known.any() else self.calibration.scores

    def count(self, mask: np.ndarray) -> Count:
        return Count(int((self.flagged & mask).sum()), int(mask.sum()))

    @property
    def accuracy(self) -> float | None:
        known = self.rows[self.known]
        guesses, labels = known.prediction.tolist(), known.label.tolist()
        return metrics.accuracy(guesses, labels, self.images.classes)

    def warnings(self) -> list[str]:
        """Return a warning for whatever makes a figure mean less than it seems to."""
        labels = self.rows.label[self.known].dropna()
        strange = labels[~labels.isin(self.images.classes)]
        if self.accuracy is None or strange.empty:
            return []
        return [
            f"Accuracy leaves out {text.count(len(strange), 'known image')}, as the model has no "
            f"class {text.some(strange.unique())}. Check the spelling of its classes."
        ]

    def separations(self) -> dict[str, metrics.Separation]:
        """Return AUROC, AUPR and FPR95, by the name of each novel set."""
        return {
            key.name: metrics.separation(self.known_scores, self.scores[mask])
            for key, mask in self.sets.items()
            if key.role == Role.NOVEL
        }

    def rate_to_catch(self, share: float) -> float:
        """Find the threshold that catches a share of the novel images.

        Args:
            share: The share to catch, such as 0.95.

        Returns:
            The lowest false-alarm rate at which so many are flagged.
        """
        if not 0 < share <= 1:
            raise UserError(f"The share to catch must lie between 0 and 1, as 0.95; got {share}.")
        if not self.novel.any():
            raise UserError("Setting the threshold by the catch needs novel images.")
        p_values = np.sort(self.p_values[self.novel])
        rate = float(p_values[max(math.ceil(share * len(p_values) - 1e-9), 1) - 1])
        if rate >= 1:
            most = text.percent(float((p_values < 1).mean()))
            raise UserError(
                f"No threshold catches {text.percent(share)} of the novel images short of "
                f"flagging every known one. The most is {most}."
            )
        return rate

    def headline(self) -> str:
        """Return the result in one plain sentence."""
        caught, false_alarms = (self.count(mask).share for mask in (self.novel, self.known))
        if caught is None and false_alarms is None and self.incoming.any():
            flagged, images = self.count(self.incoming)
            return f"Flagged {flagged:,} of {text.count(images, 'incoming image')}."
        return headline(caught, false_alarms, self.false_alarm)

    def batch_summary(self, incoming: NamedSet) -> str:
        return self.calibration.batch_summary(self.scores[self.sets[incoming]], self.false_alarm)

    def figures(self) -> dict[str, Any]:
        """Return the figures of the known and novel sets, in the form of `evaluate --json`."""

        def sizes(keys: list[NamedSet]) -> dict[str, Any]:
            rows = self.rows.set.isin([key.name for key in keys]).to_numpy()
            return {
                "images": int((rows & self.counted).sum()),
                "unreadable": sum(self.images.parts[key].unreadable for key in keys),
                "overlap": self.rows.name[rows & self.left_out[SEEN]].tolist(),
                "copies": int((rows & self.left_out[COPY]).sum()),
            }

        def errors(role: Role, among: np.ndarray | None = None) -> list[dict[str, Any]]:
            table = self.by_class(role, among).astype(object)
            return table.where(table.notna(), None).to_dict("records")

        false_alarms, separations = self.count(self.known), self.separations()
        return sizes([key for key in self.images.parts if key.role == Role.KNOWN]) | {
            "accuracy": self.accuracy,
            "false_alarm_asked": self.false_alarm,
            "false_alarm_rate": false_alarms.share,
            "false_alarm_interval": false_alarms.interval,
            "false_alarms_by_class": errors(Role.KNOWN),
            "novel": {
                key.name: sizes([key])
                | dataclasses.asdict(separations[key.name])
                | {"detection_rate": self.count(mask).share}
                | {"misses_by_class": errors(Role.NOVEL, mask)}
                for key, mask in self.sets.items()
                if key.role == Role.NOVEL
            },
        }

    def omissions(self) -> pd.DataFrame:
        """Return the set, file and reason of all that the figures leave out, read or not."""
        listed = [
            (name, file, why)
            for why, mask in self.left_out.items()
            for name, file in zip(self.rows.set[mask], self.rows.name[mask], strict=True)
        ]
        for key, part in self.images.parts.items():
            listed += [(key.name, *entry) for entry in part.skipped]
        return pd.DataFrame(listed, columns=["set", "file", "why"])

    def most_unusual_first(self, mask: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(mask)
        return rows[np.argsort(-self.scores[rows], kind="stable")]

    def surest_first(self, rows: np.ndarray) -> np.ndarray:
        """Sort `rows` by the classifier's confidence, with the surest taking turns by class."""
        table = self.rows.iloc[rows].sort_values("confidence", ascending=False)
        kinds = table.groupby(["set", "label"], observed=True, dropna=False)
        sure = table.confidence >= table.confidence.quantile(0.9)
        turn = kinds.cumcount().where(sure, len(table))
        return turn.sort_values(kind="stable").index.to_numpy()

    def by_class(self, role: Role, among: np.ndarray | None = None) -> pd.DataFrame:
        """Return the false alarms of each known class, or the misses of each novel one.

        Args:
            role: "known" or "novel".
            among: A mask that narrows it to some of the role's images.

        Returns:
            A row for each class, the worst first: `class`, `images`, `errors`, `share`, and
            `passed_as`, which is what most errors were taken for, at a mean `confidence`.
        """
        everyone = self.known if role == Role.KNOWN else self.novel
        rows = np.flatnonzero(everyone if among is None else among)
        wrong = self.flagged[rows] == (role == Role.KNOWN)
        names, classes = self.images.truths.categories, self.images.truths.codes[rows]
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
                sure = float(confidence[errors[taken_for == guess]].mean())
            passed_as = None if sure is None else guesses.categories[guess]
            counts = (int(images), len(errors), float(len(errors) / images))
            table.append((names[number], *counts, passed_as, sure))
        columns = ["class", "images", "errors", "share", "passed_as", "confidence"]
        return pd.DataFrame(sorted(table, key=lambda entry: -entry[3]), columns=columns)

    def table(self, rows: np.ndarray, marks: Mapping[str, str]) -> pd.DataFrame:
        """Return the score columns of `rows`, with set, label, mark and why any is left out."""
        chosen = self.rows.iloc[rows]
        why = np.select([mask[rows] for mask in self.left_out.values()], list(self.left_out), "")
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
                "left_out": pd.array([reason or None for reason in why.tolist()], "string"),
            }
        )


def headline(caught: float | None, false_alarms: float | None, asked: float) -> str:
    """Return the result in one plain sentence, from whichever rates could be measured."""
    if false_alarms is None:
        cost = f"set to wrongly flag about {text.of_100(asked)} familiar"
    else:
        cost = f"wrongly flags {text.of_100(false_alarms)} familiar"
    if caught is None:
        return f"{cost.capitalize()} images."
    joint = ", " if false_alarms is None else " and "
    return f"Catches {text.of_100(caught)} unfamiliar images{joint}{cost} ones."


def rarity(p_value: float) -> str:
    """Return a p-value in plain words."""
    if p_value < 0.2:
        return f"Only about 1 in {round(1 / p_value):,} familiar images looks this unusual."
    return f"{text.of_100(p_value)} familiar images look at least this unusual."
