"""Writing a detector as an ONNX file, but only once the file is seen to judge as it does."""

import copy
import dataclasses
import json
from pathlib import Path

import numpy as np
import onnx
import torch

from ood_engine import __version__
from ood_engine.common.progress import Progress, silent
from ood_engine.data import content
from ood_engine.data.items import Item
from ood_engine.data.sampling import steady_sample
from ood_engine.data.sources import Source, require_images
from ood_engine.detector import Detector
from ood_engine.errors import UserError, one_line
from ood_engine.export.graph import graph_of
from ood_engine.models.architectures import copy_module
from ood_engine.models.dead_leaves import dead_leaves
from ood_engine.models.encoded import Encoded
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.graphs.session import Session
from ood_engine.models.heat import over_image
from ood_engine.models.runtime import FP32
from ood_engine.scorers import Scorer
from ood_engine.storage.files import atomic

MOST_P_VALUE_GAP = 0.02  # on average over real images
_REAL_IMAGES = 100
_SIZES = [(640, 480), (301, 517), (224, 224), (45, 31), (1600, 150)]  # widths and heights
_PIXEL_GAP = 1.0  # grey levels, on average
_SCORE_GAP = 0.01  # of the known scores' spread, plus the score's distance from their middle
_CPU = torch.device("cpu")


def export(
    detector: Detector, path: Path, check: Source | None = None, progress: Progress = silent
) -> float | None:
    """Do the work of `Detector.export`."""
    detector.model.encoder.for_images("Export")
    real = [] if check is None else require_images(check, "the images to check with").items
    progress("Converting the detector", 0, 0)
    portable = _on_the_cpu(detector)
    try:
        with torch.no_grad():
            model = graph_of(portable)
        session = Session(model.SerializeToString(), "The exported file")
    except (UserError, MemoryError):
        raise
    except Exception as error:  # a user's module or scorer can defeat the tools in any way
        cause = one_line(error.__cause__ or error)[:300]
        raise UserError(f"This detector cannot be converted to ONNX: {cause}") from error
    progress("Checking the file against the detector", 0, 0)
    for width, height in _SIZES:
        _check_stages(portable, session, dead_leaves(1, width, height, seed=width)[0])
    gap = _p_value_gap(detector, session, real, progress) if real else None

    del model.graph.output[-1]  # the pixels, which only the check reads
    onnx.helper.set_model_props(model, _metadata(detector))
    with atomic(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return gap


def _on_the_cpu(detector: Detector) -> Detector:
    """Return a copy that computes as the file will: on the CPU, in int8 or else in fp32."""
    given, scorer = detector.model.encoder.for_images(), detector.scorer
    precision = given.precision if given.precision.on(_CPU) == "int8" else FP32
    network = copy_module(given.network)
    encoder = ImageEncoder(given.architecture, network, given.preprocessing, _CPU, precision)
    assert detector.model.head is not None
    head = copy.deepcopy(detector.model.head).cpu().requires_grad_(False)
    state = {name: tensor.cpu() for name, tensor in scorer.state.items()}
    return dataclasses.replace(
        detector,
        model=dataclasses.replace(detector.model, encoder=encoder, head=head),
        scorer=Scorer.restore(scorer.describe(), state),
    )


def _check_stages(detector: Detector, session: Session, picture: np.ndarray) -> None:
    """Check the resizing, and then all the rest on the very pixels that the file has made.

    A generated picture is far from any reference, so its p-value would agree however wrong the
    score. Taken apart like this, the scores themselves must agree.
    """
    found = dict(zip(session.outputs, session.run(picture), strict=True))
    encoder, scorer = detector.encoder.for_images(), detector.scorer
    expected_pixels = encoder.preprocessing.pixels(picture).transpose(2, 0, 1)
    _require(np.abs(found["pixels"] - expected_pixels).mean() <= _PIXEL_GAP, "resizing")

    features, distances = encoder.split(encoder(torch.tensor(found["pixels"])[None]).numpy())
    judged = detector.judge(Encoded([Item("")], [""], [""], features, distances)).iloc[0]
    known, score = detector.calibration.scores, float(found["score"])
    allowed = _SCORE_GAP * (known.std() + abs(judged.score - np.median(known))) + 1e-6
    _require(abs(score - judged.score) <= allowed, "score")
    _require(found["p_value"] == detector.calibration.p_values(score), "p-value")
    _require(found["flagged"] == (score > detector.threshold), "verdict")
    logits = detector.model.outputs(features).logits[0]
    _require(bool(logits[int(found["prediction"])] >= logits.max() - 1e-2), "prediction")
    if scorer.uses_patches and distances is not None:
        size = picture.shape[1], picture.shape[0]
        heat = over_image(distances[0] / scorer.outline_level, encoder.preprocessing, size)
        _require(np.abs(found["heat_map"] - heat).mean() <= 0.01 * (1 + heat.mean()), "heat map")


def _p_value_gap(
    detector: Detector, session: Session, items: list[Item], progress: Progress
) -> float:
    """Return the mean gap on a sample of real images, read as the manual tells users to."""
    side = detector.model.encoder.for_images().preprocessing.shorter_side
    sample = [items[row] for row in steady_sample(items, _REAL_IMAGES)]
    expected = detector.score(sample).p_value.dropna()
    if expected.empty:
        raise UserError("None of the images to check with could be read.")
    found = []
    for done, row in enumerate(expected.index):
        progress("Checking the file against the detector", done, len(expected))
        picture = content.picture(sample[row], side, detector.model.white)
        found += session.run(np.asarray(picture), ["p_value"])
    gaps = np.abs(np.array(found) - expected.to_numpy())
    chance = 2 * gaps.std() / np.sqrt(len(gaps))  # a few images may well lie above the mean
    advice = "A detector that is fitted with OOD_LENS_PRECISION=fp32 is exported unchanged"
    _require(gaps.mean() - chance <= MOST_P_VALUE_GAP, f"p-values, by {gaps.mean():.3f}. {advice}")
    return float(gaps.mean())


def _require(agrees: bool | np.bool_, what: str) -> None:
    if not agrees:
        raise UserError(
            f"Nothing was written: the file would differ from the detector in its {what}."
        )


def _metadata(detector: Detector) -> dict[str, str]:
    model = detector.model
    return {
        "classes": json.dumps(model.classes, ensure_ascii=False),
        "false_alarm": repr(float(detector.false_alarm)),
        "threshold": repr(detector.threshold),
        "model": model.name,
        "method": detector.scorer.name,
        "preprocessing": json.dumps(model.encoder.describe()["preprocessing"]),
        "draft_size": str(model.encoder.for_images().preprocessing.shorter_side),
        "written_by": f"OOD Lens {__version__}",
    }
