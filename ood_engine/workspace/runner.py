"""The app's side of the job runner: it queues jobs and keeps a warm worker process per lane."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from ood_engine.storage.files import workspace_root, write_json
from ood_engine.workspace.jobs import Job, Status, jobs_of

# Jobs of one lane run in turn, so training (long) or compiling UMAP (map) holds up no page.
Lane = Literal["main", "long", "map"]

_workers: dict[tuple[Path, str], subprocess.Popen[bytes]] = {}
_lock = threading.Lock()


def submit(
    study_folder: Path,
    task: str,
    params: dict[str, Any],
    *,
    lane: Lane = "main",
    slot: str = "",
    keep: int = 4,
    supersede: bool = False,
) -> Job:
    """The job for `task` and `params`, queued unless it has been asked for before.

    Of a study's ended jobs with the same task and `slot`, the latest `keep` stay on disk.
    With `supersede`, those that have not ended are set aside for this one.
    """
    job = Job.of(study_folder, task, params)
    is_new = not job.exists
    if supersede and (is_new or job.is_aside):
        set_aside(study_folder, task, slot=slot, but=job)
    if is_new:
        description = {"task": task, "params": params, "lane": lane, "keep": keep}
        write_json(job.folder / "job.json", description | {"slot": f"{task} {slot}"})
    if job.is_aside:
        retry(job)
    attend(job)
    return job


def set_aside(
    study_folder: Path, task: str, *, slot: str | None = None, but: Job | None = None
) -> None:
    """Stop the jobs whose results nobody may want now. `submit` resumes one that is wanted."""
    for job in jobs_of(study_folder, task):
        in_slot = slot is None or job.description["slot"] == f"{task} {slot}"
        if in_slot and job.status.active and not (but and but.folder == job.folder):
            job.set_aside()


def attend(job: Job) -> Status:
    """The job's status. Call it while waiting: it also replaces a worker that has died."""
    status = job.status
    if status.active:
        lane = job.description["lane"]
        ticket = queue_folder(lane) / job.id
        if not ticket.exists():
            ticket.touch()
        warm(lane)
    return status


def retry(job: Job) -> None:
    """Run a failed or cancelled job again. It finds its caches and checkpoints as it left them."""
    for name in ("status.json", "attempts", "aside", "cancel"):
        (job.folder / name).unlink(missing_ok=True)
    attend(job)


def warm(lane: Lane) -> None:
    """Start the lane's worker ahead of need: importing PyTorch takes seconds."""
    root = workspace_root()
    with _lock:
        worker = _workers.get((root, lane))
        if worker is not None and worker.poll() is None:
            return
        package_parent = str(Path(__file__).parents[2])
        paths = [package_parent, *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = {
            "NUMBA_CACHE_DIR": str(root / "numba"),
            **os.environ,
            "OOD_LENS_WORKSPACE": str(root),
            "PYTHONPATH": os.pathsep.join(paths),
        }
        # The worker ends when its stdin closes, so it never outlives the app, however that ends.
        _workers[root, lane] = subprocess.Popen(
            [sys.executable, "-P", "-m", "ood_engine.workspace.worker", lane],
            stdin=subprocess.PIPE,
            env=environment,
        )


def stop_workers() -> None:
    with _lock:
        while _workers:
            _workers.popitem()[1].communicate()


def queue_folder(lane: str) -> Path:
    folder = workspace_root() / "queue" / lane
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def lane_lock(lane: str) -> FileLock:
    """Held while a job runs, since several apps may share a workspace."""
    return FileLock(queue_folder(lane).with_suffix(".lock"))
