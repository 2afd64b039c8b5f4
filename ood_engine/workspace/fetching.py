"""Filling a study from the catalogue, as a job."""

from ood_engine.data import catalogue
from ood_engine.workspace import runner
from ood_engine.workspace.jobs import Job, jobs_of
from ood_engine.workspace.study import Study, edit

_TASK = "workspace.fetching:run"


def request(study: Study, name: str, per_class: int | None) -> Job:
    """`study` must be without images. An earlier request is replaced."""
    for earlier in jobs_of(study.folder, _TASK):
        earlier.remove()
    return runner.submit(study.folder, _TASK, {"name": name, "per_class": per_class}, lane="long")


def pending(study: Study) -> Job | None:
    """The job that is to fill `study`, also if it has failed."""
    jobs = [] if study.sets else jobs_of(study.folder, _TASK)
    return next((job for job in jobs if job.status.state != "done"), None)


def run(job: Job) -> None:
    job.progress("Connecting", 0, 0)
    sources = catalogue.fetch(job.params["name"], job.params["per_class"], job.progress)
    with edit(job.study_id) as study:
        if not any(str(sources["novel"]) in spec.sources for spec in study.sets):
            for role, source in sources.items():
                study.add_source(role, str(source))
