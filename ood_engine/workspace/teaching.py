"""The task that trains Overlap on an analysis, from the features that it has stored."""

import numpy as np

from ood_engine.fewlabels.overlap_training import teach
from ood_engine.models.extract import encode
from ood_engine.models.heads import Outputs
from ood_engine.storage import bundle
from ood_engine.storage.files import save_arrays, write_json
from ood_engine.workspace.analysis import JUDGED_ROLES, Analysis, describe_method
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import SetSpec

_ROWS_AT_ONCE = 8192


def run(job: Job) -> None:
    job.progress("Gathering the marks", 0, 0)
    analysis = Analysis.open(job.params["analysis"])
    model, auto, rows = analysis.model, analysis.methods["auto"], analysis.rows
    judged = np.flatnonzero(analysis.in_role(*JUDGED_ROLES))
    marks = rows.digest.astype(object).map(job.params["marks"])
    # A mark on an image that calibrates the detector would bend the threshold.
    marked = marks.notna().to_numpy() & ~rows.seen.to_numpy()
    chosen = rows.digest[marked].drop_duplicates().index

    taught = teach(
        analysis.reference,
        analysis.scorer(auto),
        _calibration_set(analysis, job) or auto.scores[analysis.in_role("reference")],
        model.outputs(np.array(analysis.features[chosen])),
        (marks[chosen] == "novel").to_numpy(),
        progress=job.progress,
    )
    scores = np.full(len(rows), np.nan)
    scores[: len(taught.reference_scores)] = taught.reference_scores
    for start in range(0, len(judged), _ROWS_AT_ONCE):
        job.progress("Ranking anew", start, len(judged))
        part = judged[start : start + _ROWS_AT_ONCE]
        scores[part] = taught.scorer(model.outputs(analysis.features[part])).cpu().numpy()

    folder = job.folder
    bundle.write(folder / "overlap.scorer", "scorer", {}, taught.scorer.state)
    write_json(folder / "method.json", describe_method(taught.scorer, taught.calibration))
    write_json(folder / "epochs.json", taught.frames)
    held_out = taught.calibration.scores
    save_arrays(folder / "scores.npz", scores=scores, held_out=held_out, marked=marked)


def _calibration_set(analysis: Analysis, job: Job) -> Outputs | None:
    """Read again through the feature cache, since an analysis keeps only its scores."""
    specs = [SetSpec(**spec) for spec in Job.by_id(analysis.id).params["sets"]]
    spec = {spec.role: spec for spec in specs}.get("calibration")
    if spec is None:
        return None
    model = analysis.model
    images = encode(model.encoder, spec.open().items, job.progress, f"Reading {spec.name}")
    seen = {*analysis.rows.digest[analysis.in_role("reference")], *(model.trained_on or ())}
    return model.outputs(images.distinct(without=seen).features)
