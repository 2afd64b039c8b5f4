"""The DOE lab's jobs and their results, as the page reads them. The tasks are in `perturb`."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ood_engine.calibration.p_values import Calibration
from ood_engine.stats import metrics
from ood_engine.storage.files import read_json
from ood_engine.workspace import runner
from ood_engine.workspace.fingerprint import fingerprint
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study

STRENGTHS = [0, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 2e-2, 5e-2, 1e-1, 3e-1]
PICTURED_STRENGTHS = [1e-3, 3e-3, 1e-2, 2e-2, 5e-2]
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


def side_by_side(study: Study, notes: dict[str, dict[str, Any]]) -> list[str]:
    """The chosen model or its base, with the latest OE and DOE models made from that."""
    base = notes.get(study.model, {}).get("base")
    base = base if base in study.models else study.model
    made = {n["recipe"]: name for name, n in notes.items() if n.get("base") == base}
    if study.model != base:
        made[notes[study.model]["recipe"]] = study.model
    return list(dict.fromkeys([base, made.get("oe", base), made.get("doe", base), study.model]))


def request(
    study: Study,
    task: str,
    models: list[str],
    source: str | None,
    since: float,
    lane: runner.Lane = "main",
    **params: Any,
) -> Job:
    """`source` names the set of outliers; None generates them."""
    specs = [s for s in study.sets if s.role in ("reference", "calibration", "known")]
    specs += [dataclasses.replace(s, role="outliers") for s in study.sets if s.name == source]
    paths = [path for spec in specs for path in spec.sources]
    paths += [study.models[name]["source"] for name in models]
    params |= {
        "sets": [dataclasses.asdict(spec) for spec in specs],
        "models": [study.models[name] for name in models],
        "files": [fingerprint(path, since) for path in paths],
    }
    return runner.submit(study.folder, f"workspace.perturb:{task}", params, lane=lane, keep=12)


def responses(job: Job) -> list[Response]:
    """Of a `sweep`, for each of its models."""
    with np.load(job.folder / "responses.npz") as saved:
        numbers = range(len(job.params["models"]))
        return [Response(*(saved[f"{field}{n}"] for field in Response._fields)) for n in numbers]


def facts(job: Job) -> dict[str, Any]:
    """Of a `sweep`: the `layers` that moved, the outliers' `names`, which of them is `boldest`
    in contrast, and whether they have `pictures`."""
    return read_json(job.folder / "facts.json")


def equivalents(job: Job) -> dict[str, np.ndarray]:
    """Of a `transform`: `images` (the outlier first), their `guesses`, and the share `achieved`."""
    with np.load(job.folder / "equivalents.npz") as saved:
        return dict(saved)
