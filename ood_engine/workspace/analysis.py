"""The results of `analyse.run` as pages read them: a row for each image, and scores by method."""

import dataclasses
import functools
import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ood_engine.calibration.p_values import Calibration
from ood_engine.data.items import Item
from ood_engine.storage.files import read_json
from ood_engine.workspace import lessons, runner
from ood_engine.workspace.fingerprint import fingerprint
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study

if TYPE_CHECKING:
    from ood_engine.detector import Detector
    from ood_engine.models.model import Model
    from ood_engine.scorers import Reference, Scorer

JUDGED_ROLES = ("known", "novel", "incoming")


def request(study: Study, model: str | None = None, *, since: float = 0) -> Job:
    """The job that analyses the study's files, as they were at some time after `since`."""
    model = model or study.model
    sets = [spec for spec in study.sets if spec.role != "outliers"]
    sources = [source for spec in sets for source in spec.sources]
    params = {
        "sets": [dataclasses.asdict(spec) for spec in sets],
        "model": study.models[model],
        "options": study.options,
        "files": [fingerprint(path, since) for path in [*sources, study.models[model]["source"]]],
    }
    task = "workspace.analyse:run"
    return runner.submit(study.folder, task, params, slot=model, keep=2, supersede=True)


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    title: str
    paper: str
    summary: str
    explanation: str  # of this fit, such as what `auto` chose
    settings: dict[str, Any]
    options: dict[str, dict[str, Any]]  # the fields of each `Option`
    calibration: Calibration
    scores: np.ndarray  # for each row; NaN for reference images that were not held out
    # Of a method that was trained on marks: the job that did so, and the rows that were marked.
    version: str = ""
    marked: np.ndarray | None = None


class Analysis:
    """`rows` has the fields of an item and: set, role, digest, id, prediction, confidence, and
    `seen`, which is true of images that the detector was made from. The reference comes first."""

    def __init__(self, job: Job) -> None:
        self.id, self.folder = job.id, job.folder
        self._summary: dict[str, Any] = read_json(self.folder / "summary.json")
        self.rows = pd.read_parquet(self.folder / "rows.parquet").astype(
            dict.fromkeys(("set", "role", "label", "prediction"), "category")
        )
        self.features: np.ndarray = np.load(self.folder / "features.npy", mmap_mode="r")
        self._masks: dict[tuple[str, tuple[str, ...]], np.ndarray] = {}
        self._methods: dict[str, Method] = {}
        with np.load(self.folder / "scores.npz") as saved:
            self._fitted_on = saved["fitted_on"]
            arrays = saved["scores"], saved["calibrations"]
        for described, scores, held_out in zip(self._summary["methods"], *arrays, strict=True):
            self._methods[described["name"]] = _method(described, scores, held_out)

    @staticmethod
    @functools.lru_cache(maxsize=16)
    def open(job_id: str) -> "Analysis":
        return Analysis(Job.by_id(job_id))

    @property
    def methods(self) -> dict[str, Method]:
        """By name. Overlap is among them once it has been trained."""
        job = lessons.finished(self.id)
        return self._methods | {"overlap": _trained(job.id)} if job else self._methods

    @property
    def summary(self) -> dict[str, Any]:
        offered = {method.title for method in self.methods.values()}
        unsuited = self._summary["unsuited"].items()
        return self._summary | {"unsuited": {t: why for t, why in unsuited if t not in offered}}

    @property
    def classes(self) -> list[str]:
        return self._summary["classes"]

    @property
    def white(self) -> float | None:
        """The white level with which the model reads deep images."""
        return self._summary["white"]

    @cached_property
    def sets(self) -> dict[str, str]:
        """The role of each judged set, by name, known images first."""
        listed = self.rows[["set", "role"]].drop_duplicates().itertuples(index=False)
        judged = [(name, role) for name, role in listed if role in JUDGED_ROLES]
        return dict(sorted(judged, key=lambda entry: JUDGED_ROLES.index(entry[1])))

    def in_role(self, *roles: str) -> np.ndarray:
        return self._among("role", roles)

    def in_set(self, name: str) -> np.ndarray:
        return self._among("set", (name,))

    def _among(self, column: str, values: tuple[str, ...]) -> np.ndarray:
        if (column, values) not in self._masks:
            self._masks[column, values] = self.rows[column].isin(values).to_numpy()
        return self._masks[column, values]

    @cached_property
    def reference_labels(self) -> list[str]:
        return self.rows.label[self.in_role("reference")].tolist()

    @cached_property
    def truths(self) -> pd.Categorical:
        """What each row is said to be: its label, or without one the name of its set."""
        return pd.Categorical(self.rows.label.astype(object).fillna(self.rows.set.astype(object)))

    @cached_property
    def class_of_rows(self) -> np.ndarray:
        """Each row's own class if that is a known one, and otherwise the predicted class."""
        labels, guesses = self.rows.label.astype(object), self.rows.prediction.astype(object)
        known = self.in_role("reference", "known") & labels.isin(self.reference_labels)
        return labels.where(known, guesses).fillna(self.classes[0]).to_numpy(object)

    def item(self, row: int) -> Item:
        name, label, kind, path, member = (self.rows[field].iat[row] for field in Item._fields[:-1])
        return Item(name, None if pd.isna(label) else label, kind, os.fsdecode(path), member)

    def row_of(self, image_id: str) -> int | None:
        found = np.flatnonzero(self.rows.id == image_id)
        return int(found[0]) if len(found) else None

    @cached_property
    def model(self) -> "Model":
        from ood_engine.models.model import Model

        return Model.load(self.folder / "fitted.model")

    @cached_property
    def reference(self) -> "Reference":
        """Its rows are the first rows of the analysis."""
        from ood_engine.calibration.fitting import reference_of

        features = np.array(self.features[self.in_role("reference")])
        return reference_of(self.model, features, self.reference_labels)

    def scorer(self, method: Method) -> "Scorer":
        from ood_engine.scorers import Scorer
        from ood_engine.storage import bundle

        description = {"name": method.name, "settings": method.settings}
        if method.version:
            _, state = bundle.read(Job.by_id(method.version).folder / "overlap.scorer", "scorer")
            device = self.model.encoder.device
            return Scorer.restore(description, {name: t.to(device) for name, t in state.items()})
        return Scorer.restore(description, {}).refit(self.reference)

    def detector(self, method: Method, false_alarm: float) -> "Detector":
        from ood_engine.detector import Detector

        fitted_on = frozenset(self._fitted_on.astype(str).tolist())
        if method.marked is not None:
            fitted_on |= set(self.rows.digest[method.marked])
        return Detector(self.model, self.scorer(method), method.calibration, false_alarm, fitted_on)


def describe_method(scorer: "Scorer", calibration: Calibration) -> dict[str, Any]:
    """What is stored of a `Method` as JSON."""
    return scorer.describe() | {
        "title": scorer.title,
        "paper": scorer.paper,
        "summary": scorer.summary,
        "explanation": scorer.explain(),
        "effective_count": calibration.effective_count,
        "options": {name: option._asdict() for name, option in scorer.options.items()},
    }


def _method(described: dict[str, Any], scores: np.ndarray, held_out: np.ndarray) -> Method:
    fields = dict(described)
    calibration = Calibration(held_out, fields.pop("effective_count"))
    return Method(**fields, calibration=calibration, scores=scores)


@functools.lru_cache(maxsize=16)
def _trained(job_id: str) -> Method:
    folder = Job.by_id(job_id).folder
    with np.load(folder / "scores.npz") as saved:
        more = {"version": job_id, "marked": saved["marked"]}
        return _method(read_json(folder / "method.json") | more, saved["scores"], saved["held_out"])


def partial_scores(job: Job, method: str) -> dict[tuple[str, str], np.ndarray]:
    """The first scores of a running analysis, by (set, role)."""
    if not (job.folder / "partial.npz").exists():
        return {}
    with np.load(job.folder / "partial.npz") as saved:
        column = int(np.argmax(saved["methods"] == method))
        sets = enumerate(saved["sets"].tolist())
        return {(name, role): saved[f"set{number}"][:, column] for number, (name, role) in sets}


def reference_check(job: Job) -> dict[str, Any]:
    """An own head's accuracy on the reference, and warnings; there before the analysis ends."""
    file = job.folder / "check.json"
    return read_json(file) if file.exists() else {"accuracy": None, "warnings": []}
