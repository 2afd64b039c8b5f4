import numpy as np
import pytest

from ood_engine import Detector
from ood_engine.evaluation import evaluate
from ood_engine.workspace import analyse, analysis, runner
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.operating import operating_points
from ood_engine.workspace.study import Study
from ood_engine.workspace.verdicts import Verdicts
from tests.samples import clusters, shapes_study, write_features


@pytest.fixture
def analysed(monkeypatch):
    """Runs a study's analysis in this process, and returns its job."""
    monkeypatch.setattr(runner, "warm", lambda lane: None)

    def run(study):
        analyse.run(job := analysis.request(study))
        return job

    return run


@pytest.mark.parametrize("method", ["auto", "energy", "knn"])
def test_the_app_and_the_engine_agree(method, analysed, shapes):
    found = Analysis(analysed(shapes_study(shapes)))
    verdicts = Verdicts(found, found.methods[method], 0.1)
    detector = Detector.fit(shapes / "reference", shapes / "tiny.model", method, 0.1)
    expected = evaluate(detector, shapes / "known", {"novel": shapes / "novel"})
    assert verdicts.threshold == pytest.approx(detector.threshold)
    assert verdicts.accuracy == expected["accuracy"]
    assert verdicts.share_flagged(verdicts.known) == expected["false_alarm_rate"]
    assert verdicts.separations()["novel"].auroc == expected["novel"]["novel"]["auroc"]
    exported = verdicts.detector().score([shapes / "known", shapes / "novel"])
    np.testing.assert_allclose(exported.score, verdicts.scores[verdicts.judged], rtol=1e-4)


def test_each_stop_of_the_slider_equals_verdicts_at_its_rate(analysed, shapes):
    found = Analysis(analysed(shapes_study(shapes)))
    method = found.methods["energy"]
    for stop in operating_points(Verdicts(found, method, 0.05)):
        there = Verdicts(found, method, stop["rate"])
        assert (stop["flagged"], stop["headline"]) == (there.flagged.sum(), there.headline())


def test_scores_show_while_a_set_is_still_being_scored(analysed, shapes, monkeypatch):
    study, seen = shapes_study(shapes), []
    stream = analyse.encode_stream

    def watching(*arguments):
        seen.append(analysis.partial_scores(analysis.request(study), "knn"))
        return stream(*arguments)

    monkeypatch.setattr(analyse, "encode_stream", watching)
    found = Analysis(analysed(study))
    assert [list(sets) for sets in seen] == [[], [("known", "known")]]
    assert np.array_equal(
        seen[1]["known", "known"], found.methods["knn"].scores[found.in_set("known")]
    )


def test_reference_images_in_an_evaluation_set_are_left_out(analysed, shapes):
    study = shapes_study(shapes)
    study.add_source("known", str(shapes / "reference/red"))
    found = Analysis(analysed(study))
    verdicts = Verdicts(found, found.methods["auto"], 0.05)
    assert (found.in_role("known").sum(), verdicts.known.sum()) == (100, 60)


@pytest.mark.parametrize("sizes", [[2], [1, 1], [1, 1, 1], [3, 1], [2, 2, 2], [9], [1] * 12])
def test_every_method_copes_with_a_tiny_reference(sizes, analysed, tmp_path):
    study = Study.create("tiny")
    study.add_source("reference", str(write_features(tmp_path / "a.npz", *clusters(sizes))))
    study.add_source("incoming", str(write_features(tmp_path / "b.npz", clusters([4], seed=1)[0])))
    found = Analysis(analysed(study))
    for method in found.methods.values():
        assert np.isfinite(method.scores).all(), method.name
        assert len(method.calibration.scores) == sum(sizes)
