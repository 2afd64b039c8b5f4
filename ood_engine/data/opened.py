"""Keeps files that hold many images open between reads."""

import functools
import os
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def keep_open(opener: Callable[[str], T]) -> Callable[[str], T]:
    """Remember `opener(path)` for the last few paths, until the file changes."""
    lock = threading.Lock()

    @functools.lru_cache(maxsize=8)
    def remembered(path: str, stamp: tuple[int, ...]) -> T:
        return opener(path)

    def current(path: str) -> T:
        with lock:
            return remembered(path, stamp(path))

    return current


def stamp(path: str) -> tuple[int, ...]:
    """Changes whenever the file does: unlike the modification time, ctime cannot be set back."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
