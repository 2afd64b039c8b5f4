"""Filling a study from the catalogue of public data sets."""

from dataclasses import dataclass

from ood_engine.data import catalogue
from ood_engine.data.roles import Role
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job, jobs_of
from ood_engine.workspace.jobs.task import Lane, Task
from ood_engine.workspace.study import store
from ood_engine.workspace.study.examples import EXAMPLES
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.analysis.request import Finished


@dataclass(frozen=True)
class Fetch(Task[Finished]):
    name: str
    per_class: int | None
    example: str = ""  # the example whose classes are taken

    @property
    def lane(self) -> Lane:
        return "long"

    def run(self, job: Job[Finished]) -> Finished:
        job.progress("Connecting", 0, 0)
        classes = EXAMPLES[self.example].classes if self.example else None
        sources = catalogue.fetch(self.name, self.per_class, job.progress, classes)
        with store.edit(job.study_id) as study:
            for role, source in sources.items():
                if str(source) not in study.paths:
                    study.add_source(Role(role), str(source))
        return Finished()


def start(study: Study, name: str, per_class: int | None, example: str = "") -> Job[Finished]:
    """Fill a study that has no images, in place of any earlier request."""
    for earlier in jobs_of(study.id, Fetch):
        earlier.remove()
    runner.start(job := Job(study.id, Fetch(name, per_class, example)))
    return job


def open_example(study_id: str) -> Study:
    """Return an example's study. If it has no images, start to fetch them."""
    example = EXAMPLES[study_id]
    if study_id not in store.list_studies():
        with store.edit(store.create(example.name, study_id).id) as created:
            created.look_for("kinds")
    study = store.load(study_id)
    job = pending(study)
    if not study.sets and not (job and job.status.active):
        start(study, example.data_set, example.per_class, study_id)
    return study


def pending(study: Study) -> Job[Finished] | None:
    """Return the job that is to fill `study`, also if it has failed."""
    jobs = [] if study.sets else jobs_of(study.id, Fetch)
    return next((job for job in jobs if not job.done), None)
