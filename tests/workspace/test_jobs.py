import time

import psutil
import pytest
from filelock import FileLock

from ood_engine import UserError
from ood_engine.workspace import analyse, analysis, runner, worker
from ood_engine.workspace import study as studies
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.jobs import jobs_of
from ood_engine.workspace.study import Study
from tests import samples
from tests.inputs import full_disk

TASK = "workspace.analyse:run"


@pytest.fixture
def submit(monkeypatch):
    """Submits a job whose task is a function of the test's, and starts no worker."""
    study = Study.create("Jobs")
    monkeypatch.setattr(runner, "warm", lambda lane: None)

    def submitted(number=0, task=lambda job: job.progress("Working", 0, 1), **options):
        monkeypatch.setattr(analyse, "run", task)
        return runner.submit(study.folder, TASK, {"number": number}, **options)

    return submitted


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_asking_twice_gives_one_job_that_runs_once(submit):
    runs = []
    for _ in range(2):
        worker.run(job := submit(task=runs.append))
    assert len(runs) == 1 and job.status.state == "done"
    assert submit(1).id != job.id


@pytest.mark.parametrize("error", [UserError("No\nimages."), ZeroDivisionError("No images.")])
def test_a_failure_is_one_line_and_can_be_retried(submit, error):
    def failing(job):
        raise error

    worker.run(job := submit(task=failing))
    assert (job.status.state, job.status.error) == ("failed", "No images.")
    assert submit().status.state == "failed"
    runner.retry(job)
    worker.run(job)
    assert job.status.state == "done"


def test_cancel_stops_a_task_at_its_next_report_until_it_is_resumed(submit):
    steps = []

    def cancelled_midway(job):
        for step in range(5):
            job.progress(f"Step {step}", step, 5)
            steps.append(step)
            if len(steps) == 2:
                job.cancel()

    worker.run(job := submit(task=cancelled_midway))
    assert steps == [0, 1] and submit(task=cancelled_midway).status.state == "cancelled"
    runner.retry(job)
    worker.run(job)
    assert steps[2:] == [0, 1, 2, 3, 4] and job.status.state == "done"


def test_a_superseded_job_steps_aside_until_it_is_wanted_again(submit):
    other = submit(9, slot="other")
    first, second = submit(1, supersede=True), submit(2, supersede=True)
    assert [job.status.active for job in (other, first, second)] == [True, False, True]
    submit(1, supersede=True)
    assert [job.status.active for job in (other, first, second)] == [True, True, False]
    runner.set_aside(first.folder.parents[1], TASK, but=first)
    assert [job.status.active for job in (other, first, second)] == [False, True, False]


def test_only_the_latest_results_are_kept(submit):
    for number in range(4):
        worker.run(job := submit(number, keep=2))
        time.sleep(0.02)  # file times are coarse
    assert [kept.params["number"] for kept in jobs_of(job.folder.parents[1], TASK)] == [3, 2]


def test_deleting_the_study_ends_its_job(submit):
    def deleted_midway(job):
        studies.delete(job.study_id)
        job.progress("Working", 0, 1)

    worker.run(job := submit(task=deleted_midway))
    job.cancel()
    assert not job.folder.parents[1].exists()


def test_an_analysis_goes_on_after_a_full_disk(shapes, monkeypatch):
    monkeypatch.setattr(runner, "warm", lambda lane: None)
    job = analysis.request(samples.shapes_study(shapes))
    with full_disk(100_000):
        worker.run(job)
    assert job.status.state == "failed" and not list(job.folder.glob("*.part"))
    runner.retry(job)
    worker.run(job)
    assert len(Analysis.open(job.id).rows) == 210


def test_a_killed_worker_is_replaced_and_its_job_goes_on(shapes, workspace):
    before = set(psutil.Process().children())
    try:
        # Holding the cache's lock keeps the worker in the middle of the job.
        with FileLock(workspace / "features.lock"):
            job = analysis.request(samples.shapes_study(shapes))
            until(lambda: runner.attend(job).stage == "Reading the reference")
            (process,) = set(psutil.Process().children()) - before
            process.kill()
        until(lambda: not runner.attend(job).active)
    finally:
        runner.stop_workers()
    assert job.status.state == "done" and len(Analysis.open(job.id).rows) == 210
