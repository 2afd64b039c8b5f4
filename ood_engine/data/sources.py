"""Anything that users pass as images, opened as an image set."""

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from ood_engine.common import text
from ood_engine.data import archive, arrays, confine, content, folder, manifest, parquet
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.data.layout import OWN_SOURCE, Entry
from ood_engine.errors import UserError, one_line
from ood_engine.storage.files import locate

Source = str | os.PathLike[str] | ImageSet | Item | Image.Image | np.ndarray | Iterable[Any]

# By file suffix: files that hold or list many images.
COLLECTIONS: dict[str, Callable[[Path], ImageSet]] = {
    ".zip": archive.scan,
    ".npz": arrays.scan,
    ".npy": arrays.scan,
    ".parquet": parquet.scan,
    **dict.fromkeys(manifest.SUFFIXES, manifest.scan),
}
_OTHER_ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")
_MOST_TABLES = 4


def open_images(source: Source) -> ImageSet:
    """List the images of a path, a PIL image, an array, or any iterable of those."""
    if isinstance(source, ImageSet):
        return source
    if isinstance(source, str | os.PathLike):
        confine.check(locate(source))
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
    labelled = [item for item in images.items if item.label is not None]
    return ImageSet(labelled, images.skipped + skipped, images.class_order)


def _open_path(path: Path) -> ImageSet:
    confine.check(path)
    suffix = path.suffix.lower()
    if path.is_dir():
        return _open_folder(path)
    if suffix == ".zip":
        return _with_listed_classes(archive.scan(path), archive.entries(path))
    if suffix in COLLECTIONS:
        return COLLECTIONS[suffix](path)
    if suffix in _OTHER_ARCHIVES:
        raise UserError(f"Of archives, only zips are read. Unpack {path.name} and use the folder.")
    return ImageSet([Item(folder.printable(str(path)), path=str(path))])


def _open_folder(path: Path) -> ImageSet:
    images = folder.scan(path)
    shards = _skipped_files(images, folder.walk(str(path)), ".parquet")
    if len(shards) <= len(images):
        return _with_listed_classes(images, folder.walk(str(path)))
    joined = ImageSet.join(parquet.scan(Path(shard.path)) for shard in shards)
    opened = {shard.name for shard in shards}
    joined.skipped += [entry for entry in images.skipped if entry.name not in opened]
    return ImageSet.join([joined, ImageSet(images.items)])


def _with_listed_classes(images: ImageSet, entries: Iterable[Entry]) -> ImageSet:
    """A tree without class folders takes its classes from a CSV within it that gives them."""
    if len(images.class_counts) < 2:
        for table in _skipped_files(images, entries, manifest.SUFFIXES)[:_MOST_TABLES]:
            with contextlib.suppress(UserError):  # any other table stays a skipped file
                found = manifest.labelled_by(table, cast(bytes, content.load(table)), images)
                if found is not images:
                    return found
    return images


def _skipped_files(
    images: ImageSet, entries: Iterable[Entry], suffixes: str | tuple[str, ...]
) -> list[Item]:
    """`entries` are gone through only if there are such files."""
    names = {
        name
        for name, reason in images.skipped
        if reason == OWN_SOURCE and name.lower().endswith(suffixes)
    }
    return sorted(entry.item for entry in entries if entry.item.name in names) if names else []


def _open_member(member: Any, number: int) -> ImageSet:
    member = _as_array(member)
    if isinstance(member, str | os.PathLike):
        try:
            return _open_path(locate(member))
        except (UserError, OSError) as error:  # one bad source among many keeps its row
            name = folder.printable(os.fspath(member))
            return ImageSet([Item(name, kind="unreadable", member=one_line(error))])
    if isinstance(member, Item):
        return ImageSet([member])
    if isinstance(member, Image.Image | np.ndarray | bytes):
        name = getattr(member, "filename", "") or f"image {number}"
        return ImageSet([Item(str(name), kind="memory", data=member)])
    return open_images(member)


def _as_array(source: Any) -> Any:
    return source.numpy(force=True) if hasattr(source, "detach") else source
