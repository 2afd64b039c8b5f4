"""Images in a folder tree."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ood_engine.data import limits
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.layout import Entry, is_system, understand
from ood_engine.errors import UserError


def scan(root: Path) -> ImageSet:
    entries = walk(str(root))
    return understand(str(root), entries, lambda item: _open(item.path))


def walk(folder: str, parts: tuple[str, ...] = (), above: tuple[str, ...] = ()) -> Iterator[Entry]:
    """Every file under `folder`. Links are followed, except back into their own ancestors."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as listing:
        children = list(listing)
    for child in children:
        inner = (*parts, printable(child.name))
        is_open_folder = child.is_dir() and os.access(child.path, os.R_OK | os.X_OK)
        if is_open_folder and not is_system(child.name) and len(inner) <= limits.MAX_DEPTH + 1:
            yield from walk(child.path, inner, (*above, real))
        else:
            yield Entry(inner, Item(printable(child.path), path=child.path))


def printable(name: str) -> str:
    """A file name need not be valid Unicode, but a table cell must."""
    return os.fsencode(name).decode(errors="replace")


def read(path: str, member: str = "") -> bytes:
    with _open(path) as stream:
        return stream.read()


def _open(path: str) -> IO[bytes]:
    status = os.stat(path)
    if stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode):
        raise UserError("not a regular file")
    refuse_huge(status.st_size)
    return open(path, "rb", buffering=0)


def refuse_huge(size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise UserError(f"larger than the limit of {limits.MAX_FILE_BYTES // 10**9} GB a file")
