import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import psutil
import pytest
from filelock import FileLock

from ood_engine import UserError
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job, jobs_of
from ood_engine.workspace.jobs.task import Task
from ood_engine.workspace.study import store
from tests.inputs import full_disk
from tests.workspace.helpers import analysed, current


@dataclass(frozen=True)
class Found:
    array: np.ndarray
    table: pd.DataFrame


@dataclass(frozen=True)
class Work(Task[Found]):
    number: int = 0
    line: str = ""
    keep = 2
    supersedes = True

    @property
    def slot(self):
        return self.line

    @staticmethod
    def step(job):
        job.progress("Working", 0, 1)

    def run(self, job):
        Work.step(job)
        return Found(np.arange(self.number), pd.DataFrame({"name": ["a", "é"]}))


@pytest.fixture
def submit(monkeypatch, no_workers):
    """Queues a job that calls a function of the test's."""
    study, usual = store.create("Jobs"), Work.step

    def submitted(number=0, line="", step=usual):
        monkeypatch.setattr(Work, "step", step)
        runner.start(job := Job(study.id, Work(number, line)))
        return job

    return submitted


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_asking_twice_gives_one_job_that_runs_once(submit):
    runs = []
    for _ in range(2):
        runner.run_here(job := submit(step=runs.append))
    assert len(runs) == 1 and job.done
    assert submit(1).id != job.id


@pytest.mark.parametrize("size", [3, 2_000_000])
def test_a_job_is_found_by_its_id_with_its_typed_task_and_result(submit, size):
    runner.run_here(job := submit(size))
    again = Job.by_id(job.id)
    assert again.task == Work(size)
    assert np.array_equal(again.result().array, np.arange(size))
    assert again.result().table.name.tolist() == ["a", "é"]


@pytest.mark.parametrize("error", [UserError("No\nimages."), ZeroDivisionError("No images.")])
def test_a_failure_is_one_line_and_can_be_retried(submit, error):
    def failing(job):
        raise error

    runner.run_here(job := submit(step=failing))
    assert (job.status.state, job.status.error) == ("failed", "No images.")
    assert submit().status.state == "failed"
    runner.retry(job)
    runner.run_here(job)
    assert job.done


def test_cancel_stops_a_task_at_its_next_report_until_it_is_resumed(submit):
    steps = []

    def cancelled_midway(job):
        for step in range(5):
            job.progress(f"Step {step}", step, 5)
            steps.append(step)
            if len(steps) == 2:
                job.cancel()

    runner.run_here(job := submit(step=cancelled_midway))
    assert steps == [0, 1] and submit(step=cancelled_midway).status.state == "cancelled"
    runner.retry(job)
    runner.run_here(job)
    assert steps[2:] == [0, 1, 2, 3, 4] and job.done


def test_a_superseded_job_steps_aside_until_it_is_wanted_again(submit):
    other, first, second = submit(9, "other"), submit(1), submit(2)
    assert [job.status.active for job in (other, first, second)] == [True, False, True]
    submit(1)
    assert [job.status.active for job in (other, first, second)] == [True, True, False]
    runner.set_aside_others(first)
    assert [job.status.active for job in (other, first, second)] == [False, True, False]


def test_only_the_latest_results_are_kept(submit):
    for number in range(4):
        runner.run_here(job := submit(number))
        time.sleep(0.02)  # file times are coarse
    assert [kept.task.number for kept in jobs_of(job.study_id, Work)] == [3, 2]


def test_deleting_the_study_ends_its_job(submit):
    runner.run_here(job := submit(step=lambda job: store.delete(job.study_id)))
    job.cancel()
    with pytest.raises(UserError, match="has been deleted"):
        runner.start(job)
    assert not job.folder.parents[1].exists()


def test_an_analysis_goes_on_after_a_full_disk(study, no_workers):
    runner.start(job := current(study).analysing)
    with full_disk(100_000):
        runner.run_here(job)
    assert job.status.state == "failed" and not list(study.folder.rglob("*.part"))
    runner.retry(job)
    assert len(analysed(study).rows) == 210


def test_a_killed_worker_is_replaced_and_its_job_goes_on(study, workspace):
    before = set(psutil.Process().children())
    try:
        # Holding the cache's lock keeps the worker in the middle of the job.
        with FileLock(workspace / "features.lock"):
            job = current(study).analysing
            until(lambda: runner.start(job).stage == "Reading the reference")
            (process,) = set(psutil.Process().children()) - before
            process.kill()
        until(lambda: not runner.start(job).active)
    finally:
        runner.stop_workers()
    assert len(current(study).verdicts().rows) == 210


def test_a_worker_ends_with_its_app_however_that_ends():
    app = "from ood_engine.workspace.jobs import runner; runner.warm('map'); input('\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", app], **pipes) as process:
        process.stdout.readline()
        (worker,) = psutil.Process(process.pid).children()
        process.kill()
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_work_that_was_left_goes_on_when_the_app_starts(submit, monkeypatch):
    submit()
    warmed = []
    monkeypatch.setattr(runner, "warm", warmed.append)
    runner.resume()
    assert warmed == ["main"]


def test_an_update_under_a_running_app_asks_for_a_restart(monkeypatch):
    Task.version()
    monkeypatch.setattr("importlib.metadata.version", lambda library: "a newer one")
    with pytest.raises(UserError, match="updated while it was running"):
        runner.start(Job(store.create("Jobs").id, Work()))
