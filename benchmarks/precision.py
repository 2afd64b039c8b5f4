"""What each quick precision changes over the survey, beside fp32.

    python -m benchmarks.precision --data PATH [--models dinov2-small ...] [--sets waste ...]

Each detector has the defaults. It is used once in the precision that it was fitted in, and once
in fp32, as on a device that lacks that precision.
"""

import argparse
import dataclasses
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.measuring import header, row
from benchmarks.survey.sets import KEPT_CLASSES, open_part
from ood_engine import Detector
from ood_engine.data.items import ImageSet
from ood_engine.data.sampling import steady_sample
from ood_engine.models import precision
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.model import Model
from ood_engine.models.runtime import FP32
from ood_engine.models.spec import load_model
from ood_engine.stats.metrics import auroc

# The rate at 5% alone moves in steps of 0.7 points on a set of 150 images.
RATES = np.linspace(0.03, 0.07, 9)


def fitted(model: Model, encoder: ImageEncoder, reference: ImageSet, aim: str) -> Detector:
    """Fit in the encoder's precision, whether or not that would pass its check."""
    with mock.patch("ood_engine.models.spec.choose_precision", return_value=encoder):
        return Detector.fit(reference, dataclasses.replace(model, encoder=encoder), looking_for=aim)


def figures(detector: Detector, known: ImageSet, novel: ImageSet) -> np.ndarray:
    """Return in points the AUROC, the false alarms at 5%, and their mean over `RATES`."""
    familiar, strange = detector.score(known), detector.score(novel)
    alarms = [(familiar.p_value <= rate).mean() for rate in RATES]
    found = auroc(familiar.score, strange.score), familiar.flagged.mean(), np.mean(alarms)
    return 100 * np.array(found)


def compare(model_name: str, name: str, sets: list[ImageSet], args: argparse.Namespace) -> None:
    reference, *judged = sets
    model = load_model(model_name, reference)
    chosen = model.encoder.for_images().precision.name
    exact = model.encoder.for_images().with_precision(FP32)
    full = fitted(model, exact, reference, args.looking_for)
    aim = {"patches": "flaws", "both": "both"}.get(full.scorer.name, "kinds")
    expected = figures(full, *judged)
    for candidate in precision.candidates(exact):
        if candidate.name not in (chosen, *args.also):
            continue
        quick = exact.with_precision(candidate)
        detector = fitted(model, quick, reference, aim)
        in_fp32 = dataclasses.replace(detector.model, encoder=exact)
        uses = detector, dataclasses.replace(detector, model=in_fp32)
        changes = np.transpose([figures(use, *judged) - expected for use in uses])
        error = precision.relative_error(exact, quick, reference.items)
        title = candidate.name + (", chosen" if candidate.name == chosen else "")
        cells = (" / ".join(f"{change:+.1f}" for change in pair) for pair in changes)
        row(model_name, f"{name}, {aim}", title, f"{error:.2f}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=["dinov2-small", "resnet18", "resnet50"])
    parser.add_argument("--sets", nargs="+", default=list(KEPT_CLASSES))
    parser.add_argument("--also", nargs="*", default=["int8"], help="precisions, even if refused")
    parser.add_argument("--looking-for", default="auto")
    parser.add_argument("--most", type=int, default=600, help="images of each part of a set")
    args = parser.parse_args()
    titles = "AUROC", "False alarms at 5%", "At 3 to 7%"
    header("Model", "Set", "Precision", "Error", *(f"{title}: same / fp32" for title in titles))
    for model in args.models:
        for name in args.sets:
            parts = ("reference", "known", "novel_fruit" if name == "grocery" else "novel")
            listed = (open_part(args.data, name, part).items for part in parts)
            sets = [ImageSet([its[n] for n in steady_sample(its, args.most)]) for its in listed]
            compare(model, name, sets, args)


if __name__ == "__main__":
    main()
