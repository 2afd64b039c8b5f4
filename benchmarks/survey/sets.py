"""The five image sets of the survey as features, and the splits of each."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.sheets import read_sheets
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_images
from ood_engine.models.extract import encode
from ood_engine.models.spec import load_model

# By set, how many classes stay known in each split after the first. The others become novel.
# None keeps every class and draws 85% of the reference, for sets that have no class to spare.
KEPT_CLASSES = {
    "grocery": (10, 6, 3, 2),
    "waste": (3, 3, 2, 2),
    "solar": (None,) * 4,
    "tiles": (None,) * 4,
    "cifar": (6, 4, 2, 3),
}
_CIFAR = {"reference": ("train", 1500), "known": ("test", 1500), "novel": ("c100", 500)}


class Split(NamedTuple):
    reference: np.ndarray
    labels: np.ndarray
    known: np.ndarray
    novel: np.ndarray


def splits(data: Path, kept_in: Path, model: str, name: str) -> Iterator[Split]:
    """Yield the whole set, and then its other splits."""
    parts = ("reference", "known", "novel_fruit" if name == "grocery" else "novel")
    (reference, labels), (known, known_labels), (novel, _) = (
        _features(data, kept_in, model, name, part) for part in parts
    )
    yield Split(reference, labels, known, novel)
    for seed, count in enumerate(KEPT_CLASSES[name], start=1):
        rng = np.random.default_rng(seed)
        if count is None:
            drawn = rng.random(len(labels)) < 0.85
            yield Split(reference[drawn], labels[drawn], known, novel)
        else:
            classes = rng.permutation(np.unique(labels))[:count]
            kept, familiar = np.isin(labels, classes), np.isin(known_labels, classes)
            unfamiliar = np.r_[known[~familiar], novel]
            yield Split(reference[kept], labels[kept], known[familiar], unfamiliar)


def _features(
    data: Path, kept_in: Path, model: str, name: str, part: str
) -> tuple[np.ndarray, np.ndarray]:
    with np.load(feature_file(data, kept_in, model, name, part)) as arrays:
        return arrays["features"], arrays["labels"]


def feature_file(data: Path, kept_in: Path, model: str, name: str, part: str) -> Path:
    path = kept_in / f"{model}-{name}-{part}.npz"
    if not path.exists():
        encoder = load_model(model, open_part(data, name, "reference")).encoder
        images = encode(encoder, open_part(data, name, part).items).readable()
        kept_in.mkdir(parents=True, exist_ok=True)
        np.savez(path, features=images.features, labels=[i.label or "" for i in images.items])
    return path


def open_part(data: Path, name: str, part: str) -> ImageSet:
    if name != "cifar":
        return open_images(data / name / part)
    images, labels = read_sheets(data / name, *_CIFAR[part])
    items = zip(open_images(images).items, labels, strict=True)
    return ImageSet([item._replace(label=str(label)) for item, label in items])
