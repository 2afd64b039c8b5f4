"""Does the false-alarm rate hold, and is `auto` near the best method?

python -m benchmarks.verdicts --data PATH [--models dinov2-small resnet18]

On a CPU, DINOv2-S takes about ten minutes the first time.
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np

from benchmarks.measuring import header, row
from benchmarks.sheets import read_sheets
from ood_engine import Detector
from ood_engine.calibration.fitting import Fitting
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_images
from ood_engine.evaluation import evaluate
from ood_engine.models.encoded import Encoded
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.spec import load_model
from ood_engine.scorers import SCORERS
from ood_engine.stats.metrics import auroc

SPLITS = 5
Sets = tuple[ImageSet, ImageSet, ImageSet]  # reference, known, novel


def cifar(folder: Path, name: str, count: int) -> ImageSet:
    images, labels = read_sheets(folder, name, count)
    items = zip(open_images(images).items, labels, strict=True)
    return ImageSet([item._replace(label=str(label)) for item, label in items])


def aurocs(
    model: Model, reference: Encoded, known: np.ndarray, novel: np.ndarray
) -> dict[str, float]:
    fitted = Fitting(model, reference).reference
    outputs = [dataclasses.replace(model, head=fitted.head).outputs(x) for x in (known, novel)]
    scorers = [scorer().refit(fitted) for scorer in SCORERS.values() if not scorer.why_not(fitted)]
    return {s.name: 100 * auroc(*(s(o).cpu().numpy() for o in outputs)) for s in scorers}


def over_class_splits(model: Model, sets: Sets, kept: int, with_novel: bool) -> dict[str, float]:
    """Mean AUROCs with `kept` classes known. The others are novel, as may be the novel set."""
    reference, known, novel = (encode(model.encoder, images.items) for images in sets)
    found = []
    for seed in range(SPLITS):
        classes = np.random.default_rng(seed).permutation(list(sets[0].class_counts))[:kept]
        fitted, familiar = (np.isin([i.label for i in s.items], classes) for s in sets[:2])
        unfamiliar = np.concatenate([known.features[~familiar], *[novel.features] * with_novel])
        part = reference.take(np.flatnonzero(fitted))
        found.append(aurocs(model, part, known.features[familiar], unfamiliar))
    return {name: float(np.mean([split[name] for split in found])) for name in found[0]}


def report_auto(title: str, found: dict[str, float]) -> None:
    best = max((name for name in found if name != "auto"), key=found.__getitem__)
    gap = found["auto"] - found[best]
    row(title, f"{found['auto']:.1f}", f"{found[best]:.1f} ({best})", f"{gap:+.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=["dinov2-small", "resnet18"])
    args = parser.parse_args()
    grocery, sheets = args.data / "grocery", args.data / "cifar"
    groceries = tuple(open_images(grocery / name) for name in ("reference", "known", "novel_fruit"))
    tiles = tuple(cifar(sheets, *part) for part in (("train", 2000), ("test", 2000), ("c100", 300)))
    demo = tuple(
        open_images(f"demo:{name}.npz") for name in ("reference", "known", "shoes-and-bags")
    )
    models = {Path(name).stem: load_model(name, groceries[0]) for name in args.models}
    plain = Model.load("demo:plain.model")

    cases = {f"Groceries, {name}": (model, groceries) for name, model in models.items()}
    cases |= {f"CIFAR-10, {name}": (model, tiles) for name, model in models.items()}
    cases["Demo"] = (plain, demo)
    header("Asked for 5%", "Method", "False alarms", "Caught", "AUROC", "Accuracy")
    for title, (model, (reference, known, novel)) in cases.items():
        calibration = "demo:calibration.npz" if model is plain else None
        for method in ("knn", "auto"):
            detector = Detector.fit(reference, model, method, calibration=calibration)
            result = evaluate(detector, known, {"novel": novel})
            found = result["novel"]["novel"]
            shares = f"{result['false_alarm_rate']:.1%}", f"{found['detection_rate']:.1%}"
            row(title, method, *shares, f"{100 * found['auroc']:.1f}", f"{result['accuracy']:.1%}")

    header("AUROC", "`auto`", "Best in hindsight", "Gap")
    for name, model in models.items():
        report_auto(f"Groceries, {name}", over_class_splits(model, groceries, 10, with_novel=True))
        report_auto(f"CIFAR-10, {name}", over_class_splits(model, tiles, 6, with_novel=False))
    reference, known, novel = (encode(plain.encoder, images.items) for images in demo)
    report_auto("Demo", aurocs(plain, reference, known.features, novel.features))


if __name__ == "__main__":
    main()
