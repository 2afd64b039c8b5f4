"""A study's images under damage: which images, how long it will take, and the sweep itself."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.corruptions.catalogue import Condition, grid
from ood_engine.data.roles import Role
from ood_engine.robustness.results import Sweep, sample
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Lane, Task
from ood_engine.workspace.results.analysis import Analysis, MethodId
from ood_engine.workspace.results.verdicts import StudyVerdicts

SIZES = (25, 50, 100, 250, 500, 1000, 2500)
LONG = 60  # seconds; a longer sweep waits to be asked for
_AT_ONCE = 0.5  # seconds; a shorter sweep needs no quick sample
_QUICK = 1.5  # seconds that a quick sample may take
_QUICK_SIZES = (16, 32, 64, 128)
_FIRST_LOOK_SEVERITY = 3


@dataclass(frozen=True)
class Pace:
    seconds: float  # to damage and encode one image


@dataclass(frozen=True)
class TimeModel(Task[Pace]):
    analysis: str
    keep = 32

    def run(self, job: Job[Pace]) -> Pace:
        from ood_engine.robustness.features import seconds_each

        job.progress("Timing the model", 0, 0)
        encoder = Analysis.open(self.analysis).model.encoder
        return Pace(seconds_each(encoder.for_images("Corruptions")))


@dataclass(frozen=True)
class Swept:
    file: Path

    def at(self, threshold: float) -> Sweep:
        """Return the sweep under `threshold`. It stores scores, so any rate will do."""
        return Sweep.load(self.file, threshold)


@dataclass(frozen=True)
class RunSweep(Task[Swept]):
    method: MethodId
    conditions: list[tuple[str, float]]
    known: list[int]  # rows of the analysis
    novel: list[int]
    chart: str  # the chart, or line of a chart, that it is for
    is_brief: bool
    keep = 32
    supersedes = True

    @property
    def lane(self) -> Lane:
        return "main" if self.is_brief else "long"

    @property
    def slot(self) -> str:
        return self.chart

    def run(self, job: Job[Swept]) -> Swept:
        from ood_engine.evaluation import encoded_rows
        from ood_engine.robustness.sweep import measure

        verdicts = StudyVerdicts.open(self.method, DEFAULT_FALSE_ALARM)
        images = encoded_rows(verdicts.analysis, np.array(self.known + self.novel))
        conditions = [Condition(*fields) for fields in self.conditions]
        detector = verdicts.detector()
        found = measure(detector, images, len(self.known), conditions, progress=job.progress)
        found.save(file := job.folder / "sweep.npz")
        return Swept(file)


def timing(analysis: Analysis) -> Job[Pace]:
    """Return the job that times the analysis's model, which every `Plan` needs first."""
    return Job(analysis.study_id, TimeModel(analysis.id))


@dataclass(frozen=True, eq=False)
class Plan:
    verdicts: StudyVerdicts
    conditions: list[Condition]
    images: int  # at most, of the known and of the novel ones

    @cached_property
    def known(self) -> np.ndarray:
        """Rows of the analysis, in the sweep's order."""
        return _drawn(self.verdicts, Role.KNOWN)[: self.images]

    @cached_property
    def novel(self) -> np.ndarray:
        return _drawn(self.verdicts, Role.NOVEL)[: self.images]

    @cached_property
    def seconds(self) -> float:
        """An estimate, for a cache that holds none of it yet."""
        each = timing(self.verdicts.analysis).result().seconds
        damaged = sum(severity > 0 for _, severity in self.conditions)
        return damaged * (len(self.known) + len(self.novel)) * each

    def within(self, seconds: float, sizes: tuple[int, ...] = SIZES) -> "Plan":
        """Return it with the largest of `sizes` that fits into `seconds`, or else the smallest."""
        plans = [dataclasses.replace(self, images=min(size, self.images)) for size in sizes]
        return next((plan for plan in plans[::-1] if plan.seconds <= seconds), plans[0])

    def quick(self) -> "Plan":
        """Return the sample to draw first. The feature cache passes its work on to the whole."""
        if self.seconds <= _AT_ONCE or self.job.done:
            return self
        return self.within(_QUICK, _QUICK_SIZES)

    def first_look(self) -> "Plan":
        """Return a sweep of every corruption at one severity, small enough to start unasked."""
        stops = [c for c in self.conditions if c.severity in (0, _FIRST_LOOK_SEVERITY)]
        return dataclasses.replace(self, conditions=stops).within(LONG / 2, (4, 8, *_QUICK_SIZES))

    @cached_property
    def job(self) -> Job[Swept]:
        analysis, method = self.verdicts.analysis, self.verdicts.method
        line = f"{analysis.model_source} {method.name} {len(self.conditions)}"
        task = RunSweep(
            method.id,
            [(name, float(severity)) for name, severity in self.conditions],
            self.known.tolist(),
            self.novel.tolist(),
            chart="heat map" if self.conditions == grid() else line,
            # A page may wait for the smallest sample, but nothing else should hold the lane up.
            is_brief=self.seconds <= (20 if self.images <= _QUICK_SIZES[0] else 3 * _QUICK),
        )
        return Job(analysis.study_id, task)

    @cached_property
    def sweep(self) -> Sweep:
        return self.job.result().at(self.verdicts.threshold)


def _drawn(verdicts: StudyVerdicts, role: Role) -> np.ndarray:
    """Return all counted rows of a role, in the order in which samples take them."""
    rows = _in_order(verdicts.analysis, role)
    return rows[verdicts.counted[rows]]


@lru_cache(maxsize=16)
def _in_order(analysis: Analysis, role: Role) -> np.ndarray:
    rows = np.flatnonzero(analysis.in_role(role))
    return rows[sample(analysis.rows.digest.iloc[rows].tolist(), len(rows))]
