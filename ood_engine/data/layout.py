"""Which files of a tree are images, and which class each belongs to."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import IO, NamedTuple

from ood_engine.data import limits
from ood_engine.data.decode import is_image
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.errors import UserError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".avif"),
    *(".heic", ".heif", ".hif", ".bmp", ".gif", ".ppm", ".pgm"),
)
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
SPLITS = ("train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval")
# As in seg_train, training_set and val2017.
_HOLDS_SPLIT = re.compile(f"(?<![a-z])({'|'.join(SPLITS)}|pred)(set|data)?(?![a-z])", re.IGNORECASE)
_OWN_SOURCES = (".zip", ".npz", ".npy", ".parquet", ".csv", ".tsv")
OWN_SOURCE = "not an image; if it holds or lists images, add it as a source of its own"


class Entry(NamedTuple):
    parts: Sequence[str]  # the path from the root of the tree
    item: Item
    problem: str = ""  # why it is left out, whatever it holds


def understand(
    source: str, entries: Iterable[Entry], open_item: Callable[[Item], IO[bytes]]
) -> ImageSet:
    """Sort a tree's files into labelled images and files skipped for a stated reason."""
    images: list[Entry] = []
    skipped: list[Skipped] = []
    for count, entry in enumerate(entries, start=1):
        limits.refuse_many(source, count, "files", limits.MAX_ENTRIES)
        if len(entry.parts) > limits.MAX_DEPTH + 1:
            raise UserError(f"{source} nests more than the limit of {limits.MAX_DEPTH} folders.")
        if reason := _reason_to_skip(entry, open_item):
            skipped.append(Skipped(entry.item.name, reason))
        else:
            images.append(entry)
    images.sort(key=lambda entry: tuple(entry.parts))
    labels = class_labels([entry.parts[:-1] for entry in images])
    items = [entry.item._replace(label=label) for entry, label in zip(images, labels, strict=True)]
    return ImageSet(items, sorted(skipped))


def is_system(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def class_labels(folders: Sequence[Sequence[str]]) -> list[str | None]:
    """Each image's class: its top folder, once wrapping and train/test levels are peeled off."""
    rest = {folder: folder for folder in map(tuple, folders)}
    while peel := _levels_without_meaning([path for path in rest.values() if path]):
        rest = {key: path[1:] if path and path[0] in peel else path for key, path in rest.items()}
    # macOS stores accented letters decomposed, which would make two classes of one name.
    label = {key: unicodedata.normalize("NFC", path[0]) for key, path in rest.items() if path}
    return [label.get(tuple(folder)) for folder in folders]


def _levels_without_meaning(paths: list[tuple[str, ...]]) -> set[str]:
    tops = {path[0] for path in paths}
    with_subfolders = {path[0] for path in paths if len(path) > 1}
    # "test tube" is a class, unless it holds classes.
    splits = {top for top in tops if top.lower() in SPLITS}
    splits |= set(filter(_HOLDS_SPLIT.search, with_subfolders))
    if splits == tops or (len(tops) == 1 and with_subfolders):
        return tops
    # Beside "car", a lone "train" is a class.
    return splits if len(splits & with_subfolders) > 1 else set()


def _reason_to_skip(entry: Entry, open_item: Callable[[Item], IO[bytes]]) -> str:
    if any(map(is_system, entry.parts)):
        return "hidden or system file"
    if entry.problem:
        return entry.problem
    name = entry.parts[-1].lower()
    if name.endswith(IMAGE_SUFFIXES):
        return ""
    if name.endswith(_OWN_SOURCES):
        return OWN_SOURCE
    try:
        with open_item(entry.item) as stream:
            return "" if is_image(stream) else "not an image"
    except (OSError, UserError):
        return ""  # kept, so that its row tells why it cannot be read
