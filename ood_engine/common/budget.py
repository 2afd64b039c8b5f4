"""A limit on the memory that the threads of one process use together for some purpose."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class MemoryBudget:
    """Makes threads wait their turn until the bytes that they need are free.

    A need above the whole budget is met too, once nobody else holds any of it.
    """

    def __init__(self, total_bytes: int) -> None:
        self._total = self._free = total_bytes
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()  # in order, or small needs would starve a large one

    @contextmanager
    def hold(self, needed_bytes: int) -> Iterator[None]:
        """Reserve `needed_bytes` for the block, which must not hold this budget again."""
        share, ticket = min(needed_bytes, self._total), object()
        with self._changed:
            self._queue.append(ticket)
            try:
                self._changed.wait_for(lambda: self._queue[0] is ticket and share <= self._free)
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
            self._free -= share
        try:
            yield
        finally:
            with self._changed:
                self._free += share
                self._changed.notify_all()


def group_by_bytes(
    things: Iterable[T], size_of: Callable[[T], int], most_bytes: int
) -> Iterator[tuple[list[T], int]]:
    """Yield runs of `things` within `most_bytes`, with their sizes. A larger thing comes alone."""
    group: list[T] = []
    total = 0
    for thing in things:
        size = size_of(thing)
        if group and total + size > most_bytes:
            yield group, total
            group, total = [], 0
        group.append(thing)
        total += size
    if group:
        yield group, total
