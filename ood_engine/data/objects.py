"""Images that are already Python objects: arrays, tensors, tables, data sets and loaders."""

import numbers
import os
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ood_engine.data import labels, limits, listing, manifest, names
from ood_engine.data.decode import Raw
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.selection import Selection
from ood_engine.errors import UserError

_IMAGE_KEYS = ("image", "img", "pixel_values", "images", "path")


def as_array(source: Any) -> Any:
    """Return a tensor as an array, and anything else as it is."""
    if not hasattr(source, "detach"):
        return source
    is_narrow = source.is_floating_point() and source.element_size() < 4  # NumPy has no bfloat16
    return (source.float() if is_narrow else source).numpy(force=True)


def is_one_image(source: Any) -> bool:
    if isinstance(source, np.ndarray) and source.dtype.kind not in "OUS":
        return source.ndim < 3 or (source.ndim == 3 and min(source.shape[::2]) <= 4)
    return isinstance(source, Image.Image | bytes)


def split_example(example: Any) -> tuple[Any, Any]:
    """Return the image or batch of a data set's example, and its label or labels, if any."""
    if isinstance(example, Mapping):
        key = next((key for key in _IMAGE_KEYS if key in example), None)
        if key is None:
            raise UserError(f"An example needs an `image`, but has {list(example)[:8]}.")
        label = next((example[name] for name in labels.NAMES if name in example), None)
        return as_array(example[key]), as_array(label)
    if isinstance(example, tuple | list) and len(example) == 2 and _is_label(as_array(example[1])):
        is_folder = isinstance(example[0], str | os.PathLike) and os.path.isdir(example[0])
        if not is_folder:  # ("cats", "dogs") are two sources
            return as_array(example[0]), as_array(example[1])
    return as_array(example), None


def labelled(images: ImageSet, values: Any) -> ImageSet:
    """Give `images` one label for all of them, or one each."""
    each = labels.as_texts(np.asarray(values))
    if len(each) not in (1, len(images)):
        raise UserError(f"Got {len(each):,} labels for {len(images):,} images.")
    pairs = zip(images.items, each if len(each) > 1 else each * len(images), strict=True)
    images.items = [item._replace(label=label) for item, label in pairs]
    images.class_order = labels.read("The labels", np.asarray(each)).order
    return images


def feature_rows(source: Any) -> ImageSet | None:
    """Return a matrix of numbers, or a pair of it and its labels, as precomputed features."""
    matrix, values = split_example(source) if isinstance(source, tuple) else (source, None)
    if isinstance(matrix, pd.DataFrame):
        is_numeric = all(dtype.kind in "iuf" for dtype in matrix.dtypes)
        matrix = matrix.to_numpy(np.float32) if is_numeric else None
    matrix = as_array(matrix)
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2 or matrix.dtype.kind not in "iuf":
        return None
    rows = ImageSet([Item(f"row {n}", kind="features", data=row) for n, row in enumerate(matrix)])
    return rows if values is None else labelled(rows, values)


def table_of_paths(table: pd.DataFrame) -> ImageSet:
    """Read a DataFrame as a list that lies in the working directory."""
    selection = Selection("")
    listed = listing.of_table("the table", table, selection)
    return manifest.locate(listed, Path("the table"), selection).images


def is_data_set(source: Any) -> bool:
    """Tell whether `source` is a data set whose examples can be asked for by number."""
    from torch.utils import data

    if isinstance(source, data.DataLoader):
        return is_data_set(source.dataset)
    if isinstance(source, data.IterableDataset | Sequence | Mapping) or hasattr(source, "ndim"):
        return False
    return hasattr(source, "__getitem__") and hasattr(source, "__len__")


def data_set(source: Any, *, with_labels: bool = True) -> ImageSet:
    """List a data set, or that of a DataLoader, in its own order. No image is kept in memory."""
    dataset, positions = _unwrapped(source)
    classes = list(map(str, getattr(dataset, "classes", None) or _hugging_face_classes(dataset)))
    files = getattr(dataset, "samples", None)
    if hasattr(dataset, "class_to_idx") and files and isinstance(files[0][0], str | os.PathLike):
        # ImageFolder: its files are read directly, so its transform does not matter.
        rows = [(os.fspath(files[at][0]), files[at][1]) for at in positions]
        items = [Item(names.printable(path), path=path) for path, _ in rows]
        values = [label for _, label in rows]
    else:
        examples = _Examples(dataset)
        items = [
            Item(f"image {n}", kind="memory", data=partial(examples.image, n)) for n in positions
        ]
        values = [examples.label(at) if with_labels else None for at in positions]
    each, order = labels.read("The data set", np.array(values, object), classes)
    items = [item._replace(label=label) for item, label in zip(items, each, strict=True)]
    return ImageSet(items, class_order=order)


def without_normalisation(image: Any, dataset: Any) -> Any:
    """Undo a torchvision `Normalize` that ends the data set's transform, as models do their own."""
    transform = getattr(dataset, "transform", None) or getattr(dataset, "transforms", None)
    for step in reversed(getattr(transform, "transforms", [transform])):
        is_torchvision = type(step).__module__.startswith("torchvision")
        if is_torchvision and type(step).__name__ == "Normalize":
            mean, std = (np.reshape(as_array(v), (-1, 1, 1)) for v in (step.mean, step.std))
            return (image * std + mean).astype(np.float32)
    return image


class _Examples:
    """Asks a data set for one example at a time, since its code may not be safe in threads."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.lock = dataset, threading.Lock()

    def image(self, position: int) -> Raw:
        image, _ = self._fetch(position)
        if not is_one_image(image):
            raise UserError(f"the data set gives a {type(image).__name__}, not an image")
        return without_normalisation(image, self.dataset)

    def label(self, position: int) -> Any:
        try:
            label = np.asarray(self._fetch(position)[1])
        except UserError:  # its row tells the cause
            return None
        return label.item() if label.size == 1 else None

    def _fetch(self, position: int) -> tuple[Any, Any]:
        with self.lock, limits.reading("the data set failed"):
            example = self.dataset[position]
        if isinstance(example, tuple | list):
            return as_array(example[0]), split_example(example[:2])[1]
        return split_example(example)


def _unwrapped(source: Any) -> tuple[Any, Sequence[int]]:
    """Return the data set inside any loaders and subsets, and the positions that they take."""
    from torch.utils import data

    if not isinstance(source, data.DataLoader | data.Subset):
        return source, range(len(source))
    dataset, positions = _unwrapped(source.dataset)
    chooser: Any = source if isinstance(source, data.Subset) else source.sampler
    if isinstance(chooser, data.RandomSampler | data.WeightedRandomSampler):
        return dataset, positions
    return dataset, [positions[int(at)] for at in getattr(chooser, "indices", chooser)]


def _hugging_face_classes(dataset: Any) -> Sequence[str]:
    features = getattr(dataset, "features", None)
    found = (features[n] for n in labels.NAMES if isinstance(features, Mapping) and n in features)
    return next((feature.names for feature in found if hasattr(feature, "names")), ())


def _is_label(value: Any) -> bool:
    if isinstance(value, str):
        return names.stem(value) == value and os.sep not in value
    if isinstance(value, tuple | list | pd.Series) or getattr(value, "ndim", None) == 1:
        return len(value) > 0 and _is_label(next(iter(value)))
    return isinstance(value, numbers.Number | np.bool_) or getattr(value, "ndim", None) == 0
