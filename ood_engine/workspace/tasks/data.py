"""Holding some of a download's known images out of the reference."""

from dataclasses import dataclass

from ood_engine.data.roles import Role
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Task
from ood_engine.workspace.study.sets import Files, open_files
from ood_engine.workspace.tasks.analysis.request import ModelFiles


@dataclass(frozen=True)
class HeldOutNames:
    names: list[str]


@dataclass(frozen=True)
class HoldOut(Task[HeldOutNames]):
    known: Files
    model: ModelFiles  # whose features tell which images look alike

    def run(self, job: Job[HeldOutNames]) -> HeldOutNames:
        from ood_engine.models.spec import ModelSpec
        from ood_engine.splitting import hold_out

        job.progress("Loading the model", 0, 0)
        images = open_files([self.known], Role.REFERENCE)
        held = hold_out(images, ModelSpec(**self.model.spec), job.progress)
        return HeldOutNames([item.name for item in held])
