"""A study's maps and clusters as pages ask for them and read them. `map_tasks` makes them."""

import functools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ood_engine.projection.layout import Layout
from ood_engine.workspace import runner
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study
from ood_engine.workspace.verdicts import Verdicts

_FEW_IMAGES = 3000
_UMAP_TASK = "workspace.map_tasks:umap"


def linear(study: Study, analysis: Analysis, focus: Collection[str] = ()) -> Job:
    params = {"analysis": analysis.id, "focus": sorted(focus)}
    return runner.submit(study.folder, "workspace.map_tasks:linear", params, keep=12)


class UmapSettings(NamedTuple):
    neighbours: int
    min_distance: float

    @classmethod
    def default(cls, analysis: Analysis) -> "UmapSettings":
        """umap-learn's own would shrink the classes of a small study to specks."""
        return cls(30, 0.8) if len(analysis.rows) < _FEW_IMAGES else cls(15, 0.1)


def umap(study: Study, analysis: Analysis, settings: UmapSettings | None = None) -> Job:
    """The layout is the same for every method and threshold."""
    params = _umap_params(analysis, settings)
    return runner.submit(study.folder, _UMAP_TASK, params, lane="map", keep=12)


def finished_umap(study: Study, analysis: Analysis) -> Job | None:
    """The default UMAP, if it is there already."""
    job = Job.of(study.folder, _UMAP_TASK, _umap_params(analysis, None))
    return job if job.status.state == "done" else None


def _umap_params(analysis: Analysis, settings: UmapSettings | None) -> dict[str, object]:
    return {"analysis": analysis.id, **(settings or UmapSettings.default(analysis))._asdict()}


def clusters(study: Study, verdicts: Verdicts) -> Job:
    params = {
        "analysis": verdicts.analysis.id,
        "method": verdicts.method.name,
        "version": verdicts.method.version,
        "false_alarm": verdicts.false_alarm,
    }
    return runner.submit(study.folder, "workspace.map_tasks:clusters", params, keep=12)


@functools.lru_cache(maxsize=8)
def read_layout(job_id: str) -> Layout:
    return Layout.load(Job.by_id(job_id).folder / "layout.npz")


def read_clusters(job: Job) -> list[tuple[np.ndarray, str]]:
    """For each cluster, largest first: its rows, the most typical first, and its nearest class."""
    with np.load(job.folder / "clusters.npz") as saved:
        rows = np.split(saved["rows"], np.cumsum(saved["sizes"]))[:-1]
        return list(zip(rows, saved["classes"].tolist(), strict=True))


def coverage(layout: Layout, verdicts: Verdicts, share: float) -> float | None:
    """The share of unseen known images that lie within their own class's ellipse."""
    rows = np.flatnonzero(verdicts.known)
    return layout.coverage(rows, verdicts.analysis.class_of_rows[rows], share)
