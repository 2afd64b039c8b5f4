"""Images in a folder tree."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ood_engine.data import confine, limits
from ood_engine.data.items import Item
from ood_engine.data.layout import Entry, Files, Folder, sort_files
from ood_engine.data.names import is_system, printable
from ood_engine.errors import UserError


def scan(root: Path, encoding: str = "") -> Files:
    return sort_files(str(root), walk(str(root), encoding), lambda item: _open(item.path))


def walk(
    folder: str, encoding: str = "", parts: Folder = (), above: tuple[str, ...] = ()
) -> Iterator[Entry]:
    """Yield every file under `folder`, and every folder that is not entered. Links are followed."""
    above = (*above, os.path.realpath(folder))
    with os.scandir(folder) as listing:
        children = list(listing)
    for child in children:
        inner = (*parts, printable(child.name, encoding))
        problem = _link_problem(child.path, above) if child.is_symlink() else ""
        may_enter = not problem and not is_system(child.name) and len(inner) <= limits.MAX_DEPTH + 1
        if may_enter and child.is_dir():
            try:
                yield from walk(child.path, encoding, inner, above)
                continue
            except OSError as error:
                problem = f"a folder that cannot be opened: {error.strerror}"
        yield Entry(inner, Item(printable(child.path, encoding), path=child.path), problem)


def _link_problem(link: str, above: tuple[str, ...]) -> str:
    if not confine.allows(link):
        return confine.OUTSIDE
    if not os.path.exists(link):
        return "a link to nothing"
    return "a link back to a folder above it" if os.path.realpath(link) in above else ""


def read(path: str, member: str = "") -> bytes:
    with _open(path) as stream:
        return stream.read()


def _open(path: str) -> IO[bytes]:
    if not confine.allows(path):
        raise UserError(confine.OUTSIDE)
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # a pipe would never end
        raise UserError("not a regular file")
    limits.refuse_huge_image(status.st_size)
    return open(path, "rb", buffering=0)
