"""The tasks of an analysis. Fitting is one and judging a set another, so that new images to
judge refit nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.p_values import Calibration
from ood_engine.data.image_table import JudgedImages
from ood_engine.data.items import Skipped
from ood_engine.data.roles import JUDGED_ROLES, Role
from ood_engine.errors import UserError
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Task
from ood_engine.workspace.study.fingerprint import fingerprint
from ood_engine.workspace.study.sets import Files
from ood_engine.workspace.study.study import Spec, Study

if TYPE_CHECKING:
    from ood_engine.scorers import Scorer

NO_REFERENCE = "This study has no reference yet. Add the images that count as known."


@dataclass(frozen=True)
class ModelFiles:
    """A model as tasks take it."""

    spec: Spec
    fingerprint: str

    @classmethod
    def as_of(cls, spec: Spec, since: float) -> "ModelFiles":
        return cls(spec, fingerprint(spec["source"], since))


@dataclass(frozen=True, eq=False)
class MethodInfo:
    """A fitted scorer, described for pages, which do not import PyTorch."""

    name: str
    title: str
    explanation: str  # of this fit, such as what `auto` blends
    settings: dict[str, Any]
    options: dict[str, dict[str, Any]]  # the fields of each `Option`
    calibration: Calibration
    has_heat_maps: bool

    @staticmethod
    def of(scorer: "Scorer", calibration: Calibration) -> "MethodInfo":
        options = {name: option._asdict() for name, option in scorer.options.items()}
        about = (scorer.name, scorer.title, scorer.explain(), scorer.settings)
        return MethodInfo(*about, options, calibration, scorer.uses_patches)


@dataclass(frozen=True)
class Check:
    """What `Fit` publishes before it ends, and even if it then fails."""

    accuracy: float | None = None  # of the model's own classifier on the reference
    warnings: list[str] = field(default_factory=list)
    preprocessing: str = ""  # the values in use, in words
    assumed: list[str] = field(default_factory=list)  # of a checkpoint, for the user to check


@dataclass(frozen=True, eq=False)
class FitResult:
    model_file: Path
    scorers_file: Path
    classes: list[str]
    white: Any  # the levels with which the model reads deep images
    has_own_head: bool
    notes: dict[str, Any]  # on the model's training
    check: Check
    methods: list[MethodInfo]  # in the order of the columns of every `JudgedImages.scores`
    unsuited: dict[str, tuple[str, str]]  # by name: the method's title, and why it does not suit
    on_request: dict[str, str]  # by name: the titles of costly methods that nobody has asked for
    reference: JudgedImages  # a score is NaN unless the image was held out
    calibration_features: np.ndarray | None  # None if the reference was cross-fitted
    calibration_scores: np.ndarray | None  # those images x `methods`; NaN if not scored
    calibration_skipped: list[Skipped]
    baseline: Baseline  # with a column of scores for each of `methods`
    fitted_on: np.ndarray  # digests of the reference and calibration images
    strangers: np.ndarray  # the rows of `reference` that nothing was fitted on, the oddest first
    group_columns: list[str]  # those by which the reference could be held out
    aim: str  # a sentence on what is looked for, and why
    usual_method: str  # the one that suits that aim


@dataclass(frozen=True)
class Fit(Task[FitResult]):
    model: ModelFiles
    reference: list[Files]
    calibration: list[Files]
    options: dict[str, dict[str, float]]  # by method
    costly_methods: list[str]
    sample: Files | None = None
    groups: str = ""
    keeps_strangers: bool = False
    looking_for: str = "kinds"
    keep = 0

    def run(self, job: Job[FitResult]) -> FitResult:
        from ood_engine.workspace.tasks.analysis import run

        return run.fit(self, job)


@dataclass(frozen=True, eq=False)
class JudgeResult:
    images: JudgedImages
    problem: str = ""  # why the set could not be opened; the other sets are still judged


@dataclass(frozen=True, eq=False)
class FirstScores:
    """What `Judge` publishes while it runs."""

    scores: np.ndarray


@dataclass(frozen=True)
class Judge(Task[JudgeResult]):
    fit: Fit
    role: Role
    files: list[Files]
    keep = 0

    def run(self, job: Job[JudgeResult]) -> JudgeResult:
        from ood_engine.workspace.tasks.analysis import run

        return run.judge(self, job)


@dataclass(frozen=True)
class Finished:
    """The result of a task whose parts hold all that it has found."""


@dataclass(frozen=True)
class Analyse(Task[Finished]):
    """Pages read its result through `results.analysis.Analysis`."""

    fit: Fit
    sets: dict[str, tuple[Role, list[Files]]]  # those to be judged, by id
    reference_id: str
    calibration_id: str | None
    keep = 2
    supersedes = True

    @classmethod
    def of(cls, study: Study, model_id: str | None = None, *, since: float = 0) -> "Analyse":
        """Describe the analysis of a study's files, as they were at some time after `since`."""
        reference, calibration = study.reference, study.calibration
        if reference is None:
            raise UserError(NO_REFERENCE)
        fit = Fit(
            ModelFiles.as_of(study.find_model(model_id or study.model_id).spec, since),
            reference.files(since),
            calibration.files(since) if calibration else [],
            {name: options for name, options in study.options.items() if options},
            sorted(set(study.costly_methods)),
            sample=study.sample.files if study.sample and not calibration else None,
            groups="" if calibration else study.groups,
            keeps_strangers=study.keeps_strangers,
            looking_for=study.looking_for,
        )
        sets = {each.id: (each.role, each.files(since)) for each in study.with_role(*JUDGED_ROLES)}
        return cls(fit, sets, reference.id, calibration.id if calibration else None)

    @property
    def judging(self) -> dict[str, Judge]:
        return {set_id: Judge(self.fit, *described) for set_id, described in self.sets.items()}

    @property
    def parts(self) -> Sequence[Task[Any]]:
        return [self.fit, *self.judging.values()]

    @property
    def slot(self) -> str:
        return str(self.fit.model.spec["source"])

    def run(self, job: Job[Finished]) -> Finished:
        for part in self.parts:
            job.run_part(part)
        return Finished()


def check_so_far(job: Job[Finished]) -> Check:
    assert isinstance(job.task, Analyse)
    return job.part(job.task.fit).published(Check) or Check()


def scores_so_far(job: Job[Finished], method: str) -> dict[str, np.ndarray]:
    """Return the first scores of a running analysis, by set id."""
    assert isinstance(job.task, Analyse)
    if not (fit := job.part(job.task.fit)).done:
        return {}
    names = [each.name for each in fit.result().methods]
    column = names.index(method if method in names else fit.result().usual_method)
    found = {key: job.part(task).published(FirstScores) for key, task in job.task.judging.items()}
    return {key: first.scores[:, column] for key, first in found.items() if first}
