"""The audit of a study's reference."""

from dataclasses import dataclass

import numpy as np

from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Task
from ood_engine.workspace.results.analysis import Analysis


@dataclass(frozen=True, eq=False)
class Misfits:
    scores: np.ndarray  # how little each reference image fits the others


@dataclass(frozen=True)
class Audit(Task[Misfits]):
    analysis: str

    def run(self, job: Job[Misfits]) -> Misfits:
        import torch

        from ood_engine.common.device import default_device
        from ood_engine.explain.audit import misfit

        job.progress("Comparing the images", 0, 0)
        features = Analysis.open(self.analysis).fit.reference.features
        return Misfits(misfit(torch.tensor(features, device=default_device())))
