"""Filling a study from the catalogue of public data sets."""

from dataclasses import dataclass

from ood_engine.data import catalogue
from ood_engine.data.roles import Role
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job, jobs_of
from ood_engine.workspace.jobs.task import Lane, Task
from ood_engine.workspace.study import store
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.analysis.request import Finished


@dataclass(frozen=True)
class Fetch(Task[Finished]):
    name: str
    per_class: int | None

    @property
    def lane(self) -> Lane:
        return "long"

    def run(self, job: Job[Finished]) -> Finished:
        job.progress("Connecting", 0, 0)
        sources = catalogue.fetch(self.name, self.per_class, job.progress)
        with store.edit(job.study_id) as study:
            for role, source in sources.items():
                if str(source) not in study.paths:
                    study.add_source(Role(role), str(source))
        return Finished()


def start(study: Study, name: str, per_class: int | None) -> Job[Finished]:
    """Fill a study that has no images, in place of any earlier request."""
    for earlier in jobs_of(study.id, Fetch):
        earlier.remove()
    runner.start(job := Job(study.id, Fetch(name, per_class)))
    return job


def pending(study: Study) -> Job[Finished] | None:
    """Return the job that is to fill `study`, also if it has failed."""
    jobs = [] if study.sets else jobs_of(study.id, Fetch)
    return next((job for job in jobs if not job.done), None)
