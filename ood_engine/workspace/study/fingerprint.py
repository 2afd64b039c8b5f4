"""Tells, without reading them, whether the files behind a source have changed."""

import itertools
import time
from pathlib import Path

import xxhash

from ood_engine.data import confine, folder, limits, tables
from ood_engine.data.names import is_system
from ood_engine.data.opened import stamp_text
from ood_engine.data.selection import Selection
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.storage.files import locate

_taken: dict[tuple[str, str], tuple[float, str]] = {}


def fingerprint(source: str | Selection, since: float) -> str:
    """Return a text that changes whenever the files of `source` do.

    Walking a large folder takes a moment, so a result that was taken after `since` is reused.
    """
    path = locate(source)
    if not confine.allows(path):
        return confine.OUTSIDE
    own = "" if path.is_dir() else stamp_text(str(path))
    if not (path.is_dir() or path.suffix.lower() in tables.SUFFIXES):
        return own
    key = (repr(source) if path.is_file() else str(path), own)
    if _taken.get(key, (-1,))[0] < since:
        began = time.time()
        listing = ascii([own, *((file, stamp_text(file)) for file in _files(path, source))])
        _taken[key] = (began, xxhash.xxh3_64_hexdigest(listing.encode()))
    return _taken[key][1]


def _files(path: Path, source: str | Selection) -> list[str]:
    try:
        if not path.is_dir():
            return [item.path for item in open_images(source).items]
        entries = itertools.islice(folder.walk(str(path)), limits.MAX_ENTRIES + 1)
        return sorted(e.item.path for e in entries if not (e.problem or is_system(e.parts[-1])))
    except (UserError, OSError):  # the analysis will say what is wrong
        return []
