"""The audit of a study's reference, and its heat maps against the masks of its novel sets."""

from dataclasses import dataclass

import numpy as np

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.data.roles import Role
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Task
from ood_engine.workspace.results.analysis import Analysis, MethodId
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.sets import open_files
from ood_engine.workspace.tasks.analysis.request import Analyse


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


@dataclass(frozen=True)
class MaskFigures:
    by_set: dict[str, tuple[int, float, float]]  # by id: the fields of a `Localisation`


@dataclass(frozen=True)
class CompareWithMasks(Task[MaskFigures]):
    method: MethodId

    def run(self, job: Job[MaskFigures]) -> MaskFigures:
        from ood_engine.localisation import localise

        verdicts = StudyVerdicts.open(self.method, DEFAULT_FALSE_ALARM)
        analysing = Job.by_id(self.method.analysis).task
        assert isinstance(analysing, Analyse)
        by_set = {}
        for key, counted in verdicts.sets.items():
            if key.role == Role.NOVEL:
                images = open_files(analysing.sets[key.id][1], key.role)
                items = verdicts.images.items(np.flatnonzero(counted))
                if found := localise(verdicts.detector(), images, items, job.progress):
                    by_set[key.id] = (found.masks, found.peak_hit_rate, found.pixel_auroc)
        return MaskFigures(by_set)
