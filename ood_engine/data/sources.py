"""Anything that users pass as images, opened as an image set."""

import dataclasses
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from ood_engine.common import text
from ood_engine.data import download, masks, names, objects
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.data.layout import Entry, class_labels
from ood_engine.data.parts import Download
from ood_engine.data.selection import Selection
from ood_engine.errors import AmbiguousSource, UserError, one_line
from ood_engine.storage.files import locate

Location = str | os.PathLike[str]  # such as a Selection
Source: TypeAlias = (
    Location | ImageSet | Item | Image.Image | np.ndarray | pd.DataFrame | Iterable[Any]
)

_LOCATIONS = (str, os.PathLike)
# A stream is drawn from until one of these is reached. The number starts small, and doubles.
_FIRST_DRAW, _LARGEST_DRAW, _DRAW_BYTES, _DRAW_SECONDS = 16, 512, 1 << 28, 1


def open_images(source: Source, *, as_features: bool = False) -> ImageSet:
    """List the images of a path, Selection, image, array, table or data set, or of several.

    With `as_features`, a matrix holds rows of precomputed features, and is not one grey image.
    """
    if isinstance(source, ImageSet):
        return source
    if isinstance(source, _LOCATIONS):
        selection = _as_selection(source)
        return download.choose(download.scan(selection), selection)
    if as_features and (rows := objects.feature_rows(source)) is not None:
        return rows
    return _open_object(source, 0)


def stream_images(source: Source, *, as_features: bool = False) -> Iterator[ImageSet]:
    """Yield the images to be scored: all at once, or those of a generator as they are needed."""
    if not isinstance(source, _LOCATIONS) and objects.is_data_set(source):
        yield objects.data_set(source, with_labels=False)  # they would cost a pass of their own
        return
    loader_of = getattr(source, "dataset", source)
    is_stream = not isinstance(loader_of, Sized) or _is_iterable_data_set(loader_of)
    if not (is_stream and isinstance(source, Iterable)):
        yield open_images(source, as_features=as_features)
        return
    drawn: list[ImageSet] = []
    most, count, size, since = _FIRST_DRAW, 0, 0, time.monotonic()
    for images in _members(source, 0):
        drawn.append(images)
        count += len(images)
        size += sum(map(_bytes_held, images.items))
        if count >= most or size > _DRAW_BYTES or time.monotonic() - since > _DRAW_SECONDS:
            yield ImageSet.join(drawn)
            drawn, count, size, since = [], 0, 0, time.monotonic()
            most = min(2 * most, _LARGEST_DRAW)
    yield ImageSet.join(drawn)


def require_images(source: Source, what: str, *, as_features: bool = False) -> ImageSet:
    images = open_images(source, as_features=as_features)
    if not images:
        skipped = text.some(f"{name}: {reason}" for name, reason in images.skipped)
        raise UserError(f"Found no images in {what}." + (f" Skipped {skipped}." if skipped else ""))
    return images


def open_reference(source: Source) -> ImageSet:
    """Do as `open_images`, but either every image has a class or none has.

    A path that seems to hold novel images too is refused, unless a Selection names its parts.
    """
    if isinstance(source, list) and len(source) == 1 and _is_collection(source[0]):
        source = source[0]
    if isinstance(source, _LOCATIONS):
        source = _known_images(_as_selection(source))
    elif isinstance(source, list) and source and all(map(_is_collection, source)):
        source = _join_as_classes(source, list(map(open_images, source)))  # none may be missing
    images = require_images(source, "the reference", as_features=True)
    loose = [item for item in images.items if item.label is None]
    if len(loose) > len(images) / 2 and len(loose) < len(images):
        raise UserError(
            f"Most reference images ({text.some(item.name for item in loose)}) have no class, but "
            f"others are in {text.some(images.class_counts)}. Give all a class folder, or none."
        )
    return images if len(loose) in (0, len(images)) else _without(images, loose)


def join_sources(sources: Sequence[Location], opened: Sequence[ImageSet]) -> ImageSet:
    """Join the images of several paths, so that different files keep different names."""
    if len(opened) == 1:
        return opened[0]
    owners = Counter(name for images in opened for name in {item.name for item in images.items})
    titles = Counter(Path(source).name for source in sources)
    parts = []
    for source, images in zip(sources, opened, strict=True):
        # Names within zips and lists may recur in another source.
        if any(owners[item.name] > 1 and item.name != item.path for item in images.items):
            title = Path(source).name if titles[Path(source).name] == 1 else os.fspath(source)
            items = [i._replace(name=f"{names.printable(title)}/{i.name}") for i in images.items]
            images = dataclasses.replace(images, items=items)
        parts.append(images)
    return download.with_usual_spellings(ImageSet.join(parts))


def classes_by_name(sources: Sequence[Location], opened: Sequence[ImageSet]) -> list[str | None]:
    """Return the class that each flat folder or zip takes from its name, when there are several."""
    paths = {
        at: locate(source).absolute()
        for at, (source, images) in enumerate(zip(sources, opened, strict=True))
        if images
        and not images.class_counts
        and (images.items[0].kind == "zip" or os.path.isdir(locate(source)))
    }
    folders: list[tuple[str, ...]] = [(_title(path),) for path in paths.values()]
    if len(set(folders)) < len(folders):  # such as bottle/good and cable/good
        folders = [(*path.parent.parts, _title(path)) for path in paths.values()]
    label = dict(zip(paths, class_labels(folders), strict=True)) if len(paths) > 1 else {}
    return [label.get(at) for at in range(len(sources))]


def with_masks(images: ImageSet, source: Location) -> ImageSet:
    """Return `images` with their masks from another folder or zip, found by their names."""
    found = download.scan(_as_selection(source)).images.items

    def entries(items: list[Item]) -> list[Entry]:
        return [Entry(Path(item.name).parts, item) for item in items]

    paired = masks.pair(entries(images.items), entries(found))
    return dataclasses.replace(images, masks=images.masks | paired)


def _known_images(selection: Selection) -> ImageSet:
    found = download.scan(selection)
    if found.list_problem:
        raise UserError(found.list_problem)
    images = download.choose(found, selection)
    if selection.parts:
        return images
    kept = {item.key for item in images.items} if selection.files else None
    roles = found.roles
    others = [
        (item, place)
        for item, place in zip(found.images.items, found.places, strict=True)
        if roles[place] in ("novel", "incoming", "ignore") and (kept is None or item.key in kept)
    ]
    strangers = {p for _, p in others if p.label is not None or roles[p] == "novel"}
    if strangers:
        parts = [p.name for p in found.parts if found.places[p.positions[0]] in strangers]
        if found.has_splits or found.has_masks or any(p.label is None for p in strangers):
            raise _ambiguity(found, os.fspath(selection.path), parts)
        note = f"If {text.some(parts)} should be caught, leave them out of the reference."
        return dataclasses.replace(images, notes=[*images.notes, note])
    # A competition's test images come without classes, and may outnumber the others.
    unlabelled = [item for item, place in others if roles[place] == "incoming"]
    return _without(images, unlabelled) if images.class_counts and unlabelled else images


def _ambiguity(found: Download, path: str, strangers: list[str]) -> AmbiguousSource:
    known = [place for place, role in found.roles.items() if role == "reference"]
    shared = names.shared_start([place.folder for place in known])
    inside = (role for p, role in found.roles.items() if p.folder[: len(shared)] == shared)
    is_whole = not {"novel", "ignore"} & set(inside) and not any(p.is_listed for p in known)
    folder = os.path.join(path, *shared) if shared and is_whole else None
    parts = text.some(part.name for part in found.parts if part.role == "reference")
    return AmbiguousSource(
        f"{path} seems to hold more than known images: {text.some(strangers)} would count as "
        f"known, and never be caught. Take only {folder or parts} as the reference.",
        path,
        folder,
    )


def _without(images: ImageSet, loose: list[Item]) -> ImageSet:
    keys = {item.key for item in loose}
    return dataclasses.replace(
        images,
        items=[item for item in images.items if item.label is not None or item.key not in keys],
        skipped=images.skipped + [Skipped(item.name, "has no class") for item in loose],
    )


def _open_object(source: Any, number: int) -> ImageSet:
    """Open anything but a path. Images in memory are named by counting from `number`."""
    source = objects.as_array(source)
    if isinstance(source, Item):
        return ImageSet([source])
    if objects.is_one_image(source):
        name = getattr(source, "filename", "") or f"image {number}"
        return ImageSet([Item(str(name), kind="memory", data=source)])
    if isinstance(source, pd.DataFrame):
        return objects.table_of_paths(source)
    if isinstance(source, tuple) and not isinstance(source[0] if source else "", _LOCATIONS):
        batch, labels = objects.split_example(source)
        if labels is not None:
            return objects.labelled(_open_object(batch, number), labels)
    if objects.is_data_set(source):
        return objects.data_set(source)
    if not isinstance(source, Iterable) or isinstance(source, Mapping):
        raise UserError(f"Cannot read images from a {type(source).__name__}.")
    if isinstance(source, Sequence) and all(isinstance(one, _LOCATIONS) for one in source):
        return _join_as_classes(source, list(_members(source, number)))
    return ImageSet.join(_members(source, number))


def _join_as_classes(sources: Sequence[Location], opened: list[ImageSet]) -> ImageSet:
    for images, label in zip(opened, classes_by_name(sources, opened), strict=True):
        if label:
            images.items = [item._replace(label=label) for item in images.items]
    return join_sources(sources, opened)


def _members(source: Iterable[Any], number: int) -> Iterator[ImageSet]:
    for member in source:
        member, labels = objects.split_example(member)
        member = objects.without_normalisation(member, getattr(source, "dataset", source))
        if not isinstance(source, Sized) and isinstance(member, np.ndarray):
            member = member.copy()  # a camera may fill the same buffer again
        if isinstance(member, _LOCATIONS):
            images = _open_or_explain(member)
        else:
            images = member if isinstance(member, ImageSet) else _open_object(member, number)
        number += len(images)
        yield images if labels is None else objects.labelled(images, labels)


def _open_or_explain(source: Location) -> ImageSet:
    try:
        return open_images(source)
    except (UserError, OSError) as error:  # one bad source among many keeps its row
        name = names.printable(os.fspath(source))
        return ImageSet([Item(name, kind="unreadable", member=one_line(error))])


def _as_selection(source: Location) -> Selection:
    return source if isinstance(source, Selection) else Selection(source)


def _is_collection(source: Any) -> bool:
    """Tell whether `source` is a path, and not that of a single image."""
    is_path = isinstance(source, _LOCATIONS)
    return is_path and not os.fspath(source).lower().endswith(names.IMAGE_SUFFIXES)


def _title(path: Path) -> str:
    return names.printable(path.stem if path.suffix.lower() == ".zip" else path.name)


def _is_iterable_data_set(source: Any) -> bool:
    return hasattr(source, "__iter__") and any(
        base.__name__ == "IterableDataset" for base in type(source).__mro__
    )


def _bytes_held(item: Item) -> int:
    if isinstance(item.data, Image.Image):
        return 4 * item.data.width * item.data.height
    return len(item.data) if isinstance(item.data, bytes) else getattr(item.data, "nbytes", 0)
