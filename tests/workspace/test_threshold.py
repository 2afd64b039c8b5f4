"""A study's sample, named groups and strangers."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ood_engine.workspace.study import review, store
from ood_engine.workspace.study.sample import take_sample
from tests import samples
from tests.calibration.worlds import photos
from tests.workspace.helpers import add, analysed, current


def study_of(folder, world, incoming):
    study = store.create("Features")
    add(study, "reference", samples.write_features(folder / "a.npz", world.rows, world.labels))
    add(study, "incoming", samples.write_features(folder / "b.npz", incoming))
    return study, store.load(study.id).sets[-1].id


def change(study, **settings):
    with store.edit(study.id) as stored:
        vars(stored).update(settings)


def share_flagged(study):
    verdicts = analysed(study)
    return verdicts.flagged[verdicts.judged].mean()


def test_a_sample_sets_a_threshold_that_outlives_its_set(tmp_path):
    world = photos(1, 12, shots=40, shake=0.3).flat()
    study, incoming = study_of(tmp_path, world, world.fresh[:300])
    assert share_flagged(study) > 0.9
    take_sample(study.id, incoming)
    assert share_flagged(study) < 0.15

    fit = current(study).analysing.task.fit
    with store.edit(study.id) as stored:
        stored.remove_set(incoming)
    assert current(study).analysing.task.fit == fit
    change(study, sample=None)
    assert not Path(fit.sample.path).exists()


def test_a_sample_that_is_not_covered_is_reported_and_not_used(tmp_path):
    world = photos(3, 30)
    study, incoming = study_of(tmp_path, world, world.novel)
    take_sample(study.id, incoming)
    (warning,) = analysed(study).analysis.fit.check.warnings
    assert warning.startswith("The sample is not used. The reference does not cover")


def test_subfolders_can_be_held_out_together(shapes, tmp_path):
    for number, file in enumerate(sorted((shapes / "reference").rglob("*.png"))):
        (folder := tmp_path / "days" / file.parent.name / f"day{number % 3}").mkdir(
            0o777, True, True
        )
        shutil.copy(file, folder)
    study = samples.shapes_study(shapes)
    with store.edit(study.id) as stored:
        stored.remove_set(stored.reference.id)
    add(study, "reference", tmp_path / "days")
    before = analysed(study)
    assert before.analysis.fit.group_columns == ["folder"]
    change(study, groups="folder")
    assert (
        analysed(study).method.calibration.effective_count
        < before.method.calibration.effective_count
    )


@pytest.mark.parametrize("how", ["kept", "added"])
def test_strangers_are_left_out_unless_the_user_vouches_for_them(how, tmp_path):
    world = photos(3, 100)
    odd, more = world.novel[:16:4], world.novel[16::4]
    if how == "kept":
        world = world._replace(rows=np.r_[world.rows, odd], labels=np.r_[world.labels, [0] * 4])
    study, _ = study_of(tmp_path, world, np.r_[odd, more])
    change(study, method="knn")
    verdicts = analysed(study)
    assert verdicts.flagged[-len(more) :].all()
    if how == "kept":
        assert set(verdicts.analysis.fit.strangers[:4]) == {300, 301, 302, 303}
        change(study, keeps_strangers=True)
    else:
        review.add_to_reference(study.id, verdicts.analysis, np.arange(300, 304), "0")
    assert analysed(study).flagged[-len(more) :].mean() < 0.5
