"""Tells, without reading them, whether the files behind a source have changed."""

import time

import xxhash

from ood_engine.data import folder
from ood_engine.data.opened import stamp
from ood_engine.files import locate

_taken: dict[str, tuple[float, str]] = {}


def fingerprint(source: str, since: float) -> str:
    """Walking a large folder takes a moment, so a result taken after `since` is reused."""
    path = locate(source)
    if not path.is_dir():
        return _stamp(str(path))
    if source not in _taken or _taken[source][0] < since:
        began = time.time()
        files = sorted(entry.item.path for entry in folder.walk(str(path)))
        listing = ascii([(file, _stamp(file)) for file in files])
        _taken[source] = (began, xxhash.xxh3_64_hexdigest(listing.encode()))
    return _taken[source][1]


def _stamp(path: str) -> str:
    try:
        return str(stamp(path))
    except OSError:  # a model's name, or a file that the analysis will report as missing
        return ""
