"""The tasks behind the Robustness page."""

import numpy as np

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.corruptions.catalogue import Condition
from ood_engine.models.encoded import Encoded
from ood_engine.robustness.features import seconds_each
from ood_engine.robustness.sweep import measure
from ood_engine.storage.files import write_json
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.jobs import Job


def run(job: Job) -> None:
    analysis = Analysis.open(job.params["analysis"])
    method = analysis.methods[job.params["method"]]
    # Scores are stored, not verdicts, so any rate that the calibration allows will do.
    detector = analysis.detector(method, method.calibration.nearest_rate(DEFAULT_FALSE_ALARM))
    rows = job.params["known"] + job.params["novel"]
    images = Encoded(
        [analysis.item(row) for row in rows],
        analysis.rows.digest.iloc[rows].tolist(),
        [""] * len(rows),
        np.array(analysis.features[rows]),
    )
    conditions = [Condition(*fields) for fields in job.params["conditions"]]
    found = measure(detector, images, len(job.params["known"]), conditions, progress=job.progress)
    found.save(job.folder / "sweep.npz")


def pace(job: Job) -> None:
    job.progress("Timing the model", 0, 0)
    encoder = Analysis.open(job.params["analysis"]).model.encoder.for_images("Corrupting")
    write_json(job.folder / "pace.json", seconds_each(encoder))
