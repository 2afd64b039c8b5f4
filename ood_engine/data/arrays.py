"""Images, or precomputed features with optional logits, in a NumPy `.npz` file."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ood_engine import text
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.opened import keep_open
from ood_engine.errors import UserError, one_line

MAX_BYTES = 16 * 10**9  # the arrays are held in memory
_ROW_NAMES = ("images", "features", "embeddings", "x", "data", "arr_0")
_LABEL_NAMES = ("labels", "y", "targets", "arr_1")


@dataclass(frozen=True)
class Arrays:
    rows: np.ndarray  # images, or features followed by logits
    logit_count: int
    labels: np.ndarray | None
    classes: list[str] | None  # in the order of label numbers and logits
    names: np.ndarray | None


@keep_open
def contents(path: str) -> Arrays:
    name = Path(path).name
    found = _load(Path(path))
    rows = next((found[key] for key in _ROW_NAMES if key in found), None)
    if rows is None or rows.ndim not in (2, 3, 4) or rows.dtype.kind not in "biuf":
        raise UserError(
            f"{name} needs an array `images` (N x H x W [x C]) or `features` (N x D); "
            f"it has {text.some(f'{key} {a.shape}' for key, a in found.items()) or 'none'}."
        )
    labels = next((found[key] for key in _LABEL_NAMES if key in found), None)
    logits = found.get("logits") if rows.ndim == 2 else None
    for what, array in {"labels": labels, "logits": logits, "names": found.get("names")}.items():
        if array is not None and array.shape[:1] != rows.shape[:1]:
            raise UserError(f"{name} has {len(rows):,} rows, but {what} of shape {array.shape}.")
    if logits is not None:
        if logits.ndim != 2:
            raise UserError(f"The logits in {name} must be N x classes, not {logits.shape}.")
        rows = np.concatenate([rows, logits], axis=1, dtype=np.float32)
    classes = found["classes"].astype(str).tolist() if "classes" in found else None
    return Arrays(
        rows=rows,
        logit_count=0 if logits is None else logits.shape[1],
        labels=None if labels is None else _class_names(name, labels, classes),
        classes=classes,
        names=found.get("names"),
    )


def scan(path: Path) -> ImageSet:
    arrays, location = contents(str(path)), str(path)
    kind = "features" if arrays.rows.ndim == 2 else "array"
    numbers = range(len(arrays.rows))
    numbered = (f"{path.name}#{number}" for number in numbers)
    names = numbered if arrays.names is None else arrays.names.astype(str).tolist()
    labels = [None] * len(numbers) if arrays.labels is None else arrays.labels.tolist()
    rows = zip(names, labels, numbers, strict=True)
    return ImageSet([Item(name, label, kind, location, str(row)) for name, label, row in rows])


def read(path: str, member: str) -> np.ndarray:
    rows = contents(path).rows
    if int(member) >= len(rows):
        raise UserError("no longer in its file")
    return rows[int(member)]


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size <= MAX_BYTES:
            with np.load(path, allow_pickle=False) as file:
                return {key.lower(): file[key] for key in file}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise UserError(
            f"{path.name} is not a NumPy .npz file of plain numbers and strings: {one_line(error)}"
        ) from error
    raise UserError(f"{path.name} unpacks to more than the limit of {MAX_BYTES // 10**9} GB.")


def _class_names(name: str, labels: np.ndarray, classes: list[str] | None) -> np.ndarray:
    if labels.ndim == 2:  # a column, or one-hot rows
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)
    if labels.dtype.kind == "f" and (labels == labels.round()).all():
        labels = labels.astype(int)
    if classes is None or labels.dtype.kind not in "iu":
        return labels.astype(str)
    if labels.size and not 0 <= labels.min() <= labels.max() < len(classes):
        raise UserError(f"{name} has labels outside its {len(classes)} `classes`.")
    return np.array(classes)[labels]
