"""The report of a study, and its detector as an ONNX file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ood_engine.monitoring.batches import AUTO
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Lane, Task
from ood_engine.workspace.results.analysis import MethodId
from ood_engine.workspace.results.verdicts import StudyVerdicts

_CHECKED = 100  # images


@dataclass(frozen=True)
class Report:
    file: Path


@dataclass(frozen=True)
class MakeReport(Task[Report]):
    method: MethodId
    false_alarm: float
    set_names: dict[str, str]  # by id
    title: str
    umap: bool = False
    robustness: bool = False
    batch_by: str = AUTO

    @classmethod
    def of(
        cls,
        verdicts: StudyVerdicts,
        title: str,
        umap: bool = False,
        robustness: bool = False,
        batch_by: str = AUTO,
    ) -> "MakeReport":
        names = verdicts.analysis.set_names
        return cls(
            verdicts.method.id, verdicts.false_alarm, names, title, umap, robustness, batch_by
        )

    @property
    def lane(self) -> Lane:
        return "map" if self.umap else "long"

    def run(self, job: Job[Report]) -> Report:
        from ood_engine.report.page import write_report

        job.progress("Loading the detector", 0, 0)
        verdicts = StudyVerdicts.open(self.method, self.false_alarm, self.set_names)
        write_report(
            file := job.folder / "report.html",
            verdicts.detector(),
            verdicts,
            title=self.title,
            umap=self.umap,
            damaged_images=None if self.robustness else 0,
            batch_by=self.batch_by,
            progress=job.progress,
        )
        return Report(file)


@dataclass(frozen=True)
class Exported:
    file: Path
    gap: float | None  # between its p-values and the detector's, if the study judges any images


@dataclass(frozen=True)
class Export(Task[Exported]):
    method: MethodId
    false_alarm: float

    @property
    def lane(self) -> Lane:
        return "long"

    def run(self, job: Job[Exported]) -> Exported:
        job.progress("Loading the detector", 0, 0)
        verdicts = StudyVerdicts.open(self.method, self.false_alarm)
        rows = np.flatnonzero(verdicts.judged)
        images = verdicts.analysis.items(rows[:: 1 + len(rows) // _CHECKED]) or None
        file = job.folder / "detector.onnx"
        return Exported(file, verdicts.detector().export(file, images, progress=job.progress))
