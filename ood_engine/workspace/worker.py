"""The worker process: `python -m ood_engine.workspace.worker LANE` runs that lane's jobs."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import threading
import time
import traceback

from ood_engine.errors import UserError, one_line
from ood_engine.workspace.jobs import Cancelled, Job, Status
from ood_engine.workspace.runner import lane_lock, queue_folder

_MOST_ATTEMPTS = 3
_GRACE = 3  # seconds for a cancelled task to stop by itself
# What each lane imports, and so has ready, before its first job.
_PRELOAD = {"main": "ood_engine.workspace.analyse", "long": "ood_engine.workspace.analyse"}


def serve(lane: str) -> None:
    if lane == "map" and sys.platform != "win32":
        os.nice(10)  # compiling UMAP takes minutes, and only what the pages leave over
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C ends the app, and that ends this
    threading.Thread(target=_exit_with_app, daemon=True).start()
    if lane in _PRELOAD:
        importlib.import_module(_PRELOAD[lane])
    lock = lane_lock(lane)
    while True:
        with lock:
            # Newest first: that is the one somebody is looking at.
            ticket = max(queue_folder(lane).iterdir(), key=os.path.getmtime, default=None)
            if ticket is not None:
                run(Job.by_id(ticket.name))
                ticket.unlink()
        time.sleep(0.05)


def run(job: Job) -> None:
    if not job.status.active:
        return
    ended = threading.Event()
    threading.Thread(target=_enforce_cancel, args=(job, ended), daemon=True).start()
    try:
        _count_attempt(job)
        job.set_status(Status("running", "Starting"))
        module, _, function = job.description["task"].partition(":")
        getattr(importlib.import_module(f"ood_engine.{module}"), function)(job)
        outcome = Status("done")
    except Cancelled:
        return
    except Exception as error:
        if not isinstance(error, UserError | OSError):
            traceback.print_exc()
        outcome = Status("failed", error=one_line(error), error_type=type(error).__name__)
    finally:
        ended.set()
    # On a full disk this fails too, and the job is tried again until there is room.
    with contextlib.suppress(OSError):
        if job.exists:
            job.set_status(outcome)
            job.prune_older()


def _count_attempt(job: Job) -> None:
    """A job whose worker was killed goes on by itself, but not for ever."""
    with (job.folder / "attempts").open("ab") as attempts:
        if attempts.tell() >= _MOST_ATTEMPTS:
            raise UserError("The work was cut off several times, perhaps for lack of memory.")
        attempts.write(b".")


def _enforce_cancel(job: Job, ended: threading.Event) -> None:
    while not ended.wait(0.2):
        if job.cancelled and not ended.wait(_GRACE) and job.cancelled:  # it may have been resumed
            os._exit(1)


def _exit_with_app() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # imports are a fifth quicker for it
    serve(sys.argv[1])
