"""The batches of a study's incoming images, and the kinds among those that are flagged."""

from dataclasses import dataclass

import numpy as np

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.monitoring.timeline import History
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Task
from ood_engine.workspace.results.analysis import MethodId
from ood_engine.workspace.results.verdicts import StudyVerdicts


@dataclass(frozen=True)
class FollowBatches(Task[History]):
    method: MethodId
    batch_by: str
    set_names: dict[str, str]  # by id
    supersedes = True

    def run(self, job: Job[History]) -> History:
        from ood_engine.monitoring.follow import follow

        job.progress("Putting the images in batches", 0, 0)
        verdicts = StudyVerdicts.open(self.method, DEFAULT_FALSE_ALARM, self.set_names)
        return follow(verdicts.analysis.model, verdicts, self.batch_by, job.progress)


@dataclass(frozen=True, eq=False)
class LookAlikes:
    clusters: list[np.ndarray]


@dataclass(frozen=True)
class ClusterIncoming(Task[LookAlikes]):
    method: MethodId
    false_alarm: float
    supersedes = True

    def run(self, job: Job[LookAlikes]) -> LookAlikes:
        from ood_engine.monitoring.follow import flagged_clusters

        job.progress("Comparing the flagged images", 0, 0)
        verdicts = StudyVerdicts.open(self.method, self.false_alarm)
        return LookAlikes(flagged_clusters(verdicts.analysis.model, verdicts))
