"""Recipes on DINOv2-S: CIFAR-10 against CIFAR-100, and NDCC on the grocery photos. Needs a GPU.

python -m benchmarks.recipes_dinov2 cifar|grocery --data PATH [--validate] [RUN ...]

With --validate the groceries' reference classes are left out in turn.
"""

import argparse
import dataclasses
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks import trials
from benchmarks.recipes import DETECTION
from ood_engine.calibration.lookalikes import look_alike_groups, split
from ood_engine.data import content
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.sources import open_images
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import as_batch
from ood_engine.models.probe import fit_probe
from ood_engine.models.spec import load_model

RUNS = {
    "cifar": ["energy,depth=head", "doe,depth=head", "energy,depth=blocks,epochs=1"],
    "grocery": ["ndcc,depth=head", "ndcc,depth=blocks", "ndcc,depth=blocks,weight=0"],
}
FROZEN = "frozen"
_ROUNDS = 3


def grocery(folder: Path, backbone: Model, validate: bool) -> list[trials.Split]:
    """Near is other fruit and far is vegetables; in validation, both are the classes left out."""

    def read(name: str) -> tuple[torch.Tensor, torch.Tensor]:
        items = open_images(folder / name).items
        pixels = [backbone.encoder.preprocessing.pixels(content.load(item)) for item in items]
        numbers = np.unique([item.label or "" for item in items], return_inverse=True)[1]
        device = backbone.encoder.device
        return as_batch(pixels, device), torch.tensor(numbers, device=device)

    (images, labels), outliers = read("reference"), read("packages")[0]
    if not validate:
        novel = read("novel_fruit")[0], [read("vegetables")[0]]
        return [trials.Split(images, labels, outliers, *read("known"), *novel)]
    groups = look_alike_groups(trials.features(backbone, images), labels)
    folds = labels.new_tensor(split(groups, labels.cpu().numpy(), 4))
    splits = []
    for turn in range(_ROUNDS):
        hidden = labels % _ROUNDS == turn
        kept, numbers = images[~hidden], labels[~hidden].unique(return_inverse=True)[1]
        held = folds[~hidden] == turn
        parts = kept[~held], numbers[~held], outliers, kept[held], numbers[held]
        splits.append(trials.Split(*parts, images[hidden], [images[hidden]]))
    return splits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=RUNS)
    parser.add_argument("runs", nargs="*")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--model", default="dinov2-small")
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_intermixed_args()
    backbone = load_model(args.model, ImageSet([Item("any.jpg")]))
    if args.set == "cifar":
        splits = [trials.cifar(args.data / "cifar", args.validate)]
    else:
        splits = grocery(args.data / "grocery", backbone, args.validate)
    starts = []
    for part in splits:
        known, classes = trials.features(backbone, part.train), int(part.labels.max()) + 1
        head, names = fit_probe(known, part.labels, classes), tuple(map(str, range(classes)))
        starts.append((dataclasses.replace(backbone, head=head, classes=names), part, known))

    trials.print_header("Run", "Score", "Accuracy", *DETECTION, "Seconds")
    for line in args.runs or [FROZEN, *RUNS[args.set]]:
        rows: dict[str, list[list[float]]] = {}
        for seed in range(1 if line == FROZEN else args.seeds):
            for model, part, known in starts:
                began = time.perf_counter()
                if line != FROZEN:
                    model = trials.train(model, part, known, trials.settings_of(line, seed=seed))
                seconds = time.perf_counter() - began
                methods = [model.notes.get("method", "energy")]
                if args.set == "grocery":  # Gaussians fitted afterwards, and the best frozen score
                    methods += ["mahalanobis", "knn"]
                    known = trials.features(model, part.train)
                measured = trials.Measured(model, part, known)
                for method in methods:
                    figures = [measured.accuracy, *measured.detection(method), seconds]
                    rows.setdefault(method, []).append(figures)
        for method, runs in rows.items():
            trials.print_row(line, method, runs=runs)


if __name__ == "__main__":
    main()
