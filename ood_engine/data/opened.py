"""Keeps files that hold many images open between reads."""

import os
import threading
from collections.abc import Callable
from typing import TypeVar

from ood_engine.data import confine

T = TypeVar("T")
_MOST_OPEN = 8


def keep_open(opener: Callable[[str], T]) -> Callable[[str], T]:
    """Remember `opener(path)` for the last few paths, until the file changes."""
    lock = threading.Lock()
    opened: dict[str, tuple[tuple[int, ...], T]] = {}  # the least recently used first

    def current(path: str) -> T:
        with lock:
            now, entry = stamp(path), opened.pop(path, None)
            if entry is None or entry[0] != now:
                confine.check(path)
                if len(opened) >= _MOST_OPEN:
                    del opened[next(iter(opened))]
                entry = now, opener(path)
            opened[path] = entry
            return entry[1]

    return current


def stamp(path: str) -> tuple[int, ...]:
    """Changes whenever the file does: unlike the modification time, ctime cannot be set back."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
