"""A finished analysis as pages read it: a row for each image, and scores by method."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ood_engine.calibration.baseline import Baseline
from ood_engine.data.image_table import ImageTable, JudgedImages, NamedSet
from ood_engine.data.roles import Role
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.tasks.analysis.request import Analyse, MethodInfo

if TYPE_CHECKING:
    from ood_engine.detector import Detector
    from ood_engine.models.model import Model
    from ood_engine.scorers import Reference, Scorer


class MethodId(NamedTuple):
    """Names one method's scores, for the tasks that build on them."""

    analysis: str
    name: str
    trained_by: str = ""  # for Overlap, the id of the job that trained it on the marks


@dataclass(frozen=True, eq=False)
class Method(MethodInfo):
    id: MethodId
    scorers_file: Path
    scores: np.ndarray  # for each row; NaN for reference images that were not held out
    baseline: Baseline
    marked: np.ndarray | None = None  # the rows whose marks it has learnt from


class Analysis(ImageTable):
    """The reference, and then the judged sets, under one model."""

    def __init__(self, job_id: str, names: Mapping[str, str], overlap_job: str) -> None:
        job = Job.by_id(job_id)
        task = job.task
        assert isinstance(task, Analyse)
        self.id, self.study_id, self.fit = job.id, job.study_id, job.part(task.fit).result()
        self.model_source = task.slot

        def named(set_id: str, role: Role) -> NamedSet:
            return NamedSet(set_id, names.get(set_id, set_id), role)

        parts = {named(task.reference_id, Role.REFERENCE): self.fit.reference}
        if task.calibration_id:
            skipped = JudgedImages.empty(self.fit.calibration_skipped)
            parts[named(task.calibration_id, Role.CALIBRATION)] = skipped
        self.problems: dict[str, str] = {}  # by name: the sets that could not be opened
        for set_id, judge in task.judging.items():
            key, result = named(set_id, judge.role), job.part(judge).result()
            parts[key] = result.images
            if result.problem:
                self.problems[key.name] = result.problem
        super().__init__(parts, self.fit.classes)

        self.methods = {
            info.name: Method(
                **vars(info),
                id=MethodId(self.id, info.name),
                scorers_file=self.fit.scorers_file,
                scores=self.scores[column],
                baseline=self.fit.baseline.of_method(column),
            )
            for column, info in enumerate(self.fit.methods)
        }
        if overlap_job:
            trained = Job.by_id(overlap_job).result()
            self.methods[trained.info.name] = Method(
                **vars(trained.info),
                id=MethodId(self.id, trained.info.name, overlap_job),
                scorers_file=trained.scorers_file,
                scores=trained.scores,
                baseline=trained.baseline,
                marked=trained.marked,
            )

    @staticmethod
    def open(job_id: str, names: Mapping[str, str] | None = None, overlap: str = "") -> "Analysis":
        """Return the analysis of a finished job, which callers share.

        `names` are those of the sets, by id. `overlap` is the id of a finished `TrainOverlap` job.
        """
        return _opened(job_id, tuple((names or {}).items()), overlap)

    @property
    def unsuited(self) -> dict[str, str]:
        """Why each method that is not offered does not suit, by its title."""
        return dict(why for name, why in self.fit.unsuited.items() if name not in self.methods)

    @cached_property
    def reference_labels(self) -> list[str]:
        return self.rows.label[self.in_role(Role.REFERENCE)].tolist()

    @property
    def joinable_classes(self) -> list[str] | None:
        """The classes that images can join, or None if the classifier sorts the reference."""
        if self.fit.has_own_head and self.fit.check.accuracy is None:
            return None
        return sorted({*self.classes, *self.reference_labels})

    @cached_property
    def class_of_rows(self) -> np.ndarray:
        """Each row's own class if that is a known one, and otherwise the predicted class."""
        labels, guesses = self.rows.label.astype(object), self.rows.prediction.astype(object)
        known = self.in_role(Role.REFERENCE, Role.KNOWN) & labels.isin(self.reference_labels)
        return labels.where(known, guesses).fillna(self.classes[0]).to_numpy(object)

    @property
    def model(self) -> "Model":
        from ood_engine.workspace.tasks.analysis.run import load_model

        return load_model(self.fit.model_file)

    @cached_property
    def reference(self) -> "Reference":
        """The reference as scorers take it. Its rows are the first rows of the analysis."""
        from ood_engine.calibration.fitting import reference_of

        features = np.array(self.fit.reference.features)
        return reference_of(self.model, features, self.reference_labels)

    def scorer(self, method: Method) -> "Scorer":
        from ood_engine.workspace.tasks.analysis.run import load_scorers

        return load_scorers(method.scorers_file, self.model)[method.name]

    def detector(self, method: Method, false_alarm: float) -> "Detector":
        from ood_engine.detector import Detector

        fitted_on = frozenset(self.fit.fitted_on.astype(str).tolist())
        if method.marked is not None:
            fitted_on |= set(self.rows.digest[method.marked])
        fitted = (self.model, self.scorer(method), method.calibration)
        return Detector(*fitted, false_alarm, fitted_on, baseline=method.baseline)


@functools.lru_cache(maxsize=12)
def _opened(job_id: str, names: tuple[tuple[str, str], ...], overlap: str) -> Analysis:
    return Analysis(job_id, dict(names), overlap)


def forget_analyses() -> None:
    _opened.cache_clear()
