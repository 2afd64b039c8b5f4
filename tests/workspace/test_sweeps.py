import pytest

from ood_engine.corruptions.catalogue import grid
from ood_engine.storage.files import write_json
from ood_engine.workspace import analysis as analyses
from ood_engine.workspace import runner, worker
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.sweeps import Plan, timing
from ood_engine.workspace.verdicts import Verdicts
from tests import samples


@pytest.fixture
def verdicts(shapes, monkeypatch):
    """Of a model that takes 10 ms an image. No worker runs the jobs that are queued."""
    monkeypatch.setattr(runner, "warm", lambda lane: None)
    job = analyses.request(samples.shapes_study(shapes))
    worker.run(job)
    analysis = Analysis.open(job.id)
    write_json(timing(analysis).folder / "pace.json", 0.01)
    return Verdicts(analysis, analysis.methods["knn"], 0.05)


def test_a_long_sweep_is_priced_and_starts_with_a_part_of_its_sample(verdicts):
    plan = Plan(verdicts, grid(), 50)
    assert plan.seconds == pytest.approx(75 * (50 + 30) * 0.01)
    assert plan.quick().known.tolist() == plan.known[:16].tolist()
    assert plan.within(40).images == 25
    assert plan.submit().description["lane"] == "long"
    assert Plan(verdicts, grid(["fog"]), 16).submit().description["lane"] == "main"


def test_a_sweep_that_nobody_sees_any_more_steps_aside(verdicts):
    other = Verdicts(verdicts.analysis, verdicts.analysis.methods["energy"], 0.05)
    large, beside = Plan(verdicts, grid(), 50).submit(), Plan(other, grid(["fog"]), 50).submit()
    jobs = [large, beside, Plan(verdicts, grid(["fog"]), 50).submit()]
    Plan(verdicts, grid(), 25).submit()
    assert [job.status.active for job in jobs] == [False, True, True]


def test_another_rate_needs_no_new_sweep(verdicts):
    strict = Plan(verdicts, grid(["fog"]), 500)
    worker.run(strict.submit())
    lenient = Plan(Verdicts(verdicts.analysis, verdicts.method, 0.4), grid(["fog"]), 500)
    assert lenient.done
    for plan in (strict, lenient):
        clean = plan.verdicts.share_flagged(plan.verdicts.known)
        assert plan.sweep.table.false_alarm_rate[0] == pytest.approx(clean)
