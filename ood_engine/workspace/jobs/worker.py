"""The worker process, which runs the jobs of one lane for as long as the app lives."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import threading
import time
from typing import Any

from filelock import FileLock

from ood_engine.errors import UserError
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job

_GRACE = 3  # seconds for a cancelled task to stop by itself
_running: list[Job[Any]] = []


def serve(lane: str, app_lock: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C ends the app, and that ends this
    threading.Thread(target=_exit_with_app, args=[app_lock], daemon=True).start()
    importlib.import_module("ood_engine.workspace.tasks.analysis.run")  # and so PyTorch
    queue = runner.queue_folder(lane)
    turn = FileLock(queue.with_suffix(".lock"))  # several apps may share a workspace
    while True:
        with turn:
            # Newest first: that is the one somebody is looking at.
            if ticket := max(queue.iterdir(), key=os.path.getmtime, default=None):
                with contextlib.suppress(UserError):  # the job is gone
                    _run(Job.by_id(ticket.name))
                ticket.unlink()
        time.sleep(0.05)


def _run(job: Job[Any]) -> None:
    ended = threading.Event()
    threading.Thread(target=_enforce_cancel, args=(job, ended), daemon=True).start()
    _running.append(job)
    try:
        runner.run_here(job)
    finally:
        _running.clear()
        ended.set()


def _enforce_cancel(job: Job[Any], ended: threading.Event) -> None:
    while not ended.wait(0.2):
        if job.cancelled and not ended.wait(_GRACE) and job.cancelled:  # it may have been resumed
            os._exit(1)


def _exit_with_app(app_lock: str) -> None:
    """End this process once the app has let go of its lock.

    Waiting on a pipe instead would make importing NumPy hang on Windows.
    """
    with FileLock(app_lock).acquire(poll_interval=0.2):
        pass
    with contextlib.suppress(OSError):
        for job in _running:  # closing the app is no failed attempt
            (job.folder / "attempts").unlink()
        os.unlink(app_lock)
    os._exit(0)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # imports are a fifth quicker for it
    serve(*sys.argv[1:])
