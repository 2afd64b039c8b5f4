import dataclasses
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ood_engine import Detector, ModelSpec, UserError, judge, write_report
from ood_engine.calibration.fitting import NeedsCalibration
from ood_engine.data import content
from ood_engine.evaluation import evaluate
from ood_engine.explain.audit import audit
from ood_engine.models.model import Model
from ood_engine.scorers import SCORERS
from tests.samples import bursts, clusters, write_features


def test_flags_novel_pictures_and_names_known_ones(detector, shapes):
    known, novel = detector.score(shapes / "known"), detector.score(shapes / "novel")
    assert list(known.columns) == ["path", "prediction", "score", "p_value", "flagged", "error"]
    assert known.prediction.tolist() == ["blue"] * 20 + ["green"] * 20 + ["red"] * 20
    assert known.flagged.mean() < 0.15
    assert novel.flagged.all()
    assert (known.flagged == (known.p_value <= 0.05)).all()


def test_paths_zips_pil_images_and_arrays_score_alike(detector, shapes, tmp_path):
    paths = sorted((shapes / "novel").rglob("*.png"))
    pictures = [Image.open(path) for path in paths]
    zipped = shutil.make_archive(tmp_path / "novel", "zip", shapes / "novel")
    expected = detector.score(shapes / "novel").score
    for source in (paths, zipped, pictures, np.stack(pictures)):
        np.testing.assert_allclose(detector.score(source, cached=False).score, expected, rtol=0.02)


def test_an_unreadable_file_keeps_its_row(detector, shapes, tmp_path):
    (tmp_path / "cut.png").write_bytes((shapes / "known/red/red_000.png").read_bytes()[:200])
    table = detector.score(
        [tmp_path / "cut.png", shapes / "known/red/red_000.png", tmp_path / "no"]
    )
    assert table.error.notna().tolist() == table.flagged.isna().tolist() == [True, False, True]
    assert table.score.isna().tolist() == [True, False, True]
    assert "damaged" in table.error[0]


@pytest.mark.parametrize("method", [n for n, s in SCORERS.items() if s.candidate or n == "auto"])
def test_a_saved_detector_gives_identical_rows(method, tmp_path):
    reference = write_features(tmp_path / "reference.npz", *clusters([15] * 3))
    queries = write_features(tmp_path / "queries.npz", clusters([5] * 5, seed=1)[0])
    detector = Detector.fit(reference, method=method)
    detector.save(tmp_path / "saved.detector")
    loaded = Detector.load(tmp_path / "saved.detector")
    pd.testing.assert_frame_equal(loaded.score(queries), detector.score(queries), check_exact=True)


@pytest.mark.parametrize("method", ["knn", "mahalanobis++", "msp"])
@pytest.mark.parametrize("shots", [1, 6], ids=["independent", "in bursts"])
def test_the_false_alarm_rate_holds(method, shots, tmp_path):
    features, labels, _ = bursts(scenes=300 // shots, shots=shots)
    detector = Detector.fit(write_features(tmp_path / "a.npz", features, labels), method=method)
    unseen = write_features(tmp_path / "b.npz", bursts(scenes=1000, shots=1, seed=7)[0])
    low, high = (0.035, 0.065) if shots == 1 else (0.02, 0.08)
    assert low < detector.score(unseen).flagged.mean() < high


def test_exact_duplicates_count_once(tmp_path):
    features, labels = clusters([20, 20])
    once = Detector.fit(write_features(tmp_path / "a.npz", features, labels))
    thrice = Detector.fit(
        write_features(tmp_path / "b.npz", np.tile(features, (3, 1)), [*labels] * 3)
    )
    assert np.array_equal(once.calibration.scores, thrice.calibration.scores)


def test_a_flat_folder_is_one_class(shapes):
    detector = Detector.fit(shapes / "reference/red", shapes / "tiny.model")
    table = detector.score(shapes / "known/blue")
    assert table.flagged.all()
    assert table.prediction.isna().all()


def test_too_few_images_for_the_rate_are_refused(shapes):
    with pytest.raises(UserError, match=r"at least 999 known images.*there are 120"):
        Detector.fit(shapes / "reference", shapes / "tiny.model", "knn", false_alarm=0.001)


class TestOwnClassifier:
    @pytest.fixture
    def with_logits(self, tmp_path):
        def write(name, seed):
            features, labels = clusters([30] * 3, seed=seed)
            return write_features(tmp_path / name, features, labels, logits=np.eye(3)[labels])

        return write("reference.npz", 0), write("calibration.npz", 1)

    def test_it_is_never_calibrated_on_what_it_may_have_seen(self, with_logits):
        reference, calibration = with_logits
        with pytest.raises(NeedsCalibration, match="--calibration"):
            Detector.fit(reference)
        with pytest.raises(UserError, match="No calibration image is usable"):
            Detector.fit(reference, calibration=reference)
        detector = Detector.fit(reference, calibration=[calibration, reference])
        expected = np.sort(detector.score(calibration).score)
        np.testing.assert_allclose(detector.calibration.scores, expected)

    def test_its_owner_may_vouch_for_the_reference(self, with_logits):
        detector = Detector.fit(with_logits[0], ModelSpec(unseen_reference=True))
        assert len(detector.calibration.scores) == 90

    def test_recorded_training_images_stay_out_of_calibration(self, shapes):
        files = sorted((shapes / "reference").rglob("*.png"))
        seen = frozenset(content.digest(file.read_bytes()) for file in files[::2])
        model = dataclasses.replace(Model.load(shapes / "tiny.model"), trained_on=seen)
        assert len(Detector.fit(shapes / "reference", model, "knn").calibration.scores) == 60


def test_evaluation_reports_and_leaves_out_reference_images(detector, shapes):
    leaked = shapes / "reference/red/red_000.png"
    result = evaluate(detector, [shapes / "known", leaked], {"new": shapes / "novel"})
    assert (result["images"], result["overlap"]) == (60, [str(leaked)])
    assert result["accuracy"] == result["novel"]["new"]["detection_rate"] == 1


def test_audit_puts_strays_first_even_when_copied(shapes, tmp_path):
    shutil.copytree(shapes / "reference/red", tmp_path / "all")
    for number in range(12):
        shutil.copy(shapes / "novel/white/white_000.png", tmp_path / f"all/stray{number}.png")
    table = audit(tmp_path / "all", shapes / "tiny.model")
    assert table.path[:12].str.contains("stray").all()
    assert table["rank"].tolist() == list(range(1, 53))


def test_the_engine_runs_without_the_apps_libraries():
    code = (
        "import sys, ood_engine.cli; assert 'torch' not in sys.modules;"
        "from ood_engine import Detector;"
        "assert not {'streamlit', 'plotly', 'umap'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_report_goes_to_the_home_folder_and_a_catch_needs_novel_images(
    detector, shapes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    verdicts = judge(detector, shapes / "known")
    write_report("~/report.html", detector, verdicts, damaged_images=0)
    assert (tmp_path / "home/report.html").exists()
    with pytest.raises(UserError, match="needs novel images"):
        verdicts.rate_to_catch(0.9)
