"""Images in a zip. Entries are read in place and never unpacked, so none can land anywhere."""

import contextlib
import io
import os
import re
import threading
import zipfile
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ood_engine.data import limits, names
from ood_engine.data.items import Item
from ood_engine.data.layout import Entry, Files, Folder, sort_files
from ood_engine.data.opened import keep_open
from ood_engine.errors import UserError

_HEADER_BYTES = 1 << 20
_DEFLATE64 = 9  # Windows uses it for large archives, and Python cannot read it
_ENCRYPTED, _UTF8 = 1, 1 << 11  # flags of an entry
_THROUGH_ZIP = re.compile(r"(.*?\.zip)[/\\](.+)", re.IGNORECASE)


class _Archive:
    def __init__(self, path: str) -> None:
        try:
            self.file = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise UserError(f"{Path(path).name} is not a zip file, or it is damaged.") from error
        # In Python 3.12.3, threads that share a ZipFile read from the wrong place (cpython#127847).
        self.lock = threading.Lock()

    @cached_property
    def positions(self) -> dict[Folder, int]:
        return {_parts(entry): position for position, entry in enumerate(self.file.infolist())}

    def close(self) -> None:
        with self.lock:
            self.file.close()


_open = keep_open(_Archive)


def scan(path: Path, inside: Folder = (), encoding: str = "") -> Files:
    """List a zip, or the folder `inside` it."""
    listed = _open(str(path)).file.infolist()
    limits.refuse_many(path.name, len(listed), "files", limits.MAX_ENTRIES)
    size = sum(entry.file_size for entry in listed)
    limits.refuse_large(path.name, size, limits.MAX_ARCHIVE_BYTES)
    if any(entry.flag_bits & _ENCRYPTED for entry in listed):
        raise UserError(f"{path.name} is protected by a password. Unpack it and use the folder.")
    if any(entry.compress_type == _DEFLATE64 for entry in listed):
        raise UserError(f"{path.name} is packed with Deflate64. Unpack it and use the folder.")
    return sort_files(
        path.name,
        _entries(str(path), inside, encoding),
        lambda item: io.BytesIO(read(item.path, item.member, _HEADER_BYTES)),
    )


def size(path: str, member: str) -> int:
    """Return the unpacked size of an entry, in bytes."""
    return _open(path).file.infolist()[int(member)].file_size


def read(path: str, member: str, most: int | None = None) -> bytes:
    archive = _open(path)
    with limits.reading("unreadable zip entry"):
        entry = archive.file.infolist()[int(member)]
        limits.refuse_huge_image(most or entry.file_size)
        with archive.lock, archive.file.open(entry) as stream:
            return stream.read(most or entry.file_size)


def split_path(path: str) -> tuple[str, Folder] | None:
    """Split a path like `data.zip/train` into the zip and the place inside it."""
    found = _THROUGH_ZIP.fullmatch(path)
    return (found[1], Path(found[2]).parts) if found and os.path.isfile(found[1]) else None


def item_at(path: str) -> Item | None:
    """Return the file at a path like `data.zip/train/1.jpg`, if there is one."""
    if through := split_path(path):
        with contextlib.suppress(UserError, KeyError):
            position = _open(through[0]).positions[through[1]]
            return Item("/".join(through[1]), None, "zip", through[0], str(position))
    return None


def path_of(item: Item) -> str:
    """Return the path at which `item_at` finds an entry of a zip."""
    return "/".join([item.path, *_parts(_open(item.path).file.infolist()[int(item.member)])])


def _entries(path: str, inside: Folder, encoding: str) -> Iterator[Entry]:
    seen: Counter[Folder] = Counter()
    # By position, because two entries may share a name.
    for position, entry in enumerate(_open(path).file.infolist()):
        parts = _parts(entry, encoding)
        if parts and parts[: len(inside)] == inside:
            seen[parts] += 1
            name = "/".join(parts) + (f" ({seen[parts]})" if seen[parts] > 1 else "")
            below = parts[len(inside) :] or parts[-1:]
            yield Entry(below, Item(name, None, "zip", path, str(position)))


def _parts(entry: zipfile.ZipInfo, encoding: str = "") -> Folder:
    """Return the path of a file in a zip, and () for a folder."""
    name, separator = entry.orig_filename, r"[/\\]"
    if not (name.isascii() or entry.flag_bits & _UTF8):
        # macOS and Linux write UTF-8 without saying so, and Windows its own code page.
        name = names.as_text(name.encode("cp437"), encoding or "cp437")
        if name == entry.orig_filename:  # in Shift-JIS, a letter's second byte may be a backslash
            separator = r"/|(?<![^\0-\x7f])\\"
    parts = re.split(separator, name)
    return tuple(part for part in parts if part not in ("", ".", "..")) if parts[-1] else ()
