"""A task describes a piece of background work: its parameters, result, lane and version."""

import functools
import importlib.metadata
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar, get_args

import xxhash

from ood_engine.common.registry import Registry

if TYPE_CHECKING:
    from ood_engine.workspace.jobs.job import Job

R = TypeVar("R")
# Jobs of one lane run in turn, so training (long) or UMAP (map) holds up no page.
Lane = Literal["main", "long", "map"]
TASKS: Registry["Task[Any]"] = Registry("task")
_LIBRARIES = ("numpy", "pillow", "scipy", "timm", "torch", "torchvision")
_SETTINGS = ("OOD_LENS_DEVICE", "OOD_LENS_PRECISION", "OOD_LENS_ROOT")


@dataclass(frozen=True)
class Task(Generic[R]):
    """Subclass `Task[Result]` as a frozen dataclass whose fields are the parameters.

    The fields must hold everything that the result depends on: equal tasks share one result.
    `Result` is a dataclass of plain values, arrays, tables, and paths in the job's folder.
    """

    result_type: ClassVar[Any]
    # How many ended jobs of one slot stay on disk, beside those that are part of another.
    keep: ClassVar[int] = 4
    # Whether a new job stops the unfinished ones of its slot, which nobody looks at any more.
    supersedes: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        (cls.result_type,) = get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]
        TASKS.add(cls.__name__, cls)

    @classmethod
    def version(cls) -> str:
        """Return the version that a stored result must have. By default it follows the code."""
        return " ".join([_engine_version(), *(os.environ.get(name, "") for name in _SETTINGS)])

    @property
    def lane(self) -> Lane:
        return "main"

    @property
    def slot(self) -> str:
        """Tasks of one class and slot stand for the same thing on screen."""
        return ""

    @property
    def parts(self) -> Sequence["Task[Any]"]:
        """The tasks that `run` passes to `Job.run_part`. Their results last as long as its own."""
        return ()

    def run(self, job: "Job[R]") -> R:
        """Do the work, calling `job.progress` often."""
        raise NotImplementedError


def is_outdated() -> bool:
    """Return whether the code on disk has changed since this process first looked at it."""
    return _engine_version() != _engine_version.__wrapped__()


@functools.cache
def _engine_version() -> str:
    """Return a hash of the code, since a number that is raised by hand gets forgotten."""
    hasher = xxhash.xxh3_64(" ".join(map(importlib.metadata.version, _LIBRARIES)).encode())
    for file in sorted(Path(__file__).parents[2].rglob("*")):
        if file.suffix in (".py", ".html"):
            hasher.update(file.read_bytes())
    return hasher.hexdigest()
