"""What earlier releases wrote opens whole. `stored/N` is in format version N: never remake it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from ood_engine import Detector
from ood_engine.storage import bundle
from ood_engine.workspace import study

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", range(1, bundle.FORMAT_VERSION + 1))
def test_a_detector_judges_as_it_did(version, monkeypatch):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")
    folder = STORED / str(version)
    found = Detector.load(folder / "discs.detector").score(folder / "discs.npz")
    expected = pd.read_csv(folder / "scores.csv", dtype=Detector.COLUMNS)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-2)


@pytest.mark.parametrize("version", range(1, study.FORMAT_VERSION + 1))
def test_a_study_keeps_its_sets_settings_and_marks(version, workspace):
    (workspace / "studies/kept").mkdir(parents=True)
    shutil.copy(STORED / str(version) / "study.json", workspace / "studies/kept")
    kept = study.Study.load("kept")
    assert (kept.name, kept.model, kept.method, kept.false_alarm) == ("Fruit", "Plain", "knn", 0.02)
    assert (kept.options, kept.marks) == ({"knn": {"k": 3}}, {"0f" * 16: "novel"})
    assert [(spec.name, spec.role) for spec in kept.sets] == [
        ("reference", "reference"),
        ("digits", "novel"),
    ]
    assert kept.sets[0].open().items[-1][:2] == ("a.png", "Shirt")
