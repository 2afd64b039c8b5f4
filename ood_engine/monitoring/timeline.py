"""The batches of incoming images, with their figures and what changed in them."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ood_engine.common import text
from ood_engine.monitoring import wording
from ood_engine.monitoring.batches import Batches
from ood_engine.monitoring.findings import NEW, SHIFT, Finding
from ood_engine.verdicts import Verdicts


@dataclass(frozen=True, eq=False)
class History:
    """All of a timeline that is costly, none of which depends on the false-alarm rate."""

    batches: Batches
    findings: list[Finding]
    flaws: dict[str, np.ndarray]  # a mask of all images for each; empty if none was measured
    scenes: int  # that the latest batch could be tested on
    scenes_needed: int | None  # None if the reference is too small for any number


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    rows: np.ndarray  # the most typical first


@dataclass(frozen=True, eq=False)
class Timeline:
    """Incoming images over time. `timeline` makes one.

    Attributes:
        verdicts: Every count and rate comes from these.
        history: The batches, and the findings in them.
        clusters: Rows of flagged images that look alike, the largest cluster first.

    Example:
        >>> week = timeline(detector, judge(detector, incoming={"camera": "days/"}))
        >>> print(week.headline())
        >>> week.table[["batch", "images", "flagged"]]
    """

    verdicts: Verdicts
    history: History
    clusters: Sequence[np.ndarray] = field(default=())

    @property
    def batches(self) -> Batches:
        return self.history.batches

    @cached_property
    def incoming(self) -> np.ndarray:
        return self.batches.of_row >= 0

    def per_batch(self, rows: np.ndarray) -> np.ndarray:
        """Return how many of `rows`, a mask or row numbers, lie in each batch."""
        numbers = self.batches.of_row[rows]
        return np.bincount(numbers[numbers >= 0], minlength=len(self.batches.names))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each batch: its flags, the range that chance gives, and its poor pictures."""
        verdicts, images = self.verdicts, self.per_batch(self.incoming)
        flagged = self.per_batch(verdicts.flagged)
        low, high = verdicts.calibration.chance_band(verdicts.false_alarm, images)
        low = np.floor(low * images) / images  # of a few images, none at all may well be flagged
        counts = {"batch": self.batches.names, "images": images, "flagged": flagged}
        shares = {"flag_rate": flagged / images, "chance_low": low, "chance_high": high}
        poor = {flaw: self.per_batch(mask) for flaw, mask in self.history.flaws.items()}
        return pd.DataFrame(counts | shares | poor)

    @cached_property
    def classes(self) -> dict[str, np.ndarray]:
        """The count in each batch, by predicted class, the commonest class first."""
        predictions = self.verdicts.rows.prediction.array
        counted = self.incoming & (predictions.codes >= 0)
        counts = np.zeros((len(predictions.categories), len(self.batches.names)), int)
        np.add.at(counts, (predictions.codes[counted], self.batches.of_row[counted]), 1)
        order = np.argsort(-counts.sum(axis=1), kind="stable")
        return {predictions.categories[at]: counts[at] for at in order if counts[at].any()}

    @cached_property
    def kinds(self) -> list[Kind]:
        """The new kinds that were found, and then the look-alikes among other flagged images."""
        new = [finding.rows for finding in self.history.findings if finding.what == NEW]
        is_left = self.incoming.copy()
        for rows in new:
            is_left[rows] = False
        others = [rows[is_left[rows]] for rows in self.clusters if is_left[rows].sum() >= 3]
        others.sort(key=len, reverse=True)
        return [
            Kind(f"{name} {number}", rows)
            for name, found in (("new kind", new), ("look-alikes", others))
            for number, rows in enumerate(found, start=1)
        ]

    def columns(self, rows: np.ndarray) -> pd.DataFrame:
        """Return the batch, kind and picture quality of `rows`, where those are known."""
        kinds = np.full(len(self.incoming), None)
        for kind in self.kinds:
            kinds[kind.rows] = kind.name
        flaws = self.history.flaws
        named = [", ".join(flaw for flaw in flaws if flaws[flaw][row]) for row in rows.tolist()]
        is_measured = self.incoming[rows] & bool(flaws)
        cells = {
            "batch": np.array([*self.batches.names, None])[self.batches.of_row[rows]],
            "kind": kinds[rows],
            "quality": [
                (flaw or "sound") if is_known else None
                for flaw, is_known in zip(named, is_measured, strict=True)
            ],
        }
        return pd.DataFrame(cells, index=rows, dtype="string")

    @property
    def findings(self) -> list[Finding]:
        """What changed. Findings that still go on come first, and then the latest."""
        return sorted(
            self.history.findings, key=lambda f: 0 if f.is_ongoing else 1 / (1 + f.batches[-1])
        )

    def sentence(self, finding: Finding) -> str:
        return wording.sentence(self.verdicts, self.batches, [finding])

    def caption(self, finding: Finding) -> str:
        """Return its sentence, as it reads above the first of its pictures."""
        ending = {NEW: ", like these.", SHIFT: ". These score highest."}.get(finding.what, ".")
        return self.sentence(finding).removesuffix(".") + ending

    def headline(self) -> str:
        """Return what a reader most needs to know, in a sentence or two."""
        if self.findings:
            return wording.headline(self.verdicts, self.batches, self.findings)
        history, (flagged, images) = self.history, self.verdicts.count(self.incoming)
        if history.scenes_needed is None:
            return (
                "The reference shows too few scenes to tell whether anything is new. Add about "
                "100 images of other scenes to it."
            )
        if history.scenes < history.scenes_needed:
            lately = f"{text.count(history.scenes, 'scene')} so far"
            return (
                f"Too few images to tell whether anything is new: {lately}. About "
                f"{history.scenes_needed} images of different scenes would do."
            )
        _, most = self.verdicts.calibration.chance_band(self.verdicts.false_alarm, images)
        if flagged > most * images:
            return "More images are flagged than chance explains, but no change stands out yet."
        count = len(self.batches.names)
        where = f" in {count:,} batches" if count > 1 else ""
        return f"No change found in {text.count(images, 'image')}{where}."

    def summary(self) -> dict[str, Any]:
        """Return the figures and findings as plain values, in the form of `score --summary`."""
        flagged, images = count = self.verdicts.count(self.incoming)
        names = self.verdicts.rows.name
        kinds = {kind.name: self.per_batch(kind.rows) for kind in self.kinds}

        def in_batch(counts: dict[str, Any], batch: int) -> dict[str, int]:
            return {name: int(each[batch]) for name, each in counts.items() if each[batch]}

        figures = self.table.drop(columns=list(self.history.flaws)).to_dict("records")
        poor = {flaw: self.table[flaw].to_numpy() for flaw in self.history.flaws}
        return {
            "headline": self.headline(),
            "written": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            "images": images,
            "flagged": flagged,
            "flag_rate": count.share,
            "false_alarm": self.verdicts.false_alarm,
            "batch_by": self.batches.by,
            "findings": [
                {
                    "what": finding.what,
                    "sentence": self.sentence(finding),
                    "since": self.batches.names[finding.batches[0]],
                    "until": None
                    if finding.is_ongoing
                    else self.batches.names[finding.batches[-1]],
                    "found_in": self.batches.names[finding.found_in],
                    "evidence": round(finding.evidence, 1),
                    "images": len(finding.rows),
                    "examples": names.iloc[finding.rows[:20]].tolist(),
                }
                for finding in self.findings
            ],
            "batches": [
                row
                | {"quality": {flaw: int(each[at]) for flaw, each in poor.items()}}
                | {"kinds": in_batch(kinds, at), "predictions": in_batch(self.classes, at)}
                for at, row in enumerate(figures)
            ],
        }
