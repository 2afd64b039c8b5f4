"""The app's side of running jobs: it queues them and keeps a warm worker process per lane."""

import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

from filelock import FileLock

from ood_engine.data.opened import close_files
from ood_engine.errors import UserError, one_line
from ood_engine.storage.files import workspace_root
from ood_engine.workspace.jobs.job import Cancelled, Job, Status, jobs_of, prune
from ood_engine.workspace.jobs.task import Lane, is_outdated
from ood_engine.workspace.study.study import study_folder

R = TypeVar("R")
_MOST_ATTEMPTS = 3
_workers: dict[tuple[Path, str], subprocess.Popen[bytes]] = {}
_app_locks: dict[Path, FileLock] = {}
_lock = threading.Lock()
_is_inline = False


def start(job: Job[Any]) -> Status:
    """Queue the job unless it has ended, and return its status.

    Call it again while waiting, since it also replaces a worker that has died.
    """
    if not job.exists or job.is_aside:
        if job.task.supersedes:
            set_aside_others(job, lambda other: other.task.slot == job.task.slot)
        job.reset()
        job.create()
    if job.status.active and _is_inline:
        run_here(job)
    elif job.status.active:
        if not (ticket := queue_folder(job.task.lane) / job.id).exists():
            ticket.touch()
        warm(job.task.lane)
    return job.status


def retry(job: Job[Any]) -> None:
    """Run a failed or cancelled job again."""
    job.reset()
    start(job)


def set_aside_others(job: Job[R], among: Callable[[Job[R]], bool] = lambda other: True) -> None:
    """Stop the study's other jobs of the same class. `start` resumes one that is wanted again."""
    for other in jobs_of(job.study_id, type(job.task)):
        if other.id != job.id and other.status.active and among(other):
            other.set_aside()


def run_here(job: Job[Any]) -> None:
    """Run a waiting job in this process. A failure goes into its status."""
    if not job.status.active:
        return
    try:
        _count_attempt(job)
        job.set_status(Status("running", "Starting"))
        job.execute()
    except Cancelled:
        return
    except Exception as error:
        if not isinstance(error, UserError | OSError):
            traceback.print_exc()
        # On a full disk this fails too, and the job is tried again until there is room.
        with suppress(OSError):
            if job.exists:
                job.set_status(
                    Status("failed", error=one_line(error), error_type=type(error).__name__)
                )
    finally:
        close_files(study_folder(job.study_id))  # on Windows the app could not delete them
    with suppress(OSError):
        prune(job.study_id)


@contextmanager
def inline() -> Iterator[None]:
    """Within this block `start` runs a job to its end in this process, as tests want."""
    global _is_inline
    before, _is_inline = _is_inline, True
    try:
        yield
    finally:
        _is_inline = before


def result_of(job: Job[R]) -> R:
    """Run the job in this process if it is not done yet, and return its result."""
    with inline():
        status = start(job)
    if status.state != "done":
        raise UserError(status.error or "The work was cancelled.")
    return job.result()


def resume() -> None:
    """Start the workers of the lanes in which work was left when the app last stopped."""
    for lane in get_args(Lane):
        if any(queue_folder(lane).iterdir()):
            warm(lane)


def warm(lane: Lane) -> None:
    """Start the lane's worker ahead of need: importing PyTorch takes seconds."""
    root = workspace_root()
    with _lock:
        worker = _workers.get((root, lane))
        if _is_inline or (worker is not None and worker.poll() is None):
            return
        if is_outdated():  # a new worker would not accept this app's jobs
            raise UserError("OOD Lens was updated while it was running. Please start it again.")
        package_parent = str(Path(__file__).parents[3])
        paths = [package_parent, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = {
            **os.environ,
            "OOD_LENS_WORKSPACE": str(root),
            "PYTHONPATH": os.pathsep.join(paths),
        }
        _workers[root, lane] = subprocess.Popen(
            [sys.executable, "-P", "-m", "ood_engine.workspace.jobs.worker", lane, _app_lock(root)],
            stdin=subprocess.DEVNULL,
            env=environment,
        )


def stop_workers() -> None:
    with _lock:
        while _workers:
            worker = _workers.popitem()[1]
            worker.kill()
            worker.wait()


def queue_folder(lane: str) -> Path:
    folder = workspace_root() / "queue" / lane
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _app_lock(root: Path) -> str:
    """Return a file that stays locked while this process lives. Workers end once it is free."""
    if root not in _app_locks:
        file = queue_folder("apps") / f"{os.getpid()}.lock"
        _app_locks[root] = FileLock(file, thread_local=False)
        _app_locks[root].acquire()
    return _app_locks[root].lock_file


def _count_attempt(job: Job[Any]) -> None:
    """Count a start of the job, and give up on one whose worker has been killed too often."""
    with (job.folder / "attempts").open("ab") as attempts:
        if attempts.tell() >= _MOST_ATTEMPTS:
            raise UserError("The work was cut off several times, perhaps for lack of memory.")
        attempts.write(b".")
