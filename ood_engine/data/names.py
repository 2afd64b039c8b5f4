"""What the names of files and folders tell."""

import functools
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import takewhile

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".avif"),
    *(".heic", ".heif", ".hif", ".bmp", ".gif", ".ppm", ".pgm", ".dcm"),
)
# The words for the splits of a data set, and the role that each split usually plays.
SPLITS = {
    **dict.fromkeys(("train", "training", "trainval", "reference"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "pred"), "test"),
    "known": "known",
    **dict.fromkeys(("novel", "ood"), "novel"),
}
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
# Words that say how images are stored, and nothing of what they show.
_WRAPPERS = {"images", "image", "imgs", "img", "jpeg", "jpg", "png", "data", "dataset", "set"}
HEAT_MAP_ENDING = ".heat.jpg"  # of the overlays that `score --heat-maps` writes
_PIECES = {"part", "batch", "shard", "chunk", "fold"}


def is_system(name: str) -> bool:
    """Return whether a program, rather than the user, put this file or folder there."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES or name.endswith(HEAT_MAP_ENDING)


def printable(name: str, encoding: str = "") -> str:
    """Return a file name as valid text. Bytes that are not UTF-8 stay distinct, as in `\\xe9`."""
    if name.isascii():
        return name
    return "/".join(as_text(part, encoding) for part in os.fsencode(name).split(b"/"))


def as_text(name: bytes, encoding: str = "") -> str:
    """Decode UTF-8 as UTF-8, and anything else by `encoding`."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode(encoding or "ascii", "backslashreplace")


def composed(name: str) -> str:
    """Undo macOS's spelling of accented letters, which would make two names of one."""
    return unicodedata.normalize("NFC", name)


def shared_start(folders: Collection[Sequence[str]]) -> tuple[str, ...]:
    """Return the parts with which all of `folders` start."""
    levels = zip(*folders, strict=False)
    return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))


def stem(file: str) -> str:
    """Return a file's name without its ending, if that is an image's."""
    return file.rpartition(".")[0] if file.lower().endswith(IMAGE_SUFFIXES) else file


@functools.lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """Return the words of a name in lower case: train, images for `TrainImages2017`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", name).lower()
    spaced = re.sub(f"({'|'.join(SPLITS)})(?=set|data|im)", r"\1 ", spaced)
    return tuple(re.findall(r"[^\W\d_]+", spaced))


def split_in(name: str) -> str:
    """Return the split that a name mentions, such as "train" for `seg_train`, or else ""."""
    return next((SPLITS[word] for word in words(name) if word in SPLITS), "")


def is_split(name: str) -> bool:
    """Tell whether a name means a split and nothing else: `val_images`, but not `test tube`."""
    return bool(split_in(name)) and all(w in SPLITS or w in _WRAPPERS for w in words(name))


def is_wrapper(name: str) -> bool:
    """Tell whether a name, such as `JPEGImages`, only says that there are images."""
    return bool(words(name)) and _WRAPPERS.issuperset(words(name))


def are_pieces(folders: Collection[str]) -> bool:
    """Tell whether folders are numbered pieces of one whole, as `ham_part_1` and `ham_part_2`."""
    spelled = {words(name) for name in folders}
    return len(folders) > 1 and len(spelled) == 1 and not _PIECES.isdisjoint(spelled.pop())
