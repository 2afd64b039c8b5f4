"""The look-alike groups within the evaluation sets, which intervals must resample whole."""

from dataclasses import dataclass

import numpy as np

from ood_engine.data.roles import Role
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Task
from ood_engine.workspace.results.analysis import Analysis


@dataclass(frozen=True, eq=False)
class Groups:
    numbers: np.ndarray  # for each row of the analysis; they recur from one set to the next


@dataclass(frozen=True)
class FindGroups(Task[Groups]):
    analysis: str

    def run(self, job: Job[Groups]) -> Groups:
        import torch

        from ood_engine.calibration.lookalikes import look_alike_groups

        analysis = Analysis.open(self.analysis)
        groups = np.zeros(len(analysis.rows), int)
        evaluated = [key for key in analysis.judged_sets if key.role != Role.INCOMING]
        for done, key in enumerate(evaluated):
            job.progress("Finding look-alike images", done, len(evaluated))
            rows = analysis.in_set(key.name)
            labels = torch.tensor(analysis.rows.label.cat.codes.to_numpy(int)[rows])
            groups[rows] = look_alike_groups(torch.tensor(analysis.features[rows]), labels)
        return Groups(groups)
