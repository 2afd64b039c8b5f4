"""A detector as one file. docs/file-formats.md lists its fields and tensors."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from ood_engine import __version__
from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.p_values import Calibration
from ood_engine.models.model import Model
from ood_engine.scorers import Scorer
from ood_engine.storage import bundle

if TYPE_CHECKING:
    from ood_engine.detector import Detector


def write(detector: "Detector", path: Path) -> None:
    description: dict[str, Any] = {
        "written_by": __version__,
        "model": detector.model.describe(),
        "scorer": detector.scorer.describe(),
        "effective_count": detector.calibration.effective_count,
        "familiar_share": detector.calibration.familiar_share,
        "false_alarm": detector.false_alarm,
    }
    tensors = detector.model.tensors() | bundle.nest("scorer", detector.scorer.state)
    tensors["calibration"] = torch.tensor(detector.calibration.scores)
    tensors["fitted_on"] = bundle.pack_digests(detector.fitted_on)
    if detector.baseline:
        kept = {name: torch.tensor(value) for name, value in detector.baseline.arrays().items()}
        tensors |= bundle.nest("baseline", kept)
    bundle.write(path, "detector", description, tensors)


def read(path: Path, module: torch.nn.Module | None) -> dict[str, Any]:
    """Return the fields of the `Detector` in a file."""
    description, tensors = bundle.read(path, "detector")
    model = Model.restore(description["model"], tensors, module)
    state = {n: t.to(model.encoder.device) for n, t in bundle.unnest("scorer", tensors).items()}
    kept = {name: t.numpy() for name, t in bundle.unnest("baseline", tensors).items()}
    return {
        "model": model,
        "scorer": Scorer.restore(description["scorer"], state),
        "calibration": Calibration(
            tensors["calibration"].numpy(),
            description["effective_count"],
            description.get("familiar_share", 1.0),
        ),
        "false_alarm": description["false_alarm"],
        "fitted_on": bundle.unpack_digests(tensors["fitted_on"]),
        "baseline": Baseline.from_arrays(kept) if kept else None,
    }
