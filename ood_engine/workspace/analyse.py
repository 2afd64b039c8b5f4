"""The main task: one model and every method that suits it, on all of a study's images."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
import xxhash

from ood_engine.calibration.fitting import ReferenceCheck, fit
from ood_engine.common.device import default_device
from ood_engine.data.items import ImageSet, Skipped
from ood_engine.data.sources import require_images
from ood_engine.explain.audit import misfit
from ood_engine.models.encoded import Encoded
from ood_engine.models.extract import encode_stream, in_chunks
from ood_engine.models.model import Model
from ood_engine.models.spec import ModelSpec
from ood_engine.scorers import SCORERS, Reference, Scorer, make_scorer
from ood_engine.storage.files import atomic, save_arrays, write_json
from ood_engine.workspace.analysis import JUDGED_ROLES, Analysis, describe_method
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import SetSpec

_PARTIAL_ROWS = 5000


def run(job: Job) -> None:
    job.progress("Listing the images", 0, 0)
    specs = [SetSpec(**spec) for spec in job.params["sets"]]
    sets = {spec.name: require_images(spec.open(), spec.name) for spec in specs}
    by_role = {spec.role: spec for spec in specs}  # of several calibration sets, the latest
    reference = sets[by_role["reference"].name]

    unsuited: dict[str, str] = {}
    check: dict[str, object] = {}

    def suited(reference: Reference) -> list[Scorer]:
        unsuited.update({n: why for n, s in SCORERS.items() if (why := s.why_not(reference))})
        options = job.params["options"]
        return [make_scorer(n, **options.get(n, {})) for n in SCORERS if n not in unsuited]

    def write_check(found: ReferenceCheck) -> None:
        check.update(accuracy=found.accuracy, warnings=found.warnings)
        write_json(job.folder / "check.json", check)

    calibrated_on = by_role.get("calibration", by_role["reference"]).name
    separate = sets[calibrated_on] if "calibration" in by_role else None
    spec = ModelSpec(**job.params["model"])
    fitted = fit(spec, reference, suited, separate, progress=job.progress, on_check=write_check)
    scorers, calibrations, reference_scores = zip(*fitted.methods, strict=True)
    results = _Results(job, fitted.model, scorers)
    results.skipped |= {by_role[role].name: found for role, found in fitted.skipped.items()}
    results.add(by_role["reference"], fitted.images, np.stack(reference_scores, axis=1))
    results.tables[0]["label"] = fitted.labels
    for judged in specs:
        if judged.role in JUDGED_ROLES:
            results.judge(judged, sets[judged.name])

    job.progress("Saving", 0, 0)
    results.save(set(fitted.fitted_on), np.stack([each.scores for each in calibrations]))
    summary = check | {
        "classes": fitted.model.classes,
        "white": fitted.model.white,
        "own_head": not fitted.model.probed,
        "model_notes": fitted.model.notes,
        "held_out_accuracy": fitted.held_out_accuracy,
        "calibrated_on": calibrated_on,
        "methods": list(map(describe_method, scorers, calibrations)),
        "unsuited": {SCORERS[name].title: why for name, why in unsuited.items()},
        "skipped": results.skipped,
    }
    write_json(job.folder / "summary.json", summary)


def audit(job: Job) -> None:
    """How little each reference image of an analysis fits the others."""
    job.progress("Comparing the images", 0, 0)
    analysis = Analysis.open(job.params["analysis"])
    features = torch.tensor(analysis.features[analysis.in_role("reference")])
    save_arrays(job.folder / "misfit.npz", scores=misfit(features.to(default_device())))


class _Results:
    """Collects the rows of all sets, and shows the scores so far to the page that waits."""

    def __init__(self, job: Job, model: Model, scorers: Sequence[Scorer]) -> None:
        self.job, self.model, self.scorers = job, model, scorers
        self.tables: list[pd.DataFrame] = []
        self.features: list[np.ndarray] = []
        self.scores: list[np.ndarray] = []
        self.skipped: dict[str, list[Skipped]] = {}
        self._partial: dict[tuple[str, str], np.ndarray] = {}

    def judge(self, spec: SetSpec, images: ImageSet) -> None:
        self.skipped[spec.name] = list(images.skipped)
        stage = f"Scoring {spec.name}"
        batches = encode_stream(self.model.encoder, images.items, self.job.progress, stage)
        for chunk in in_chunks(batches):
            self.skipped[spec.name] += chunk.failures
            if chunk.ok.any():
                self.add(spec, chunk.readable())
                self._show_partial(spec)

    def add(self, spec: SetSpec, images: Encoded, scores: np.ndarray | None = None) -> None:
        outputs = self.model.outputs(images.features)
        if scores is None:
            scores = torch.stack([scorer(outputs) for scorer in self.scorers], dim=1).cpu().numpy()
        table = pd.DataFrame(images.items, dtype=object).drop(columns="data")
        self.tables.append(
            table.assign(
                set=spec.name,
                role=spec.role,
                digest=images.digests,
                prediction=self.model.predictions(outputs),
                confidence=outputs.confidence.cpu().numpy(),
            )
        )
        self.features.append(images.features)
        self.scores.append(scores)

    def _show_partial(self, spec: SetSpec) -> None:
        earlier = self._partial.get((spec.name, spec.role), self.scores[-1][:0])
        if len(earlier) < _PARTIAL_ROWS:
            self._partial[spec.name, spec.role] = np.concatenate([earlier, self.scores[-1]])
            save_arrays(
                self.job.folder / "partial.npz",
                methods=np.array([scorer.name for scorer in self.scorers]),
                sets=np.array(list(self._partial)),
                **{f"set{number}": rows for number, rows in enumerate(self._partial.values())},
            )

    def save(self, used: set[str], calibrations: np.ndarray) -> None:
        folder = self.job.folder
        rows = pd.concat(self.tables, ignore_index=True)
        rows["seen"] = rows.digest.isin(used | (self.model.trained_on or set()))
        places = zip(rows.set.tolist(), rows.path.tolist(), rows.member.tolist(), strict=True)
        rows["id"] = [xxhash.xxh3_64_hexdigest(repr(place).encode()) for place in places]
        # A path need not be valid Unicode.
        rows["path"] = [os.fsencode(path) for path in rows.path.tolist()]
        with atomic(folder / "rows.parquet") as scratch:
            rows.to_parquet(scratch)
        with atomic(folder / "features.npy") as scratch, scratch.open("wb") as file:
            np.save(file, np.concatenate(self.features))
        save_arrays(
            folder / "scores.npz",
            scores=np.concatenate(self.scores).T,
            calibrations=calibrations,
            fitted_on=np.array(sorted(used), dtype="S"),
        )
        self.model.save(folder / "fitted.model")
