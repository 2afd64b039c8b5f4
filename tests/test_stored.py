"""What earlier releases wrote opens whole. `stored/N` is in format version N: never remake it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood_engine import Detector
from ood_engine.calibration import fitting
from ood_engine.calibration.strangers import Strangers
from ood_engine.storage import bundle
from ood_engine.storage.files import read_json
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.study import review, store
from ood_engine.workspace.tasks import train
from ood_engine.workspace.tasks.table.request import read_rows
from tests.workspace.helpers import analysed

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", sorted(folder.name for folder in STORED.iterdir()))
def test_a_detector_judges_as_it_did(version, monkeypatch):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")
    folder = STORED / version
    found = Detector.load(folder / "discs.detector").score(folder / "discs.npz")
    expected = pd.read_csv(folder / "scores.csv", dtype=Detector.COLUMNS)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-2)


@pytest.fixture
def released(workspace):
    """A workspace of release 816f4af, moved here, with detectors that it exported."""
    shutil.unpack_archive(STORED / "1/workspace.zip", workspace)
    return workspace


def test_a_study_keeps_its_sets_settings_and_marks(workspace):
    (workspace / "studies/kept").mkdir(parents=True)
    shutil.copy(STORED / "1/study.json", workspace / "studies/kept")
    kept = store.load("kept")
    assert (kept.name, kept.model.name) == ("Fruit", "Plain")
    assert (kept.method, kept.false_alarm) == ("knn", 0.02)
    assert (kept.options, kept.marks) == ({"knn": {"k": 3}}, {"0f" * 16: "novel"})
    assert [(each.name, each.role) for each in kept.sets] == [
        ("reference", "reference"),
        ("digits", "novel"),
    ]
    assert kept.sets[0].open().items[-1][:2] == ("a.png", "Shirt")
    assert store.load("kept") == kept


@pytest.mark.parametrize("name", ["tiny-auto", "tiny-overlap", "trained-auto"])
def test_an_exported_detector_judges_as_it_did(released, name):
    sets = store.load("discs").sets
    detector = Detector.load(released / f"detectors/{name}.detector")
    found = detector.score(sets[2].open().items + sets[1].open().items).drop(columns="path")
    expected = pd.read_csv(released / f"detectors/{name}.csv", dtype=Detector.COLUMNS)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-2, atol=1e-3)


def test_a_whole_study_scores_as_it_did_with_each_model_and_with_overlap(released, monkeypatch):
    # That release fitted on every reference image, however odd.
    nobody = np.empty(0, int)
    monkeypatch.setattr(fitting, "find_strangers", lambda *_: Strangers(nobody, nobody))
    study = store.load("discs")
    expected = read_json(released / "knn-scores.json")
    assert [model.base for model in study.models] == [None, study.models[0].id]
    for model in study.models:
        verdicts = analysed(study, model_id=model.id)
        assert verdicts.scores[verdicts.judged] == pytest.approx(expected[model.name], abs=1e-3)
        assert verdicts.analysis.reference_labels.count("lemon") == 5
        assert len(verdicts.calibration.scores) == 24
        assert verdicts.analysis.methods["overlap"].marked.sum() == 3
    assert study.calibration.is_recalibration
    assert read_rows(study.table)[study.table.label].tolist() in ([0, 0, 1], ["0", "0", "1"])


def test_its_additions_and_marks_can_still_be_undone(released):
    states = []
    while step := review.last_step(study := store.load("discs")):
        states.append((len(study.marks), len(study.reference.open())))
        review.undo("discs", step.id)
    assert states == [(5, 80), (3, 80), (3, 78), (0, 78)]
    assert len(study.reference.open()) == 75


def test_its_cancelled_run_goes_on_from_its_checkpoint(released):
    study = store.load("discs")
    (run,) = study.runs
    before = bundle.read(study.run_folder(run.id) / "checkpoint", "checkpoint")[0]["history"]
    runner.result_of(train.job_of(study, run))
    losses = train.trained_models(store.load("discs"))[run.id]["history"]
    assert len(losses) == 6 and losses[: len(before)] == before
