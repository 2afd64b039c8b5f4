"""Checking the computer that the app runs on, as `ood-lens doctor` does."""

import time
from dataclasses import dataclass

from ood_engine.doctor.diagnosis import Diagnosis
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Task

_APP_STARTED = time.time_ns()


@dataclass(frozen=True)
class Diagnose(Task[Diagnosis]):
    keep = 1
    # The hardware or its driver may have changed since an earlier start of the app.
    app_started: int = _APP_STARTED

    def run(self, job: Job[Diagnosis]) -> Diagnosis:
        from ood_engine.doctor.checks import diagnose

        return diagnose(job.progress)
