"""The tasks behind the Map page."""

import functools

import numpy as np

from ood_engine.explain.clusters import find_clusters
from ood_engine.projection.linear import linear_layout
from ood_engine.projection.manifold import umap_layout
from ood_engine.storage.files import save_arrays
from ood_engine.workspace.analysis import JUDGED_ROLES, Analysis
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.verdicts import Verdicts


def linear(job: Job) -> None:
    job.progress("Projecting the images", 0, 0)
    analysis = _latest(job.params["analysis"])
    layout = linear_layout(
        analysis.model,
        np.array(analysis.features),
        analysis.reference_labels,
        job.params["focus"],
        analysis.methods["mahalanobis++"].settings["shrinkage"],
    )
    layout.save(job.folder / "layout.npz")


def umap(job: Job) -> None:
    analysis = _latest(job.params["analysis"])
    layout = umap_layout(
        analysis.model,
        np.array(analysis.features),
        analysis.reference_labels,
        np.where(analysis.in_role(*JUDGED_ROLES), analysis.methods["auto"].scores, np.nan),
        neighbours=job.params["neighbours"],
        min_distance=job.params["min_distance"],
        progress=job.progress,
    )
    layout.save(job.folder / "layout.npz")


def clusters(job: Job) -> None:
    job.progress("Comparing the flagged images", 0, 0)
    analysis = _latest(job.params["analysis"])
    verdicts = Verdicts(analysis, analysis.methods[job.params["method"]], job.params["false_alarm"])
    flagged = np.flatnonzero(verdicts.flagged)
    reference = analysis.features[analysis.in_role("reference")]
    found = find_clusters(
        analysis.model, analysis.features[flagged], reference, analysis.reference_labels
    )
    save_arrays(
        job.folder / "clusters.npz",
        rows=np.concatenate([flagged[:0], *(flagged[cluster.members] for cluster in found)]),
        sizes=np.array([len(cluster.members) for cluster in found], int),
        classes=np.array([cluster.nearest_class for cluster in found], str),
    )


@functools.lru_cache(maxsize=1)
def _latest(analysis_id: str) -> Analysis:
    """Not `Analysis.open`, which would keep a dozen models in this worker's memory."""
    return Analysis(Job.by_id(analysis_id))
