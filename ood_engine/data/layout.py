"""Which files of a tree are images, and which folder gives each its class."""

from collections.abc import Callable, Iterable, Sequence
from typing import IO, NamedTuple

from ood_engine.data import limits, names, tables
from ood_engine.data.decode import is_image
from ood_engine.data.items import Item, Skipped
from ood_engine.errors import UserError

Folder = tuple[str, ...]  # the path from the root of a tree
_OWN_SOURCES = (".zip", ".npz", ".npy", *tables.SUFFIXES)
_OWN_SOURCE = "not an image; if it holds or lists images, add it as a source of its own"


class Entry(NamedTuple):
    parts: tuple[str, ...]  # the path from the root of the tree
    item: Item
    problem: str = ""  # why it is left out, whatever it holds


class Files(NamedTuple):
    images: list[Entry]
    collections: list[Entry]  # tables, zips and array files, which are among the skipped too
    skipped: list[Skipped]


def sort_files(
    source: str, entries: Iterable[Entry], open_item: Callable[[Item], IO[bytes]]
) -> Files:
    """Sort a tree's files into images and files that are skipped for a stated reason."""
    files = Files([], [], [])
    for count, entry in enumerate(entries, start=1):
        limits.refuse_many(source, count, "files", limits.MAX_ENTRIES)
        if len(entry.parts) > limits.MAX_DEPTH + 1:
            raise UserError(f"{source} nests more than the limit of {limits.MAX_DEPTH} folders.")
        reason = _reason_to_skip(entry, open_item)
        if not reason:
            files.images.append(entry)
            continue
        files.skipped.append(Skipped(entry.item.name, reason))
        if reason == _OWN_SOURCE:
            files.collections.append(entry)
    files.images.sort(key=lambda entry: entry.parts)
    files.collections.sort(key=lambda entry: entry.parts)
    files.skipped.sort()
    return files


def class_labels(folders: Sequence[Folder]) -> list[str | None]:
    """Return each folder's class: its top level, once wrappers and splits are peeled off."""
    label = {
        folder: names.composed(folder[depth]) if depth < len(folder) else None
        for folder, depth in class_depths(folders).items()
    }
    return [label[folder] for folder in folders]


def class_depths(folders: Iterable[Folder]) -> dict[Folder, int]:
    """Return for each folder how many levels stand above its class, or its length if none is."""
    rest = {folder: folder for folder in folders}
    while peel := _levels_without_meaning({path for path in rest.values() if path}):
        rest = {key: path[1:] if path and path[0] in peel else path for key, path in rest.items()}
    return {folder: len(folder) - len(path) for folder, path in rest.items()}


def _levels_without_meaning(paths: set[Folder]) -> set[str]:
    tops = {path[0] for path in paths}
    with_subfolders = {path[0] for path in paths if len(path) > 1}
    wrappers = set(filter(names.is_wrapper, tops))
    # "test tube" is a class, unless it holds classes.
    splits = set(filter(names.is_split, tops)) | set(filter(names.split_in, with_subfolders))
    if splits | wrappers == tops or names.are_pieces(tops) or (len(tops) == 1 and with_subfolders):
        return tops
    # Beside "car", "train" is a class, unless it holds several folders or has a fellow split.
    below = {path[:2] for path in paths if len(path) > 1 and names.is_split(path[0])}
    others_are_flat = with_subfolders <= splits
    if len(splits) > 1 and (splits & with_subfolders or all(map(names.is_split, splits))):
        return splits
    return splits if len(below) > 1 and others_are_flat else set()


def _reason_to_skip(entry: Entry, open_item: Callable[[Item], IO[bytes]]) -> str:
    if any(map(names.is_system, entry.parts)):
        return "hidden or system file"
    if entry.problem:
        return entry.problem
    name = entry.parts[-1].lower()
    if name.endswith(names.IMAGE_SUFFIXES):
        return ""
    if name.endswith(_OWN_SOURCES) and not name.endswith(".txt"):
        return _OWN_SOURCE
    try:
        with open_item(entry.item) as stream:
            if is_image(stream):
                return ""
    except (OSError, UserError):
        return ""  # kept, so that its row tells why it cannot be read
    return _OWN_SOURCE if name.endswith(".txt") else "not an image"
