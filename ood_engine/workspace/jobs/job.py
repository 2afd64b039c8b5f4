"""A job is a task at work for a study. Its folder holds its progress and its result.

The folder's name is a hash of the task, so asking twice, or from two tabs, gives the same job.
Making a `Job` starts nothing: `runner.start` does.
"""

import contextlib
import functools
import json
import os
import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import xxhash

from ood_engine.common.progress import Progress
from ood_engine.errors import UserError
from ood_engine.storage import records
from ood_engine.storage.files import read_json, write_json
from ood_engine.workspace.jobs.task import TASKS, Task
from ood_engine.workspace.study.study import study_folder

R = TypeVar("R")
T = TypeVar("T")
State = Literal["new", "waiting", "running", "done", "failed", "cancelled"]
_REPORT_EVERY = 0.2  # seconds


class Cancelled(Exception):
    """Raised inside a task, from `Job.progress`."""


@dataclass
class Status:
    state: State = "waiting"
    stage: str = "Waiting to start"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    error: str = ""
    error_type: str = ""  # the name of the exception's class

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")


class Job(Generic[R]):
    def __init__(self, study_id: str, task: Task[R]) -> None:
        self.study_id, self.task = study_id, task
        self._described = {"task": type(task).__name__, "params": records.to_plain(task)}
        identity = json.dumps([task.version(), self._described], sort_keys=True)
        self.folder = study_folder(study_id) / "jobs" / xxhash.xxh3_64_hexdigest(identity.encode())
        self.id = f"{study_id}-{self.folder.name}"
        # A part reports through the job that it is part of.
        self.whole: Job[Any] = self
        self.progress: Progress = self._report
        self._reported = 0.0
        self._stage = ("", 0.0, 0)  # its name, and the time and step at which it was first seen

    @staticmethod
    def by_id(job_id: str) -> "Job[Any]":
        study_id, _, name = job_id.partition("-")
        job = _stored(study_folder(study_id) / "jobs" / name) if name.isalnum() else None
        if job is None:
            raise UserError("These results are out of date. Reload the page.")
        return job

    @property
    def exists(self) -> bool:
        return (self.folder / "job.json").exists()

    def create(self) -> None:
        if not (self.folder.parents[1] / "study.json").exists():
            raise UserError("This study has been deleted.")
        write_json(self.folder / "job.json", self._described)

    @property
    def status(self) -> Status:
        try:
            status = Status(**read_json(self.folder / "status.json"))
        except (OSError, ValueError):  # Windows also refuses a file that is being replaced
            status = Status("waiting" if self.exists else "new")
        if status.active and self.cancelled:
            status.state = "cancelled"
        return status

    def set_status(self, status: Status) -> None:
        write_json(self.folder / "status.json", asdict(status), durable=not status.active)

    @property
    def done(self) -> bool:
        return self.status.state == "done"

    def result(self) -> R:
        """Return the result of a job that is done. Callers share it, and must not change it."""
        return _result(self.folder / "result", self.task.result_type)

    def execute(self) -> None:
        """Run the task here and now, and store its result."""
        result = self.task.run(self)
        if self.whole.cancelled:
            raise Cancelled
        records.save(self.folder / "result", result)
        self.set_status(Status("done"))

    def part(self, task: Task[T]) -> "Job[T]":
        job = Job(self.study_id, task)
        job.whole, job.progress = self.whole, self.progress
        return job

    def run_part(self, task: Task[T]) -> T:
        """Return the result of one of the task's `parts`, computing it only if it is missing."""
        if not (job := self.part(task)).done:
            job.create()
            job.execute()
        return job.result()

    def publish(self, news: object) -> None:
        """Show a dataclass to the page that waits, in place of the last one of its type."""
        records.save(self.folder / type(news).__name__, news)

    def published(self, kind: type[T]) -> T | None:
        try:
            return records.load(self.folder / kind.__name__, kind)
        except OSError:
            return None

    def cancel(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self.folder / "cancel").touch()

    @property
    def cancelled(self) -> bool:
        return (self.folder / "cancel").exists() or not self.exists

    def set_aside(self) -> None:
        """Cancel it until somebody asks for it again."""
        with contextlib.suppress(FileNotFoundError):
            (self.folder / "aside").touch()
        self.cancel()

    @property
    def is_aside(self) -> bool:
        return (self.folder / "aside").exists() and self.status.state == "cancelled"

    def reset(self) -> None:
        """Let it run again. It finds its caches and checkpoints as it left them."""
        for name in ("status.json", "attempts", "aside", "cancel"):
            (self.folder / name).unlink(missing_ok=True)

    def remove(self) -> None:
        _remove(self.folder)

    def _report(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self._stage[0]:
            self._stage = (stage, now, done)
        elif now - self._reported < _REPORT_EVERY:
            return
        if self.cancelled:
            raise Cancelled
        self._reported = now
        _, began, first = self._stage
        left = (now - began) / (done - first) * (total - done) if done > first else None
        self.set_status(Status("running", stage, done, total, left))


def jobs_of(study_id: str, kind: type[Task[R]]) -> list[Job[R]]:
    """Return a study's jobs of one task class, the latest first."""
    return [job for job in _all(study_id).values() if job and isinstance(job.task, kind)]


def prune(study_id: str) -> None:
    """Remove the results of other versions, and all but the latest few of each slot."""
    stored, kept = _all(study_id), set()
    counts: dict[tuple[type, str], int] = {}
    for job in sorted(filter(None, stored.values()), key=lambda job: job.is_aside):
        slot, is_active = (type(job.task), job.task.slot), job.status.active
        counts[slot] = counts.get(slot, 0) + (not is_active)
        if job.task.keep and (is_active or counts[slot] <= job.task.keep):
            kept |= {job.folder, *(job.part(task).folder for task in job.task.parts)}
    for folder in stored.keys() - kept:
        _remove(folder)


def _all(study_id: str) -> dict[Path, Job[Any] | None]:
    times = {}
    for file in study_folder(study_id).glob("jobs/*/job.json"):
        with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
            times[file.parent] = os.path.getmtime(file)
    return {f: _stored(f) for f in sorted(times, key=times.__getitem__, reverse=True)}


def _stored(folder: Path) -> Job[Any] | None:
    """Return the job in `folder`, unless it is gone or was made by another version."""
    TASKS.discover("ood_engine.workspace.tasks")
    try:
        described = read_json(folder / "job.json")
        task = records.from_plain(described["params"], TASKS[described["task"]])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    job = Job(folder.parents[1].name, task)
    return job if job.folder == folder else None


def _remove(folder: Path) -> None:
    for name in ("status.json", "job.json"):  # first, so that half a job never counts as done
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _result(file: Path, kind: type[T]) -> T:
    return _loaded(file, kind, file.stat().st_mtime_ns)  # type: ignore[return-value, arg-type]


@functools.lru_cache(maxsize=64)
def _loaded(file: Path, kind: type, written: int) -> object:
    return records.load(file, kind)


def forget_results() -> None:
    """Let go of the results held in memory, and so of the files that they map."""
    _loaded.cache_clear()
