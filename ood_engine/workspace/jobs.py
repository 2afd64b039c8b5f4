"""A job is a folder: its description, its progress and its results.

Its name is a hash of what it does, so asking twice, or from two tabs, gives the same job.
"""

import contextlib
import json
import os
import shutil
import time
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import xxhash

from ood_engine import __version__
from ood_engine.storage.files import read_json, workspace_root, write_json

State = Literal["waiting", "running", "done", "failed", "cancelled"]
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


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._reported = 0.0
        self._stage = ("", 0.0, 0)  # its name, and the time and step at which it was first seen

    @classmethod
    def of(cls, study_folder: Path, task: str, params: dict[str, Any]) -> "Job":
        """The job that runs `task`, a function named `module:function` within `ood_engine`."""
        identity = json.dumps([__version__, task, params], sort_keys=True)
        return cls(study_folder / "jobs" / xxhash.xxh3_64_hexdigest(identity.encode()))

    @classmethod
    def by_id(cls, job_id: str) -> "Job":
        study, _, name = job_id.partition("-")
        if not (study.isalnum() and name.isalnum()):
            raise FileNotFoundError(job_id)
        return cls(workspace_root() / "studies" / study / "jobs" / name)

    @property
    def study_id(self) -> str:
        return self.folder.parent.parent.name

    @property
    def id(self) -> str:
        return f"{self.study_id}-{self.folder.name}"

    @cached_property
    def description(self) -> dict[str, Any]:
        return read_json(self.folder / "job.json")

    @property
    def params(self) -> dict[str, Any]:
        return self.description["params"]

    @property
    def exists(self) -> bool:
        return (self.folder / "job.json").exists()

    @property
    def status(self) -> Status:
        try:
            status = Status(**read_json(self.folder / "status.json"))
        except (FileNotFoundError, ValueError):
            status = Status()
        if status.active and self.cancelled:
            status.state = "cancelled"
        return status

    def set_status(self, status: Status) -> None:
        write_json(self.folder / "status.json", asdict(status), durable=not status.active)

    def cancel(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self.folder / "cancel").touch()

    def set_aside(self) -> None:
        """Cancel it until somebody asks for it again."""
        with contextlib.suppress(FileNotFoundError):
            (self.folder / "aside").touch()
        self.cancel()

    @property
    def is_aside(self) -> bool:
        return (self.folder / "aside").exists() and self.status.state == "cancelled"

    def remove(self) -> None:
        (self.folder / "job.json").unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def cancelled(self) -> bool:
        return (self.folder / "cancel").exists() or not self.exists

    def progress(self, stage: str, done: int, total: int) -> None:
        """For the task to call often: it reports, and raises once the job is cancelled."""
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

    def prune_older(self) -> None:
        """Remove the ended jobs of the same slot, but for the latest few."""
        slot, keep = self.description["slot"], self.description["keep"]
        jobs = jobs_of(self.folder.parent.parent, self.description["task"])
        ended = [j for j in jobs if j.description["slot"] == slot and not j.status.active]
        ended.sort(key=lambda job: job.is_aside)
        for job in ended[keep:]:
            if job.folder != self.folder:
                job.remove()


def jobs_of(study_folder: Path, task: str) -> list[Job]:
    """A study's jobs of one task, the latest first."""
    found = {}
    for file in study_folder.glob("jobs/*/job.json"):
        with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
            if (job := Job(file.parent)).description["task"] == task:
                found[job] = os.path.getmtime(file)
    return sorted(found, key=found.__getitem__, reverse=True)
