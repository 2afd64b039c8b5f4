import dataclasses
import shutil

import numpy as np
import pytest
from PIL import Image

from ood_engine import Detector
from ood_engine.data.roles import Role
from ood_engine.errors import UserError
from ood_engine.models.encoder import ImageEncoder
from ood_engine.workspace.results import inspection
from ood_engine.workspace.results.inspection import Inspection
from ood_engine.workspace.study import adding, review, store
from ood_engine.workspace.study.sets import Files
from ood_engine.workspace.tasks.map import FindClusters, LinearMap
from tests import samples
from tests.workspace.helpers import add, analysed, labelled, result


def flatten_reference(study, shapes, folder):
    folder.mkdir()
    for file in (shapes / "reference").rglob("*.png"):
        shutil.copy(file, folder)
    with store.edit(study.id) as changed:
        changed.reference.sources[0].files = Files(str(folder))


def undo(study):
    review.undo(study.id, review.last_step(store.load(study.id)).id)


def test_undo_retraces_every_step(study):
    rng, states, images = np.random.default_rng(0), [{}], analysed(study).analysis
    for _ in range(20):
        rows, mark = rng.integers(5, size=2), ["novel", "fine", None][rng.integers(3)]
        review.mark(study.id, images, rows, mark)
        changes = dict.fromkeys(images.rows.digest[rows], mark)
        expected = {d: m for d, m in (states[-1] | changes).items() if m}
        assert store.load(study.id).marks == expected
        states += [expected] * (expected != states[-1])
    for expected in states[-2::-1]:
        undo(study)
        assert store.load(study.id).marks == expected
    assert review.last_step(study) is None


def test_undo_names_its_image_and_takes_back_only_the_step_that_was_shown(study):
    images = analysed(study).analysis
    review.mark(study.id, images, np.array([0]), "novel")
    shown = review.last_step(study)
    assert shown.words == "marking blue_000.png as novel"
    review.mark(study.id, images, np.array([1]), "fine")  # in another tab
    with pytest.raises(UserError, match="no longer the last step"):
        review.undo(study.id, shown.id)
    assert len(store.load(study.id).marks) == 2


def test_a_new_class_is_learnt_without_a_forward_pass_and_undone(study, monkeypatch):
    before = analysed(study, "knn")
    yellow = labelled(before, "yellow")
    assert before.flagged[yellow].all()
    monkeypatch.setattr(ImageEncoder, "__call__", lambda *_: pytest.fail("a forward pass"))
    with pytest.raises(UserError, match="Choose a class"):
        review.add_to_reference(study.id, before.analysis, yellow, " ")
    assert review.add_to_reference(study.id, before.analysis, yellow[:10], " lemon ") == 10
    assert review.add_to_reference(study.id, before.analysis, yellow[:10], "red") == 0

    after = analysed(study, "knn")
    left_out = labelled(after, "yellow")[10:]
    assert set(after.rows.prediction[left_out]) == {"lemon"}
    assert after.flagged[left_out].mean() < 0.5
    assert after.novel.sum() == before.novel.sum() - 10
    assert review.last_step(store.load(study.id)).words == "adding 10 images to the reference"
    undo(study)
    assert analysed(study).analysis.id == before.analysis.id
    assert not list(study.folder.glob("kept/*"))


def test_an_addition_outlives_its_files_and_the_undo_history(study, tmp_path):
    add(study, "incoming", samples.write_classes(tmp_path / "today", {"x": (9, 240, 240)}, 8))
    verdicts = analysed(study)
    review.add_to_reference(study.id, verdicts.analysis, labelled(verdicts, "x"), "cyan")
    shutil.rmtree(tmp_path / "today")
    for row in range(35):
        review.mark(study.id, verdicts.analysis, np.array([row]), "fine")
    assert analysed(study).analysis.reference_labels.count("cyan") == 8
    with store.edit(study.id) as changed:
        addition = changed.reference.sources[-1]
        changed.remove_source(addition.id)
    assert addition.name == "8 images added as cyan"
    assert analysed(study).analysis.classes == ["blue", "green", "red"]


def test_an_image_that_has_changed_since_it_was_shown_is_not_added(study, tmp_path):
    add(study, "incoming", samples.write_classes(tmp_path / "today", {"x": (9, 240, 240)}, 3))
    verdicts = analysed(study)
    Image.new("RGB", (9, 9)).save(tmp_path / "today/x/x_002.png")
    with pytest.raises(UserError, match=r"x_002\.png has changed"):
        review.add_to_reference(study.id, verdicts.analysis, np.arange(210, 213), "cyan")
    assert len(store.load(study.id).reference.sources) == 1
    assert not list(study.folder.glob("kept/*"))


@pytest.mark.parametrize("kind", ["features", "images"])
def test_rows_of_arrays_are_kept_too(shapes, tmp_path, kind):
    study, rng = samples.shapes_study(shapes, []), np.random.default_rng(0)
    for role, count in ("reference", 40), ("incoming", 5):
        pixels = rng.integers(0, 255, (count, 8, 8, 3), np.uint8)
        np.savez(
            tmp_path / role, **{kind: pixels if kind == "images" else rng.normal(size=(count, 6))}
        )
        adding.add_images(study.id, Role(role), [tmp_path / f"{role}.npz"])
    before = analysed(study).analysis
    review.add_to_reference(study.id, before, np.arange(40, 45), "new")
    (tmp_path / "incoming.npz").unlink()
    assert analysed(study).rows.digest.tolist() == before.rows.digest.tolist()


def test_a_recalibration_outlives_its_files_marks_the_struck_and_can_be_ended(study, tmp_path):
    dimmer = {name: np.array(colour) * 0.6 for name, colour in samples.KNOWN.items()}
    add(study, "incoming", samples.write_classes(tmp_path / "today", dimmer, 22), "today")
    before = analysed(study, "knn")
    rows = np.flatnonzero(before.analysis.in_set("today"))
    review.recalibrate(study.id, before.analysis, rows[6:], rows[:6])
    shutil.rmtree(tmp_path / "today")
    samples.write_classes(tmp_path / "today", dimmer, 22, seed=9)
    after = analysed(study, "knn")
    assert len(after.calibration.scores) == 60 and after.threshold > before.threshold
    assert store.load(study.id).marks == dict.fromkeys(before.rows.digest[rows[:6]], "novel")
    with store.edit(study.id) as changed:
        changed.remove_set(changed.calibration.id)
    assert analysed(study, "knn").threshold == pytest.approx(before.threshold)


def test_a_flat_reference_stays_flat_or_gains_a_class(study, shapes, tmp_path):
    flatten_reference(study, shapes, tmp_path / "flat")
    before = analysed(study)
    (only,) = before.analysis.joinable_classes
    review.add_to_reference(study.id, before.analysis, labelled(before, "white"), only)
    assert store.load(study.id).reference.open().summary() == "135 images, without classes"
    review.add_to_reference(study.id, before.analysis, labelled(before, "yellow"), "lemon")
    assert analysed(study).analysis.classes == ["lemon", only]


@pytest.mark.parametrize("flat", [False, True])
def test_a_classifier_keeps_its_own_head(study, shapes, tmp_path, flat):
    model = Detector.fit(shapes / "reference", shapes / "tiny.model", "knn").model
    dataclasses.replace(model, probed=False).save(tmp_path / "own.model")
    with store.edit(study.id) as changed:
        changed.model.spec["source"] = str(tmp_path / "own.model")
    if flat:
        flatten_reference(study, shapes, tmp_path / "flat")
    before = analysed(study, "knn")
    assert (before.analysis.joinable_classes is None) == flat
    yellow = labelled(before, "yellow")[:10]
    review.add_to_reference(study.id, before.analysis, yellow, None if flat else "lemon")
    after = analysed(study, "knn")
    assert after.analysis.classes == ["blue", "green", "red"]
    assert after.flagged[labelled(after, "yellow")[10:]].mean() < 0.5
    assert ("lemon" in result(study, LinearMap(after.analysis.id)).classes) != flat


def test_clusters_hold_only_flagged_rows_and_may_be_none(study):
    verdicts = analysed(study, "knn")
    found = result(study, FindClusters(verdicts.method.id, 0.05)).found
    rows = np.concatenate([members for members, _ in found])
    assert verdicts.flagged[rows].all()
    assert len(set(rows)) == len(rows) >= 20
    with store.edit(study.id) as changed:
        changed.sets = [changed.reference]
    assert result(study, FindClusters(analysed(study).method.id, 0.05)).found == []


def test_inspection_tells_a_dark_picture_from_a_new_thing(study, shapes, tmp_path):
    red = Image.open(shapes / "known" / "red" / "red_000.png")
    red.point(lambda level: level // 4).save(tmp_path / "dark.png")
    yellow = Image.open(shapes / "novel" / "yellow" / "yellow_000.png")
    yellow.point(lambda level: level * 2 // 5).save(tmp_path / "dark and new.png")
    add(study, "incoming", tmp_path / "dark and new.png")
    add(study, "incoming", tmp_path / "dark.png")
    verdicts = analysed(study, "knn")
    both = Inspection(verdicts, len(verdicts.rows) - 2)
    assert both.diagnosis()[0] == "Looks like something new, in a poor picture"
    dark = Inspection(verdicts, len(verdicts.rows) - 1)
    assert dark.diagnosis()[0] == "May be a poor picture of something known"
    assert "dark" in dark.diagnosis()[1]

    known = Inspection(verdicts, labelled(verdicts, "blue")[0])
    assert set(verdicts.rows.label[list(known.neighbours)]) == {"blue"}
    assert next(iter(known.top_classes())) == "blue"
    assert known.p_values()[verdicts.method.title] == verdicts.p_values[known.row]
    assert 0 not in Inspection(verdicts, 0).neighbours

    (tmp_path / "dark.png").unlink()
    inspection._view.cache_clear()
    with pytest.raises(UserError, match="No such file"):
        Inspection(verdicts, dark.row).diagnosis()
