"""Anything that users pass as images, opened as an image set."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ood_engine import text
from ood_engine.data import archive, arrays, folder
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.errors import UserError
from ood_engine.files import locate

Source = str | os.PathLike[str] | ImageSet | Item | Image.Image | np.ndarray | Iterable[Any]

# By file suffix: files that hold or list many images.
COLLECTIONS: dict[str, Callable[[Path], ImageSet]] = {".zip": archive.scan, ".npz": arrays.scan}


def open_images(source: Source) -> ImageSet:
    """List the images of a path, a PIL image, an array, or any iterable of those."""
    if isinstance(source, ImageSet):
        return source
    if isinstance(source, str | os.PathLike):
        if not os.fspath(source) or not locate(source).exists():
            raise UserError(f"There is no file or folder at {os.fspath(source)!r}.")
        return _open_path(locate(source))
    source = _as_array(source)
    is_one_image = isinstance(source, np.ndarray) and (
        source.ndim < 3 or (source.ndim == 3 and min(source.shape[2], source.shape[0]) <= 4)
    )
    if is_one_image or isinstance(source, Image.Image | Item | bytes):
        return _open_member(source, 0)
    if not isinstance(source, Iterable):
        raise UserError(f"Cannot read images from a {type(source).__name__}.")
    return ImageSet.join(_open_member(member, number) for number, member in enumerate(source))


def require_images(source: Source, what: str) -> ImageSet:
    images = open_images(source)
    if not images:
        skipped = text.some(f"{name}: {reason}" for name, reason in images.skipped)
        raise UserError(f"Found no images in {what}." + (f" Skipped {skipped}." if skipped else ""))
    return images


def open_reference(source: Source) -> ImageSet:
    """As `open_images`, but either every image has a class or none has."""
    images = require_images(source, "the reference")
    loose = [item for item in images.items if item.label is None]
    if len(loose) in (0, len(images)):
        return images
    if len(loose) > len(images) / 2:
        raise UserError(
            f"Most reference images ({text.some(item.name for item in loose)}) have no class, but "
            f"others are in {text.some(images.class_counts)}. Give all a class folder, or none."
        )
    skipped = [Skipped(item.name, "has no class") for item in loose]
    return ImageSet([i for i in images.items if i.label is not None], images.skipped + skipped)


def _open_path(path: Path) -> ImageSet:
    if path.is_dir():
        return folder.scan(path)
    if scan := COLLECTIONS.get(path.suffix.lower()):
        return scan(path)
    return ImageSet([Item(folder.printable(str(path)), path=str(path))])


def _open_member(member: Any, number: int) -> ImageSet:
    member = _as_array(member)
    if isinstance(member, str | os.PathLike):
        return _open_path(locate(member))  # a missing file among many keeps its row
    if isinstance(member, Item):
        return ImageSet([member])
    if isinstance(member, Image.Image | np.ndarray | bytes):
        name = getattr(member, "filename", "") or f"image {number}"
        return ImageSet([Item(str(name), kind="memory", data=member)])
    return open_images(member)


def _as_array(source: Any) -> Any:
    return source.numpy(force=True) if hasattr(source, "detach") else source
