"""Public data sets, downloaded through torchvision and split into known and novel classes."""

import shutil
import zipfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from filelock import FileLock

from ood_engine.common.downloads import downloading
from ood_engine.common.progress import Progress, silent
from ood_engine.errors import UserError
from ood_engine.storage.files import atomic, save_arrays, workspace_root

ROLES = ("reference", "known", "novel")

Sample = tuple[Path | np.ndarray, str]  # an image and its class
Splits = tuple[list[Sample], list[Sample]]  # train and test


class DataSet(NamedTuple):
    about: str
    megabytes: int  # to download
    load: Callable[[Any, Path], Splits]  # given torchvision.datasets and a folder


class Classes(NamedTuple):
    known: tuple[str, ...]
    novel: tuple[str, ...]


def _cifar(kind: Any, root: Path) -> Splits:
    def samples(part: Any) -> list[Sample]:
        return [(x, part.classes[y]) for x, y in zip(part.data, part.targets, strict=True)]

    return samples(kind(root, download=True)), samples(kind(root, train=False))


def _svhn(datasets: Any, root: Path) -> Splits:
    def samples(split: str) -> list[Sample]:
        part = datasets.SVHN(root, split, download=True)
        return list(zip(part.data.transpose(0, 2, 3, 1), map(str, part.labels), strict=True))

    return samples("train"), samples("test")


def _files(kind: Any, root: Path, *splits: str | None, **options: Any) -> list[Sample]:
    """Return the files themselves, which are copied without being decoded."""
    samples = []
    for split in splits:
        part = kind(root, *filter(None, [split]), download=True, loader=Path, **options)
        names = [name if isinstance(name, str) else name[0] for name in part.classes]
        samples += [(file, names[label]) for file, label in map(part.__getitem__, range(len(part)))]
    return samples


def _train_val_test(kind: Any, root: Path) -> Splits:
    return _files(kind, root, "train", "val"), _files(kind, root, "test")


def _pets(datasets: Any, root: Path) -> Splits:
    def samples(split: str) -> list[Sample]:
        part = datasets.OxfordIIITPet(root, split, download=True)  # it takes no `loader`
        return [(x, part.classes[y]) for x, y in zip(part._images, part._labels, strict=True)]

    return samples("trainval"), samples("test")


def _eurosat(datasets: Any, root: Path) -> Splits:
    samples = _files(datasets.EuroSAT, root, None)  # it comes without a split
    return [sample for number, sample in enumerate(samples) if number % 5], samples[::5]


def _imagenette(datasets: Any, root: Path) -> Splits:
    train, test = (_files(datasets.Imagenette, root, s, size="320px") for s in ("train", "val"))
    return train, test


CATALOGUE = {
    "CIFAR-10": DataSet("10 animals and vehicles, 32 px", 170, lambda d, r: _cifar(d.CIFAR10, r)),
    "CIFAR-100": DataSet("100 everyday things, 32 px", 169, lambda d, r: _cifar(d.CIFAR100, r)),
    "SVHN": DataSet("10 digits of house numbers, 32 px", 246, _svhn),
    "DTD": DataSet("47 textures", 625, lambda d, r: _train_val_test(d.DTD, r)),
    "Flowers-102": DataSet("102 flowers", 345, lambda d, r: _train_val_test(d.Flowers102, r)),
    "Oxford Pets": DataSet("37 breeds of cat and dog", 811, _pets),
    "EuroSAT": DataSet("10 kinds of land from orbit, 64 px", 94, _eurosat),
    "Imagenette": DataSet("10 classes of ImageNet, 320 px", 342, _imagenette),
}


def is_downloaded(name: str) -> bool:
    return (_folder(name) / "download" / "complete").exists()


def fetch(
    name: str,
    per_class: int | None = None,
    progress: Progress = silent,
    classes: Classes | None = None,
) -> dict[str, Path]:
    """Return a source for each of `ROLES`, with at most `per_class` images of a class.

    Without `classes`, every third class by name is novel and the others are known. The reference
    comes from the training split; known and novel images from the test split.
    """
    if name not in CATALOGUE:
        raise UserError(f"The catalogue has no {name!r}. It has {', '.join(CATALOGUE)}.")
    choice = f"-{xxhash.xxh32_hexdigest(repr(classes).encode())}" if classes else ""
    target = _folder(name) / f"{per_class or 'all'}{choice}"
    target.mkdir(parents=True, exist_ok=True)
    with FileLock(_folder(name) / "lock"):
        written = {file.stem: file for file in target.iterdir() if file.stem in ROLES}
        if len(written) < len(ROLES):
            train, test = _download(name, progress)
            known, novel = classes or _every_third_novel(train)
            for done, role in enumerate(ROLES):
                progress("Splitting into known and novel classes", done, len(ROLES))
                pool = train if role == "reference" else test
                wanted = set(novel if role == "novel" else known)
                chosen = [sample for sample in pool if sample[1] in wanted]
                written[role] = _write(target / role, _at_most(chosen, per_class))
    return {role: written[role] for role in ROLES}


def _every_third_novel(samples: list[Sample]) -> Classes:
    names = sorted({label for _, label in samples})
    novel = tuple(names[2::3])
    return Classes(tuple(name for name in names if name not in novel), novel)


def _folder(name: str) -> Path:
    return workspace_root() / "catalogue" / name


def _download(name: str, progress: Progress) -> Splits:
    from torchvision import datasets

    root, megabytes = _folder(name) / "download", CATALOGUE[name].megabytes
    root.mkdir(exist_ok=True)
    if not is_downloaded(name):
        # torchvision takes a folder that was unpacked in part for a whole one.
        for folder in filter(Path.is_dir, list(root.iterdir())):
            shutil.rmtree(folder)
    with downloading(name), ThreadPoolExecutor(1) as pool:
        loading = pool.submit(CATALOGUE[name].load, datasets, root)
        while wait([loading], 0.5).not_done:  # torchvision reports to a terminal only
            arrived = sum(file.stat().st_size for file in [*root.glob("*"), *root.glob("*/*")])
            progress(
                "Downloading and unpacking, in MB", min(arrived // 10**6, megabytes), megabytes
            )
        if loading.exception():
            (root / "complete").unlink(missing_ok=True)  # so the next try unpacks afresh
        splits = loading.result()
    (root / "complete").touch()
    return splits


def _at_most(samples: list[Sample], per_class: int | None) -> list[Sample]:
    """Return a random sample of each class, as neighbours in a list often show one scene."""
    taken: Counter[str] = Counter()
    kept = []
    for position in np.random.default_rng(0).permutation(len(samples)).tolist():
        taken[samples[position][1]] += 1
        if per_class is None or taken[samples[position][1]] <= per_class:
            kept.append(position)
    return [samples[position] for position in sorted(kept)]


def _write(stem: Path, samples: list[Sample]) -> Path:
    images, labels = zip(*samples, strict=True)
    if isinstance(images[0], np.ndarray):
        save_arrays(stem.with_suffix(".npz"), images=np.stack(images), labels=np.array(labels))
        return stem.with_suffix(".npz")
    with atomic(stem.with_suffix(".zip")) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for file, label in zip(images, labels, strict=True):
            archive.writestr(f"{label}/{file.name}", file.read_bytes())
    return stem.with_suffix(".zip")
