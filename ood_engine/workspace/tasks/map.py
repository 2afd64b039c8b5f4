"""A study's maps, and its flagged images in clusters."""

from dataclasses import dataclass

import numpy as np

from ood_engine.data.roles import JUDGED_ROLES, Role
from ood_engine.projection.layout import Layout
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Lane, Task
from ood_engine.workspace.results.analysis import Analysis, MethodId
from ood_engine.workspace.results.verdicts import StudyVerdicts

_FEW_IMAGES = 3000


@dataclass(frozen=True)
class LinearMap(Task[Layout]):
    analysis: str
    focus: tuple[str, ...] = ()  # the classes to tell apart; by default all
    keep = 12

    def run(self, job: Job[Layout]) -> Layout:
        from ood_engine.projection.linear import linear_layout

        job.progress("Projecting the images", 0, 0)
        analysis = Analysis.open(self.analysis)
        shrinkage = analysis.methods["mahalanobis++"].settings["shrinkage"]
        labels = analysis.reference_labels
        return linear_layout(analysis.model, analysis.features, labels, self.focus, shrinkage)


@dataclass(frozen=True)
class Umap(Task[Layout]):
    """The layout is the same for every method and threshold."""

    analysis: str
    neighbours: int
    min_distance: float
    keep = 12

    @classmethod
    def default(cls, analysis: Analysis) -> "Umap":
        """Return the default map. UMAP's usual settings would shrink a small study to specks."""
        is_small = len(analysis.rows) < _FEW_IMAGES
        return cls(analysis.id, 30, 0.8) if is_small else cls(analysis.id, 15, 0.1)

    @property
    def lane(self) -> Lane:
        return "map"

    def run(self, job: Job[Layout]) -> Layout:
        from ood_engine.projection.manifold import umap_layout

        analysis = Analysis.open(self.analysis)
        return umap_layout(
            analysis.model,
            analysis.features,
            analysis.reference_labels,
            np.where(analysis.in_role(*JUDGED_ROLES), analysis.methods["auto"].scores, np.nan),
            neighbours=self.neighbours,
            min_distance=self.min_distance,
            progress=job.progress,
        )


@dataclass(frozen=True, eq=False)
class Clusters:
    # Largest first: a cluster's rows, the most typical first, and its nearest known class.
    found: list[tuple[np.ndarray, str]]


@dataclass(frozen=True)
class FindClusters(Task[Clusters]):
    method: MethodId
    false_alarm: float
    keep = 12

    def run(self, job: Job[Clusters]) -> Clusters:
        from ood_engine.explain.clusters import find_clusters

        job.progress("Comparing the flagged images", 0, 0)
        verdicts = StudyVerdicts.open(self.method, self.false_alarm)
        analysis, flagged = verdicts.analysis, np.flatnonzero(verdicts.flagged & verdicts.counted)
        reference = analysis.features[analysis.in_role(Role.REFERENCE)]
        found = find_clusters(
            analysis.model, analysis.features[flagged], reference, analysis.reference_labels
        )
        return Clusters([(flagged[each.members], each.nearest_class) for each in found])
