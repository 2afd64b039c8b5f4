"""Opens whatever lies at a path, and takes from it the images that a selection asks for."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ood_engine.common import text
from ood_engine.data import (
    archive,
    arrays,
    confine,
    folder,
    labels,
    manifest,
    masks,
    names,
    parquet,
    tables,
    tree,
)
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.data.layout import class_labels
from ood_engine.data.parts import Download, Place
from ood_engine.data.selection import Selection
from ood_engine.errors import UserError
from ood_engine.storage.files import locate

# The endings of files that hold or list many images.
COLLECTIONS = (".zip", ".npz", ".npy", *tables.SUFFIXES)
_OTHER_ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")

A_MASK = "a mask, not a photo"  # why a file is skipped


def scan(selection: Selection) -> Download:
    """List everything at the selection's path, whichever parts and files it asks for."""
    path = locate(selection.path)
    confine.check(path)
    suffix = path.suffix.lower()
    if through := archive.split_path(str(path)):
        files = archive.scan(Path(through[0]), through[1], selection.encoding)
        return tree.understand(files, selection)
    if not os.fspath(selection.path) or not os.path.exists(path):
        raise UserError(f"There is no file or folder at {os.fspath(selection.path)!r}.")
    if path.is_dir():
        return _scan_folder(path, selection)
    if suffix == ".zip":
        return tree.understand(archive.scan(path, (), selection.encoding), selection)
    if suffix in (".npz", ".npy"):
        return _without_folders(arrays.scan(path))
    if suffix == ".parquet" and (held := parquet.scan(path, selection.label_column)) is not None:
        return _without_folders(held)
    if suffix in tables.SUFFIXES:
        return manifest.scan(path, selection)
    if suffix in _OTHER_ARCHIVES:
        raise UserError(f"Of archives, only zips are read. Unpack {path.name} and use the folder.")
    return _without_folders(ImageSet([Item(names.printable(str(path)), path=str(path))]))


def choose(download: Download, selection: Selection) -> ImageSet:
    """Return the photos that `selection` asks for, with their masks."""
    everything, places = download.images, download.places
    distinct, parts = set(places), set(selection.parts)
    for part in parts:
        if not any(place.is_in([part]) for place in distinct):
            offered = text.some((found.name for found in download.parts), 8)
            raise UserError(f"{selection.path} has no part {part!r}. It has {offered}.")
    are_masks = {p for p in distinct if p.mask_pattern or p.is_in(selection.masks)}
    wanted = {p for p in distinct if p.is_in(parts)} if parts else distinct - are_masks
    allowed = allowed_files(download, selection)
    chosen = [at for at, place in enumerate(places) if place in wanted and allowed[at]]
    if not chosen and not parts:  # a filter that lets only masks through means them
        wanted, chosen = are_masks, [at for at in range(len(places)) if allowed[at]]
    images = dataclasses.replace(
        everything,
        items=[everything.items[at] for at in chosen],
        skipped=everything.skipped + _left_out(download, allowed, wanted, bool(parts)),
    )
    if download.entries and (are_masks := are_masks - wanted):
        entries = list(zip(download.entries, places, strict=True))
        photos = [entry for entry, place in entries if place not in are_masks]
        images.masks = masks.pair(photos, [entry for entry, place in entries if place in are_masks])
    is_by_folder = bool(download.entries) and not any(place.is_listed for place in wanted)
    if is_by_folder and wanted != distinct and len({place.label for place in wanted}) == 1:
        # What looked like one class among others may itself be a folder of classes.
        inner = class_labels([places[at].folder for at in chosen])
        if len(set(inner) - {None}) > 1:
            images.items = [i._replace(label=n) for i, n in zip(images.items, inner, strict=True)]
    if selection.only is not None or selection.without:
        only, without = set(selection.only or ()), set(selection.without)
        kept = (item for item in images.items if item.name not in without)
        images.items = [item for item in kept if selection.only is None or item.name in only]
    return with_usual_spellings(images)


def by_role(roles: Mapping[str, str], *, has_reference: bool = False) -> dict[str, dict[str, Any]]:
    """Return the fields of a Selection for each role that photos have, given each part's role.

    Without a reference, the known parts become one, from which some are then to be held out.
    """
    parts = defaultdict(list)
    for name, role in roles.items():
        parts[role].append(name)
    if "reference" not in parts and not has_reference:
        if "known" not in parts:
            raise UserError("At least one folder has to be the reference, or known.")
        parts["reference"] = parts.pop("known")
    return {
        role: {"parts": named, "masks": parts.get("masks", [])}
        for role, named in parts.items()
        if role not in ("masks", "ignore")
    }


def with_usual_spellings(images: ImageSet) -> ImageSet:
    """Join the classes whose names differ only in letter case, unless the source numbers both."""
    usual = labels.usual_spellings(Counter(item.label for item in images.items if item.label))
    usual = {a: b for a, b in usual.items() if not {a, b} <= set(images.class_order)}
    if not usual:
        return images
    items = [i._replace(label=usual[i.label]) if i.label in usual else i for i in images.items]
    joined = text.some(dict.fromkeys(map(repr, usual.values())))
    note = f"Names that differ from {joined} only in letter case count as that class."
    return dataclasses.replace(images, items=items, notes=[*images.notes, note])


def _scan_folder(path: Path, selection: Selection) -> Download:
    files = folder.scan(path, selection.encoding)
    shards = [entry for entry in files.collections if entry.parts[-1].lower().endswith(".parquet")]
    if len(shards) <= len(files.images):
        return tree.understand(files, selection)
    found = [scan(dataclasses.replace(selection, path=shard.item.path)) for shard in shards]
    opened = {shard.item.name for shard in shards}
    loose = ImageSet([entry.item for entry in files.images])
    loose.skipped = [entry for entry in files.skipped if entry.name not in opened]
    places = [
        place._replace(split=place.split or names.split_in("/".join(shard.parts)))
        for shard, download in zip(shards, found, strict=True)
        for place in download.places
    ]
    images = ImageSet.join([*(download.images for download in found), loose])
    return Download(images, places + [Place()] * len(loose))


def _without_folders(images: ImageSet) -> Download:
    place = {label: Place((), "", label, True) for label in {item.label for item in images.items}}
    return Download(images, [place[item.label] for item in images.items])


def allowed_files(download: Download, selection: Selection) -> list[bool]:
    """Tell for each image whether the file filter lets it through."""
    if not selection.files:
        return [True] * len(download.places)
    inside = ["/".join(entry.parts) for entry in download.entries]
    return list(map(selection.lets_through, inside or [i.name for i in download.images.items]))


def _left_out(
    download: Download, allowed: list[bool], wanted: set[Place], by_part: bool
) -> list[Skipped]:
    skipped, items = [], download.images.items
    for item, place, is_allowed in zip(items, download.places, allowed, strict=True):
        if place in wanted and not is_allowed:
            skipped.append(Skipped(item.name, "left out by the file filter"))
        elif place not in wanted and not by_part:
            skipped.append(Skipped(item.name, A_MASK))
    return skipped
