"""A study's timeline, put together from its two jobs."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ood_engine.data.roles import Role
from ood_engine.monitoring.batches import AUTO, ways_to_batch
from ood_engine.monitoring.timeline import History, Timeline
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.timeline import ClusterIncoming, FollowBatches, LookAlikes

_shared = functools.lru_cache(maxsize=2)(
    lambda verdicts, history, found: Timeline(verdicts, history, found.clusters if found else ())
)


@dataclass(frozen=True)
class StudyTimeline:
    """Making one starts no work."""

    study: Study
    verdicts: StudyVerdicts

    @property
    def batch_by(self) -> str:
        """The study's choice, unless that was a column of a set that has since been removed."""
        chosen = self.study.batch_by
        return chosen if chosen in ways_to_batch(self.verdicts.images) else AUTO

    @functools.cached_property
    def following(self) -> Job[History]:
        names = self.verdicts.analysis.set_names
        return Job(self.study.id, FollowBatches(self.verdicts.method.id, self.batch_by, names))

    @functools.cached_property
    def clustering(self) -> Job[LookAlikes]:
        verdicts = self.verdicts
        return Job(self.study.id, ClusterIncoming(verdicts.method.id, verdicts.false_alarm))

    def result(self) -> Timeline:
        """Return it once `following` is done. It has look-alikes if `clustering` is done too."""
        found = self.clustering.result() if self.clustering.done else None
        return _shared(self.verdicts, self.following.result(), found)

    def full_table(self, rows: np.ndarray) -> pd.DataFrame:
        """Return the table of `rows` with every column, computing here what no job has yet."""
        from ood_engine.monitoring import follow, full_table

        verdicts, analysis = self.verdicts, self.verdicts.analysis
        timeline = None
        if self.following.done and self.clustering.done:
            timeline = self.result()
        elif verdicts.incoming[rows].any():
            timeline = follow.timeline(verdicts.detector(), verdicts, self.batch_by)
        reference = analysis.features[analysis.in_role(Role.REFERENCE)], analysis.reference_labels
        further = full_table.further_columns(analysis.model, verdicts, timeline, rows, reference)
        return verdicts.table(rows, self.study.marks).join(further)
