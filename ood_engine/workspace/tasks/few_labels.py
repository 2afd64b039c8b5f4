"""Training the Overlap scorer on a study's marks, from the features of an analysis."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood_engine.calibration.baseline import Baseline
from ood_engine.data.roles import JUDGED_ROLES, Role
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Task
from ood_engine.workspace.results.analysis import Analysis
from ood_engine.workspace.tasks.analysis.request import MethodInfo

if TYPE_CHECKING:
    from ood_engine.fewlabels.overlap_training import OverlapTraining

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class TrainedOverlap:
    info: MethodInfo
    scorers_file: Path
    scores: np.ndarray  # for each row of the analysis
    marked: np.ndarray  # the rows that it has learnt from, and other shots of their scenes
    frames: list[dict[str, Any]]  # the two score densities after each epoch
    baseline: Baseline


@dataclass(frozen=True)
class TrainOverlap(Task[TrainedOverlap]):
    analysis: str
    marks: dict[str, str]  # by image digest
    keep = 12

    def run(self, job: Job[TrainedOverlap]) -> TrainedOverlap:
        from ood_engine.fewlabels.overlap_training import train_overlap, with_look_alikes
        from ood_engine.workspace.tasks.analysis.run import save_scorers

        job.progress("Gathering the marks", 0, 0)
        analysis = Analysis.open(self.analysis)
        model, auto, rows = analysis.model, analysis.methods["auto"], analysis.rows
        marks = rows.digest.astype(object).map(self.marks)
        # A mark on an image that calibrates the detector would bend the threshold.
        marked = marks.notna().to_numpy() & ~rows.seen.to_numpy()
        chosen = rows.digest[marked].drop_duplicates().index
        separate = analysis.fit.calibration_features
        trained = train_overlap(
            analysis.reference,
            analysis.scorer(auto),
            auto.scores[analysis.in_role(Role.REFERENCE)]
            if separate is None
            else model.outputs(np.array(separate)),
            model.outputs(analysis.features[chosen]),
            (marks[chosen] == "novel").to_numpy(),
            progress=job.progress,
        )
        scores = np.full(len(rows), np.nan)
        scores[: len(trained.reference_scores)] = trained.reference_scores
        judged = np.flatnonzero(analysis.in_role(*JUDGED_ROLES))
        for start in range(0, len(judged), _ROWS_AT_ONCE):
            job.progress("Ranking anew", start, len(judged))
            part = judged[start : start + _ROWS_AT_ONCE]
            scores[part] = trained.scorer(model.outputs(analysis.features[part])).cpu().numpy()
        save_scorers(file := job.folder / "scorers", [trained.scorer])
        info = MethodInfo.of(trained.scorer, trained.calibration)
        # Other shots of a marked scene are easy to catch, and would flatter every figure.
        among = np.flatnonzero(marked | analysis.in_role(Role.KNOWN, Role.NOVEL))
        labels = rows.label.cat.codes.to_numpy(int)[among]
        marked[among] = with_look_alikes(analysis.features[among], labels, marked[among])
        baseline = _baseline(analysis, trained)
        return TrainedOverlap(info, file, scores, marked, trained.frames, baseline)


def _baseline(analysis: Analysis, trained: "OverlapTraining") -> Baseline:
    """Return the baseline of `auto`, with the scores that calibrated Overlap on the same images."""
    baseline, fit = analysis.methods["auto"].baseline, analysis.fit
    if fit.calibration_features is not None:
        outputs = analysis.model.outputs(np.array(baseline.features))
        return replace(baseline, scores=trained.scorer(outputs).cpu().numpy())
    held_out = np.flatnonzero(~np.isnan(trained.reference_scores))
    score_of = {fit.reference.features[r].tobytes(): trained.reference_scores[r] for r in held_out}
    return replace(baseline, scores=np.array([score_of[f.tobytes()] for f in baseline.features]))
