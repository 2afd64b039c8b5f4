"""Reading and decoding in threads, a few batches ahead of the network."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from ood_engine.common.budget import group_by_bytes
from ood_engine.data import memory
from ood_engine.data.items import Item

T = TypeVar("T")
_MOST_THREADS = 16
_GROUP_BYTES = 16 * 10**6  # of files that one thread holds at once


def read_ahead(
    read: Callable[[Sequence[Item]], list[T]], items: Sequence[Item], batch_size: int
) -> Generator[list[T], None, None]:
    """Yield, for each batch of `items` in order, the joined results of `read` on its items.

    `read` gets a batch in groups that are small in bytes, so it may load all the files of a group,
    but must return none of them. When the caller stops, so do the threads, after their group.
    """
    threads = min(max(torch.get_num_threads(), 2), _MOST_THREADS)
    stopped = threading.Event()

    def read_batch(batch: Sequence[Item]) -> list[T]:
        results: list[T] = []
        for group, size in group_by_bytes(batch, memory.file_bytes, _GROUP_BYTES):
            with memory.FILES.hold(size):
                if stopped.is_set():
                    break
                results += read(group)
        return results

    running: deque[Future[list[T]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for batch in split(items, batch_size):
            running.append(pool.submit(read_batch, batch))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)  # one huge image may take many seconds


def split(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    """Yield `items` in batches of `size`."""
    return (items[start : start + size] for start in range(0, len(items), size))
