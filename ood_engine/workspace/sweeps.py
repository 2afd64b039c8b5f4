"""Sweeps as a page asks for them: which images, how long it will take, and in which lane."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ood_engine.corruptions.catalogue import Condition, grid
from ood_engine.robustness.results import Sweep, sample
from ood_engine.storage.files import read_json
from ood_engine.workspace import runner
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.verdicts import Verdicts

SIZES = (25, 50, 100, 250, 500, 1000, 2500)
LONG = 60  # seconds; a longer sweep waits to be asked for
_AT_ONCE = 0.5  # seconds; a shorter sweep needs no quick sample
_QUICK = 1.5  # seconds that a quick sample may take
_QUICK_SIZES = (16, 32, 64, 128)
_TASK = "workspace.sweeping:run"


def timing(analysis: Analysis) -> Job:
    """The job that times the analysis's model, which every `Plan` needs first."""
    params = {"analysis": analysis.id}
    return runner.submit(_study_folder(analysis), "workspace.sweeping:pace", params, keep=32)


@dataclass(frozen=True, eq=False)
class Plan:
    verdicts: Verdicts
    conditions: list[Condition]
    images: int  # at most, of the known and of the novel ones

    @cached_property
    def known(self) -> np.ndarray:
        """Rows of the analysis, in the sweep's order."""
        return _drawn(self.verdicts, "known")[: self.images]

    @cached_property
    def novel(self) -> np.ndarray:
        return _drawn(self.verdicts, "novel")[: self.images]

    @cached_property
    def seconds(self) -> float:
        """An estimate, for a cache that holds none of it yet."""
        each = read_json(timing(self.verdicts.analysis).folder / "pace.json")
        damaged = sum(severity > 0 for _, severity in self.conditions)
        return damaged * (len(self.known) + len(self.novel)) * each

    def within(self, seconds: float, sizes: tuple[int, ...] = SIZES) -> "Plan":
        """With the largest of `sizes` that fits into `seconds`, or else the smallest."""
        plans = [dataclasses.replace(self, images=min(size, self.images)) for size in sizes]
        return next((plan for plan in plans[::-1] if plan.seconds <= seconds), plans[0])

    def quick(self) -> "Plan":
        """The sample to draw first. The feature cache passes its work on to the whole."""
        if self.seconds <= _AT_ONCE or self.done:
            return self
        return self.within(_QUICK, _QUICK_SIZES)

    @cached_property
    def job(self) -> Job:
        return Job.of(_study_folder(self.verdicts.analysis), _TASK, self._params)

    @property
    def done(self) -> bool:
        return self.job.status.state == "done"

    def submit(self) -> Job:
        """Queue it, in place of an unfinished sweep that the same chart showed before."""
        analysis, method = self.verdicts.analysis, self.verdicts.method
        line = f"{Job.by_id(analysis.id).description['slot']} {method.name} {len(self.conditions)}"
        # A page may wait for the smallest sample, but nothing else should hold the main lane up.
        brief = self.seconds <= (20 if self.images <= _QUICK_SIZES[0] else 3 * _QUICK)
        return runner.submit(
            _study_folder(analysis),
            _TASK,
            self._params,
            lane="main" if brief else "long",
            slot="heat map" if self.conditions == grid() else line,
            keep=32,
            supersede=True,
        )

    @cached_property
    def sweep(self) -> Sweep:
        return Sweep.load(self.job.folder / "sweep.npz", self.verdicts.threshold)

    @property
    def _params(self) -> dict[str, Any]:
        return {
            "analysis": self.verdicts.analysis.id,
            "method": self.verdicts.method.name,
            "version": self.verdicts.method.version,
            "conditions": [(name, float(severity)) for name, severity in self.conditions],
            "known": self.known.tolist(),
            "novel": self.novel.tolist(),
        }


def _drawn(verdicts: Verdicts, role: str) -> np.ndarray:
    """All fair rows of a role, in the order in which samples take them."""
    rows = _in_order(verdicts.analysis, role)
    return rows[verdicts.fair[rows]]


@lru_cache(maxsize=16)
def _in_order(analysis: Analysis, role: str) -> np.ndarray:
    rows = np.flatnonzero(analysis.in_role(role))
    return rows[sample(analysis.rows.digest.iloc[rows].tolist(), len(rows))]


def _study_folder(analysis: Analysis) -> Path:
    return analysis.folder.parent.parent
