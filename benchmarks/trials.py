"""What the training benchmarks share: images held on the device, and runs named by a line."""

import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.sheets import read_sheets
from ood_engine.common.device import default_device
from ood_engine.corruptions.noise import gaussian_noise
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import as_batch
from ood_engine.scorers import Reference, make_scorer
from ood_engine.stats.before_after import NOISE
from ood_engine.stats.metrics import auroc, fpr95
from ood_engine.training.loop import seeded
from ood_engine.training.outliers import generate_images
from ood_engine.training.recipes.base import Examples
from ood_engine.training.run import Run
from ood_engine.training.settings import Settings

_FIELDS = {field.name for field in dataclasses.fields(Settings)}


class Split(NamedTuple):
    train: Tensor
    labels: Tensor
    outliers: Tensor
    known: Tensor
    known_labels: Tensor
    near: Tensor
    far: list[Tensor]


def cifar(folder: Path, validate: bool, most: int | None = None) -> Split:
    """A tenth of `train` and of the classes of `aux` never train, and serve as validation data.

    There, near is those classes and far is generated. Classes of `aux` that resemble CIFAR-10's
    are dropped altogether.
    """

    def read(name: str) -> tuple[Tensor, Tensor]:
        images, labels = read_sheets(folder, name, most)
        return as_batch(images, default_device()), torch.tensor(labels, device=default_device())

    (train, labels), (aux, kinds) = read("train"), read("aux")
    close = json.loads((folder / "labels.json").read_bytes())["aux_labels_close_to_cifar10"]
    usable = ~torch.isin(kinds, kinds.new_tensor(close))
    cut = len(train) * 9 // 10
    training = (train[:cut], labels[:cut], aux[usable & (kinds % 10 > 0)])
    if validate:
        with seeded(0):
            generated = generate_images(train[cut:], 1200).to(train.device)
        near = aux[usable & (kinds % 10 == 0)]
        return Split(*training, train[cut:], labels[cut:], near, [generated])
    far = [read(name)[0] for name in ("dtd", "scenes", "mnist")]
    return Split(*training, *read("test"), read("c100")[0], far)


def settings_of(line: str, **defaults: object) -> Settings:
    """`doe,sign=-1,epochs=5`: a recipe, then its options and any settings."""
    recipe, *pairs = line.split(",")
    given = dict(defaults)
    for name, value in (pair.split("=") for pair in pairs):
        given[name] = value if value.isalpha() else json.loads(value.replace("/", ","))
    options = {name: given.pop(name) for name in list(given) if name not in _FIELDS}
    return Settings(recipe, options=options, **given)


def features(model: Model, pixels: Tensor) -> Tensor:
    size = model.encoder.preprocessing.size

    def resized(part: Tensor) -> Tensor:
        fits = part.shape[-1] == size
        return part if fits else F.interpolate(part.float(), size, mode="bicubic").clamp(0, 255)

    return torch.cat([model.encoder(resized(part)) for part in pixels.split(512)])


def train(base: Model, split: Split, known: Tensor, settings: Settings) -> Model:
    """`known` holds the features of `split.train` under `base`."""
    examples = Examples(known, split.labels, split.train, split.outliers)
    if settings.depth == "head":
        examples = examples._replace(inputs=known, outliers=features(base, split.outliers))
    return Run(base, examples, settings).finish()


class Measured:
    """A model's outputs on a split, to be scored by any method."""

    def __init__(self, model: Model, split: Split, fitted_on: Tensor | None = None) -> None:
        """Scorers are fitted on the features `fitted_on`, if they need any."""
        known = features(model, split.known)
        labels = split.known_labels[:0] if fitted_on is None else split.labels
        fitted_on = known[:0] if fitted_on is None else fitted_on
        self.reference = Reference(fitted_on, labels, len(model.classes), model.head)
        self.outputs = [model.outputs(known)]
        self.outputs += [model.outputs(features(model, part)) for part in (split.near, *split.far)]
        self.model, self.split = model, split
        self.accuracy = self._accuracy(self.outputs[0].logits)

    def noisy_accuracy(self) -> float:
        noisy = features(self.model, gaussian_noise(self.split.known, NOISE))
        return self._accuracy(self.model.outputs(noisy).logits)

    def detection(self, method: str, **options: float) -> list[float]:
        """AUROC and FPR95 (known positive) in percent: near, then the mean of the far sets."""
        scorer = make_scorer(method, **options).fit(self.reference)
        known, *novel = (scorer(outputs).cpu().numpy() for outputs in self.outputs)
        each = 100 * np.array([[auroc(known, scores), fpr95(known, scores)] for scores in novel])
        return [*each[0], *each[1:].mean(axis=0)]

    def _accuracy(self, logits: Tensor) -> float:
        return 100 * float((logits.argmax(dim=1) == self.split.known_labels).float().mean())


def print_header(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def print_row(*names: str, runs: list[list[float]]) -> None:
    """The mean of each column, and its standard deviation if there were several runs."""
    cells = [f"{mean:.1f}" for mean in np.mean(runs, axis=0)]
    if len(runs) > 1:
        spreads = np.std(runs, axis=0, ddof=1)
        cells = [f"{cell} ± {spread:.1f}" for cell, spread in zip(cells, spreads, strict=True)]
    print(f"| {' | '.join([*names, *cells])} |", flush=True)
