import pytest

from ood_engine.corruptions.catalogue import grid
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.robustness import Pace, Plan, TimeModel, timing
from tests.workspace.helpers import analysed


@pytest.fixture
def verdicts(study, monkeypatch, no_workers):
    """Of a model that takes 10 ms an image."""
    monkeypatch.setattr(TimeModel, "run", lambda task, job: Pace(0.01))
    found = analysed(study, "knn")
    runner.result_of(timing(found.analysis))
    return found


def queued(plan):
    runner.start(plan.job)
    return plan.job


def test_a_long_sweep_is_priced_and_starts_with_a_part_of_its_sample(verdicts):
    plan = Plan(verdicts, grid(), 50)
    assert plan.seconds == pytest.approx(75 * (50 + 30) * 0.01)
    assert plan.quick().known.tolist() == plan.known[:16].tolist()
    assert plan.within(40).images == 25
    assert plan.job.task.lane == "long"
    assert Plan(verdicts, grid(["fog"]), 16).job.task.lane == "main"


def test_a_sweep_that_nobody_sees_any_more_steps_aside(verdicts):
    other = verdicts.with_method("energy")
    large, beside = queued(Plan(verdicts, grid(), 50)), queued(Plan(other, grid(["fog"]), 50))
    jobs = [large, beside, queued(Plan(verdicts, grid(["fog"]), 50))]
    queued(Plan(verdicts, grid(), 25))
    assert [job.status.active for job in jobs] == [False, True, True]


def test_another_rate_needs_no_new_sweep(verdicts):
    strict = Plan(verdicts, grid(["fog"]), 500)
    runner.result_of(strict.job)
    lenient = Plan(StudyVerdicts.of(verdicts.analysis, verdicts.method, 0.4), grid(["fog"]), 500)
    assert lenient.job.done
    for plan in (strict, lenient):
        clean = plan.verdicts.count(plan.verdicts.known).share
        assert plan.sweep.table.false_alarm_rate[0] == pytest.approx(clean)
