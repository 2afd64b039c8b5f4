"""Keeps files that hold many images open between reads."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ood_engine.data import confine

T = TypeVar("T")
_MOST_OPEN = 8
# For each opener, its lock and what it has opened, by path: the least recently used first.
_kept: list[tuple[threading.Lock, dict[str, tuple[tuple[int, ...], Any]]]] = []


def keep_open(opener: Callable[[str], T]) -> Callable[[str], T]:
    """Remember `opener(path)` for the last few paths, until the file changes."""
    lock = threading.Lock()
    opened: dict[str, tuple[tuple[int, ...], T]] = {}
    _kept.append((lock, opened))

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


def close_files(within: str | os.PathLike[str]) -> None:
    """Close the files at or under `within`, which Windows could not delete while they are open."""
    place = Path(within).resolve()
    for lock, opened in _kept:
        with lock:
            for path in [path for path in opened if Path(path).resolve().is_relative_to(place)]:
                _, file = opened.pop(path)
                if hasattr(file, "close"):  # arrays are read whole, and hold no file
                    file.close()


def stamp(path: str) -> tuple[int, ...]:
    """Return what changes whenever the file does. Unlike mtime, ctime cannot be set back."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def stamp_text(path: str) -> str:
    """Return the `stamp` as text, which is empty if there is no such file."""
    try:
        return str(stamp(path))
    except (OSError, ValueError):
        return ""
