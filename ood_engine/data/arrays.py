"""Images, or precomputed features with optional logits, in a NumPy `.npz` or `.npy` file."""

import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from ood_engine.common import text
from ood_engine.data import labels, limits
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.names import SPLITS
from ood_engine.data.opened import keep_open
from ood_engine.errors import UserError

_NAMES = {
    "rows": ("images", "image", "imgs", "features", "feats", "embeddings", "x", "data", "arr_0"),
    "labels": (*labels.NAMES, "arr_1"),
    "logits": ("logits",),
    "names": ("names", "paths", "filenames"),
    "classes": ("classes", "class_names"),
}
# Keras writes x_train and x_test, MedMNIST train_images and test_images.
_SPLIT = re.compile("^({0})_|_({0})$".format("|".join(SPLITS)))


class Stored(NamedTuple):
    """An array that is not loaded yet, in one part or in a part for each split."""

    members: list[str]
    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(frozen=True)
class Arrays:
    """What a file holds, as its headers tell: listing a million rows loads none of them."""

    path: Path
    stored: dict[str, Stored]  # by key of _NAMES

    @property
    def are_features(self) -> bool:
        return len(self.stored["rows"].shape) == 2

    @property
    def logit_count(self) -> int:
        given = self.are_features and "logits" in self.stored
        return self.stored["logits"].shape[1] if given else 0

    @property
    def width(self) -> int:
        """Of a row of features followed by its logits."""
        return self.stored["rows"].shape[1] + self.logit_count

    @property
    def classes(self) -> list[str]:
        """In the order of label numbers and logits."""
        return labels.as_texts(self.load("classes")) if "classes" in self.stored else []

    def load(self, what: str) -> np.ndarray:
        parts = []
        for member in self.stored[what].members:
            with _member(self.path, member) as stream:
                parts.append(npy.read_array(stream, allow_pickle=False))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


@keep_open
def contents(path: str) -> Arrays:
    name, found = Path(path).name, _headers(Path(path))
    chosen = {what: next((k for k in keys if k in found), "") for what, keys in _NAMES.items()}
    stored = {what: found[key] for what, key in chosen.items() if key}
    rows = stored.get("rows")
    dimensions = (3, 4) if chosen["rows"].startswith("im") else (2, 3, 4)
    if rows is None or len(rows.shape) not in dimensions or rows.dtype.kind not in "biuf":
        raise UserError(
            f"{name} needs an array `images` (N x H x W [x C]) or `features` (N x D); "
            f"it has {text.some(f'{key} {a.shape}' for key, a in found.items()) or 'none'}."
        )
    for what, (_, shape, dtype) in stored.items():
        if dtype.hasobject:
            raise UserError(
                f"`{chosen[what]}` in {name} holds Python objects, which could run code when "
                "loaded. Save it with .astype(str)."
            )
        fits = {"labels": len(shape) <= 2, "logits": len(shape) == 2, "names": len(shape) == 1}
        if what in fits and not (fits[what] and shape[:1] == rows.shape[:1]):
            raise UserError(f"{name} has {rows.shape[0]:,} rows, but {what} of shape {shape}.")
    limits.refuse_many(name, rows.shape[0], "rows", limits.MAX_ROWS)
    size = sum(math.prod(array.shape) * array.dtype.itemsize for array in stored.values())
    limits.refuse_large(name, size, limits.MAX_MEMORY_BYTES)
    return Arrays(Path(path), stored)


def scan(path: Path) -> ImageSet:
    arrays, location, file = contents(str(path)), str(path), path.name
    kind, count = "features" if arrays.are_features else "array", arrays.stored["rows"].shape[0]
    if "names" in arrays.stored:
        names = labels.as_texts(arrays.load("names"))
    else:
        names = [f"{file}#{row}" for row in range(count)]
    each, order = _labels(arrays) if "labels" in arrays.stored else ([None] * count, [])
    items = [Item(names[row], each[row], kind, location, str(row)) for row in range(count)]
    return ImageSet(items, class_order=order)


def read(path: str, member: str) -> np.ndarray:
    rows = _rows(path)
    if int(member) >= len(rows):
        raise UserError("no longer in its file")
    return rows[int(member)]


@keep_open
def _rows(path: str) -> np.ndarray:
    arrays = contents(path)
    if not arrays.logit_count:
        return arrays.load("rows")
    return np.concatenate([arrays.load("rows"), arrays.load("logits")], axis=1, dtype=np.float32)


def _labels(arrays: Arrays) -> labels.Labels:
    values = arrays.load("labels")
    if values.ndim == 2:  # a column, or one-hot rows
        values = values[:, 0] if values.shape[1] == 1 else values.argmax(axis=1)
    return labels.read(arrays.path.name, values, arrays.classes)


def _headers(path: Path) -> dict[str, Stored]:
    members = [""]
    if path.suffix.lower() == ".npz":
        with _as_user_error(path), zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
    by_key = defaultdict(list)
    # By split, so that images and labels line up in whichever order they were saved.
    for member in sorted(members, key=lambda member: _SPLIT.findall(member[:-4].lower())):
        with _member(path, member) as stream:
            is_first_version = npy.read_magic(stream) == (1, 0)
            header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, _, dtype = header(stream)
        by_key[_SPLIT.sub("", member[:-4].lower()) or "data"].append(Stored([member], shape, dtype))
    return {key: _joined(path, parts) for key, parts in by_key.items()}


def _joined(path: Path, parts: list[Stored]) -> Stored:
    first, members = parts[0], [part.members[0] for part in parts]
    if len(parts) == 1 or not all(part.shape for part in parts):
        return first
    if any(part.shape[1:] != first.shape[1:] for part in parts):
        raise UserError(f"In {path.name}, {text.some(members)} differ in shape.")
    return Stored(members, (sum(part.shape[0] for part in parts), *first.shape[1:]), first.dtype)


@contextmanager
def _member(path: Path, member: str) -> Iterator[IO[bytes]]:
    with _as_user_error(path), path.open("rb") as file:
        if member:
            with zipfile.ZipFile(file) as archive, archive.open(member) as stream:
                yield stream
        else:
            yield file


def _as_user_error(path: Path) -> AbstractContextManager[None]:
    return limits.reading(f"Cannot read {path.name} as NumPy arrays")
