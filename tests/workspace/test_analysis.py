import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from ood_engine import Detector, evaluate
from ood_engine.calibration import fitting
from ood_engine.data.roles import Role
from ood_engine.workspace.jobs import task
from ood_engine.workspace.results import exports
from ood_engine.workspace.results.operating_points import operating_points
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import store
from ood_engine.workspace.tasks.analysis import run
from ood_engine.workspace.tasks.analysis.request import scores_so_far
from ood_engine.workspace.tasks.share import MakeReport
from tests.samples import clusters, shapes_study, write_features
from tests.workspace.helpers import add, analysed, current, result


@pytest.mark.parametrize("method", ["auto", "energy", "knn"])
def test_the_app_and_the_engine_agree(method, study, shapes):
    verdicts = analysed(study, method)
    detector = Detector.fit(shapes / "reference", shapes / "tiny.model", method)
    expected = evaluate(detector, shapes / "known", {"novel": shapes / "novel"})
    assert verdicts.threshold == pytest.approx(detector.threshold)
    assert verdicts.figures().items() <= expected.items()
    exported = verdicts.detector().score([shapes / "known", shapes / "novel"])
    np.testing.assert_allclose(exported.score, verdicts.scores[verdicts.judged], rtol=1e-4)


def test_each_stop_of_the_slider_equals_verdicts_at_its_rate(study):
    verdicts = analysed(study, "energy")
    for stop in operating_points(verdicts):
        there = StudyVerdicts.of(verdicts.analysis, verdicts.method, stop["rate"])
        assert (stop["flagged"], stop["headline"]) == (there.flagged.sum(), there.headline())


def test_scores_show_while_a_set_is_still_being_scored(study, monkeypatch):
    seen, judge_images = [], run.judge_images

    def watching(*arguments):
        seen.append(scores_so_far(current(study).analysing, "knn"))
        return judge_images(*arguments)

    monkeypatch.setattr(run, "judge_images", watching)
    verdicts, known = analysed(study, "knn"), study.with_role("known")[0].id
    assert [list(sets) for sets in seen] == [[], [known]]
    assert np.array_equal(seen[1][known], verdicts.known_scores)


def test_new_images_to_judge_and_new_names_refit_nothing(study, shapes, monkeypatch):
    before = analysed(study)
    monkeypatch.setattr(fitting, "fit", lambda *_, **__: pytest.fail("it was fitted again"))
    with store.edit(study.id) as changed:
        changed.rename(changed.sets[2].id, "strangers")
        changed.rename(changed.model_id, "mine")
    renamed = analysed(study)
    assert renamed.analysis.id == before.analysis.id
    assert list(renamed.separations()) == ["strangers"]
    add(study, "incoming", shapes / "novel/white")
    assert analysed(study).judged.sum() == 90 + 15


def test_a_getter_starts_no_work(study):
    assert current(study).verdicts() is None
    assert not (study.folder / "jobs").exists()


def test_results_do_not_outlive_the_code_that_made_them(study, monkeypatch):
    before = analysed(study).analysis
    monkeypatch.setattr(task, "_engine_version", lambda: "edited")
    assert current(study).verdicts() is None
    assert analysed(study).analysis.id != before.id
    assert not before.fit.model_file.exists()


def test_seen_images_and_copies_are_left_out_of_the_figures(study, shapes, tmp_path):
    add(study, "known", shapes / "reference/red")
    add(study, "known", shutil.copytree(shapes / "known", tmp_path / "again"))
    verdicts = analysed(study)
    assert (verdicts.analysis.in_role(Role.KNOWN).sum(), verdicts.known.sum()) == (160, 60)
    assert (len(verdicts.figures()["overlap"]), verdicts.figures()["copies"]) == (40, 60)
    table = pd.read_csv(
        io.BytesIO(exports.csv(verdicts.table(np.flatnonzero(verdicts.judged), {})))
    )
    assert table.left_out.isna().sum() == 90


@pytest.mark.parametrize("strangers", [6, 0])
def test_the_report_counts_reference_photos_among_incoming_ones(study, shapes, tmp_path, strangers):
    (today := tmp_path / "today").mkdir()
    for file in sorted(shapes.glob("novel/white/*"))[:strangers]:
        shutil.copy(file, today)
    for file in sorted(shapes.glob("reference/red/*"))[:7]:
        shutil.copy(file, today)
    add(study, "incoming", today, "today")
    verdicts = analysed(study, "knn")
    assert verdicts.count(verdicts.analysis.in_set("today")) == (strangers, strangers + 7)
    report = result(study, MakeReport.of(verdicts, "Title")).file.read_text("utf-8")
    assert re.search(rf">today<br>.*?<small>{strangers} of {strangers + 7}<", report, re.DOTALL)


def test_a_set_whose_files_are_gone_is_named_and_stops_no_other(study, shapes, tmp_path):
    add(study, "incoming", shutil.copytree(shapes / "novel", tmp_path / "today"), "today")
    (tmp_path / "today").rename(tmp_path / "moved")
    verdicts = analysed(study)
    assert "no file or folder" in verdicts.analysis.problems["today"]
    assert verdicts.counted.sum() == 90
    (tmp_path / "moved").rename(tmp_path / "today")
    assert analysed(study).counted.sum() == 120


def test_classes_count_however_they_are_spelt_and_a_strange_one_is_named(shapes, tmp_path):
    study, known = shapes_study(shapes, ["reference"]), tmp_path / "known"
    for colour, folder in {"red": "Red", "green": "green", "blue": "azure"}.items():
        shutil.copytree(shapes / "known" / colour, known / folder)
    add(study, "known", known)
    verdicts = analysed(study)
    assert verdicts.accuracy == 1
    (warning,) = verdicts.warnings()
    assert "leaves out 20 known images" in warning and "azure" in warning


@pytest.mark.parametrize("sizes", [[2], [1, 1], [1, 1, 1], [3, 1], [2, 2, 2], [9], [1] * 12])
def test_every_method_copes_with_a_tiny_reference(sizes, tmp_path):
    study = store.create("tiny")
    add(study, "reference", write_features(tmp_path / "a.npz", *clusters(sizes)))
    add(study, "incoming", write_features(tmp_path / "b.npz", clusters([4], seed=1)[0]))
    for method in analysed(study).analysis.methods.values():
        assert np.isfinite(method.scores).all(), method.name
        assert len(method.calibration.scores) == sum(sizes)
