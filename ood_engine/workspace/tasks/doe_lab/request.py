"""The DOE lab's tasks and their results."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ood_engine.calibration.p_values import Calibration
from ood_engine.data.roles import Role
from ood_engine.stats import metrics
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.jobs.task import Lane, Task
from ood_engine.workspace.study.sets import Files
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.analysis.request import ModelFiles

STRENGTHS = [0, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 2e-2, 5e-2, 1e-1, 3e-1]
DIRECTIONS = ("worst", "random")
LAYERS = {
    "auto": "Automatic",
    "all": "All layers",
    "early": "Early half of the network",
    "late": "Late half of the network",
    "head": "The head",
}
# The perturbation raises confidence, so it says little about scores that read the features.
LOGIT_METHODS = ("maxlogit", "msp", "energy", "entropy", "gen", "dirichlet")


class Response(NamedTuple):
    """How one model's outliers respond. Known images keep the unperturbed model."""

    known: np.ndarray
    outliers: np.ndarray  # directions x strengths x images
    regrets: np.ndarray  # directions x strengths

    def threshold(self, false_alarm: float) -> float:
        calibration = Calibration.of(self.known)
        return calibration.threshold(calibration.nearest_rate(false_alarm))

    def fpr95(self) -> np.ndarray:
        return np.apply_along_axis(lambda s: metrics.fpr95(self.known, s), 2, self.outliers)


@dataclass(frozen=True, eq=False)
class Responses:
    by_model: list[Response]
    layers: str  # those that moved
    names: list[str]  # of the outliers
    boldest: int  # the outlier with the most contrast
    has_pictures: bool


@dataclass(frozen=True)
class Perturb(Task[Responses]):
    sets: dict[Role, list[Files]]
    models: list[ModelFiles]
    layers: str
    method: str
    keep = 12

    @property
    def lane(self) -> Lane:
        return "main" if self.layers in ("auto", "head") else "long"

    def run(self, job: Job[Responses]) -> Responses:
        from ood_engine.workspace.tasks.doe_lab import run

        return run.perturb(self, job.progress)


@dataclass(frozen=True, eq=False)
class Equivalents:
    """Each array starts with directions x strengths. At strength 0 the image is the outlier."""

    images: np.ndarray  # ... x height x width x channels, as floats in 0..255
    achieved: np.ndarray  # the share of the perturbation's effect that the image has
    guesses: np.ndarray  # class names
    confidences: np.ndarray


@dataclass(frozen=True)
class FindEquivalents(Task[Equivalents]):
    sets: dict[Role, list[Files]]
    model: ModelFiles
    layers: str
    outlier: int
    is_quick: bool
    keep = 12

    @property
    def lane(self) -> Lane:
        return "main" if self.is_quick else "long"

    def run(self, job: Job[Equivalents]) -> Equivalents:
        from ood_engine.workspace.tasks.doe_lab import run

        return run.find_equivalents(self, job.progress)


def lab_sets(study: Study, outliers_id: str | None, since: float) -> dict[Role, list[Files]]:
    """Return the lab's images. Without the id of a set of outliers, they are generated."""
    sets = study.files_by_role([Role.REFERENCE, Role.CALIBRATION, Role.KNOWN], since)
    return sets | {Role.OUTLIERS: study.find_set(outliers_id).files(since) if outliers_id else []}


def side_by_side(study: Study, notes: dict[str, dict[str, Any]]) -> list[str]:
    """Return the ids of the chosen model and its base, and of the OE and DOE made from that."""
    chosen = study.model
    base = chosen.base if chosen.base in study.model_names else chosen.id
    variants = [model for model in [*study.models, chosen] if model.base == base]
    made = {notes[model.id]["recipe"]: model.id for model in variants if model.id in notes}
    return list(dict.fromkeys([base, made.get("oe", base), made.get("doe", base), chosen.id]))
