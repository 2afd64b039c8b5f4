import dataclasses
import json
import shutil

import numpy as np
import pytest

from ood_engine import Detector, judge, write_report
from ood_engine.data import content
from ood_engine.monitoring.follow import timeline
from tests import samples
from tests.monitoring.weeks import DAYS, HEADLINE


def of(detector, images):
    return timeline(detector, judge(detector, incoming={"camera": images}))


def test_it_says_what_changed_and_when(followed):
    assert followed.headline() == HEADLINE
    new, dark = (followed.verdicts.rows.name.iloc[each.rows] for each in followed.findings)
    assert new.str.contains("new_").all() and dark.str.contains("dark_").all()


def test_the_summary_agrees_with_the_scores(followed, detector, week):
    scored = detector.score(week)
    by_day = scored.groupby(scored.path.str.extract(r"(2027-03-\d\d)")[0])
    summary = json.loads(json.dumps(followed.summary(), allow_nan=False))
    assert [batch["batch"] for batch in summary["batches"]] == DAYS
    assert [batch["flagged"] for batch in summary["batches"]] == by_day.flagged.sum().tolist()
    assert [batch["quality"]["dark"] for batch in summary["batches"]] == [0, 0, 0, 15, 15]
    assert [batch["kinds"].get("new kind 1", 0) for batch in summary["batches"]] == [0, 0, 6, 6, 6]
    for batch, (_, day) in zip(summary["batches"], by_day, strict=True):
        assert batch["predictions"] == day.prediction.value_counts().to_dict()
    found = [(each["what"], each["since"], each["until"]) for each in summary["findings"]]
    assert found == [("new", "2027-03-03", None), ("dark", "2027-03-04", None)]


def test_a_saved_detector_finds_the_same_without_its_reference(shapes, week, tmp_path):
    shutil.copytree(shapes / "reference", tmp_path / "reference")
    Detector.fit(tmp_path / "reference", shapes / "tiny.model", "knn").save(tmp_path / "saved")
    shutil.rmtree(tmp_path / "reference")
    assert of(Detector.load(tmp_path / "saved"), week).headline() == HEADLINE


def test_a_detector_without_a_baseline_still_sees_the_scores_shift(detector, week):
    old = of(dataclasses.replace(detector, baseline=None), week)
    assert [finding.what for finding in old.findings] == ["shift"]
    assert "dark" not in old.table and old.columns(np.array([0])).quality.isna().all()


def test_known_images_and_too_few_images_are_told_apart(detector, shapes):
    assert of(detector, shapes / "known").headline() == "No change found in 60 images."
    few = of(detector, sorted((shapes / "novel/white").iterdir())[:2]).headline()
    assert few.startswith("Too few images to tell") and "would do" in few


def test_pictures_are_measured_once(followed, detector, monkeypatch):
    monkeypatch.setattr(content, "load", lambda item: pytest.fail(f"read {item.name}"))
    assert timeline(detector, followed.verdicts).headline() == HEADLINE


def test_precomputed_features_have_a_timeline(tmp_path):
    detector = Detector.fit(samples.write_features(tmp_path / "r.npz", *samples.clusters([99] * 3)))
    features, _ = samples.clusters([30] * 4, seed=1)
    assert of(detector, features).headline() == "30 images of something new."


def test_a_report_needs_no_labels(followed, detector, tmp_path):
    write_report(tmp_path / "report.html", detector, followed.verdicts)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"<h1>{HEADLINE}</h1>" in page
    for part in ("something new, like these", "Picture quality", "New kind 1", "<td>2027-03-05"):
        assert part in page


def test_embeddings_line_up_with_the_scores(shapes, tmp_path):
    detector = Detector.fit(
        shapes / "reference", shapes / "tiny.model", "knn", k=1, keep_strangers=True
    )
    (broken := tmp_path / "broken.png").write_bytes(b"nonsense")
    files = [shapes / "known/red/red_000.png", broken, shapes / "novel/white/white_000.png"]
    ours, known = (detector.embed(images) for images in (files, shapes / "reference"))
    ours, known = (rows / np.linalg.norm(rows, axis=1)[:, None] for rows in (ours, known))
    nearest = np.linalg.norm(ours[:, None] - known, axis=2).min(axis=1)
    assert nearest == pytest.approx(detector.score(files).score.to_numpy(), abs=1e-3, nan_ok=True)
