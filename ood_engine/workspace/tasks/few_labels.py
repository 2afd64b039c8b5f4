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
    from ood_engine.models.heads import Outputs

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
        model, fit, rows = analysis.model, analysis.fit, analysis.rows
        usual = analysis.methods[fit.usual_method]
        marks = rows.digest.astype(object).map(self.marks)
        # A mark on an image that calibrates the detector would bend the threshold.
        marked = marks.notna().to_numpy() & ~rows.seen.to_numpy()
        chosen = rows.digest[marked].drop_duplicates().index
        known: np.ndarray | Outputs = usual.scores[analysis.in_role(Role.REFERENCE)]
        known_scores = None
        if fit.calibration_features is not None and fit.calibration_scores is not None:
            column = fit.calibration_scores[:, list(analysis.methods).index(usual.name)]
            scored = ~np.isnan(column)
            known, known_scores = model.outputs(fit.calibration_features[scored]), column[scored]
        trained = train_overlap(
            analysis.reference,
            analysis.scorer(usual),
            known,
            model.outputs(analysis.features[chosen]),
            (marks[chosen] == "novel").to_numpy(),
            known_scores=known_scores,
            progress=job.progress,
        )
        scores = np.full(len(rows), np.nan)
        scores[: len(trained.reference_scores)] = trained.reference_scores
        judged = np.flatnonzero(analysis.in_role(*JUDGED_ROLES))
        for start in range(0, len(judged), _ROWS_AT_ONCE):
            job.progress("Ranking anew", start, len(judged))
            part = judged[start : start + _ROWS_AT_ONCE]
            scores[part] = _scores(analysis, trained, analysis.features[part], usual.scores[part])
        save_scorers(file := job.folder / "scorers", [trained.scorer])
        info = MethodInfo.of(trained.scorer, trained.calibration)
        # Other shots of a marked scene are easy to catch, and would flatter every figure.
        among = np.flatnonzero(marked | analysis.in_role(Role.KNOWN, Role.NOVEL))
        labels = rows.label.cat.codes.to_numpy(int)[among]
        marked[among] = with_look_alikes(analysis.features[among], labels, marked[among])
        baseline = _baseline(analysis, trained)
        return TrainedOverlap(info, file, scores, marked, trained.frames, baseline)


def _scores(
    analysis: Analysis, trained: "OverlapTraining", features: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """Return Overlap's scores of images whose scores by the usual method are known."""
    return trained.scorer.beside(usual, analysis.model.outputs(np.array(features))).cpu().numpy()


def _baseline(analysis: Analysis, trained: "OverlapTraining") -> Baseline:
    """Return the usual method's baseline, with the scores that calibrated Overlap on its images."""
    fit = analysis.fit
    baseline = analysis.methods[fit.usual_method].baseline
    if fit.calibration_features is not None:
        scores = _scores(analysis, trained, baseline.features, baseline.scores)
        return replace(baseline, scores=scores)
    held_out = np.flatnonzero(~np.isnan(trained.reference_scores))
    score_of = {fit.reference.features[r].tobytes(): trained.reference_scores[r] for r in held_out}
    return replace(baseline, scores=np.array([score_of[f.tobytes()] for f in baseline.features]))
