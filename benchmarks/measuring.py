"""What the benchmarks share: timing, cold caches and Markdown tables."""

import gc
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


def timings(work: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds that `work` takes: by the clock, and of processor time with children."""
    gc.collect()  # or it would fall on whichever side happens to set it off
    began, used = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - began, sum(os.times()[:4]) - used


def seconds(work: Callable[[], object]) -> float:
    return timings(work)[0]


@contextmanager
def cold_workspace() -> Iterator[Path]:
    """An empty workspace, and so an empty feature cache, for this process and its children."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, OOD_LENS_WORKSPACE=folder),
    ):
        yield Path(folder)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
