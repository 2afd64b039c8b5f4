"""The results that belong to a study as it stands now."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.analysis import Analysis
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.analysis.request import Analyse, Finished
from ood_engine.workspace.tasks.few_labels import TrainedOverlap, TrainOverlap


@dataclass(frozen=True)
class Current:
    """For one of the study's models, by default the chosen one. Only `start` starts work."""

    study: Study
    model_id: str | None = None
    since: float = 0  # the study's folders have been checked for changes after this time

    @cached_property
    def analysing(self) -> Job[Finished]:
        return Job(self.study.id, Analyse.of(self.study, self.model_id, since=self.since))

    @cached_property
    def training_overlap(self) -> Job[TrainedOverlap] | None:
        marks = self.study.overlap_marks
        return Job(self.study.id, TrainOverlap(self.analysing.id, marks)) if marks else None

    @property
    def awaited(self) -> Job[Any] | None:
        """The job that must end before there are verdicts."""
        if not self.analysing.done:
            return self.analysing
        overlap = self.training_overlap
        if overlap and self.study.method == "overlap":
            return overlap if overlap.status.active or not overlap.exists else None
        return None

    def start(self) -> None:
        """Start the analysis, and then Overlap's training.

        The chosen model goes first: other analyses wait until a page asks for them again.
        """
        job = self.analysing
        if self.model_id in (None, self.study.model_id) and (not job.exists or job.is_aside):
            runner.set_aside_others(job)
        if runner.start(job).state == "done" and self.training_overlap:
            runner.start(self.training_overlap)

    def verdicts(self) -> StudyVerdicts | None:
        """Return None while a job is awaited. A method that is not offered gives way."""
        if self.awaited:
            return None
        overlap = self.training_overlap
        names = {each.id: each.name for each in self.study.sets}
        trained_by = overlap.id if overlap and overlap.done else ""
        analysis = Analysis.open(self.analysing.id, names, trained_by)
        method = analysis.methods.get(
            self.study.method, analysis.methods[analysis.fit.usual_method]
        )
        return StudyVerdicts.of(analysis, method, self.study.false_alarm)
