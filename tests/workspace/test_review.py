import dataclasses
import shutil

import numpy as np
import pytest
from PIL import Image

from ood_engine import Detector
from ood_engine.errors import UserError
from ood_engine.models.encoder import ImageEncoder
from ood_engine.workspace import analysis as analyses
from ood_engine.workspace import inspection, maps, review, runner, worker
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.inspection import Inspection
from ood_engine.workspace.study import Study
from ood_engine.workspace.verdicts import Verdicts
from tests import samples


@pytest.fixture
def study(shapes, monkeypatch):
    monkeypatch.setattr(runner, "warm", lambda lane: None)
    return samples.shapes_study(shapes)


def finished(job):
    worker.run(job)
    assert (job.status.state, job.status.error) == ("done", "")
    return job


def analysed(study):
    analysis = Analysis(finished(analyses.request(Study.load(study.id))))
    return Verdicts(analysis, analysis.methods["knn"], 0.05)


def labelled(verdicts, label):
    return np.flatnonzero(verdicts.judged & (verdicts.rows.label == label))


def flatten_reference(study, shapes, folder):
    folder.mkdir()
    for file in (shapes / "reference").rglob("*.png"):
        shutil.copy(file, folder)
    study.sets[0].sources = [str(folder)]
    study.save()


def test_undo_retraces_every_step(study):
    rng, states = np.random.default_rng(0), [{}]
    for _ in range(20):
        digests, mark = (
            rng.choice(list("abcde"), 2).tolist(),
            ["novel", "fine", None][rng.integers(3)],
        )
        review.mark(study.id, digests, mark)
        expected = {d: m for d, m in (states[-1] | dict.fromkeys(digests, mark)).items() if m}
        assert Study.load(study.id).marks == expected
        states += [expected] * (expected != states[-1])
    for expected in [*states[-2::-1], {}]:
        review.undo(study.id)
        assert Study.load(study.id).marks == expected
    assert review.last_step(study) is None


def test_a_new_class_is_learnt_without_a_forward_pass_and_undone(study, monkeypatch):
    before = analysed(study)
    yellow = labelled(before, "yellow")
    assert before.flagged[yellow].all()
    monkeypatch.setattr(ImageEncoder, "__call__", lambda *_: pytest.fail("a forward pass"))
    with pytest.raises(UserError, match="Choose a class"):
        review.add_to_reference(study.id, before.analysis, yellow, " ")
    assert review.add_to_reference(study.id, before.analysis, yellow[:10], " lemon ") == 10
    assert review.add_to_reference(study.id, before.analysis, yellow[:10], "red") == 0

    after = analysed(study)
    left_out = labelled(after, "yellow")[10:]
    assert set(after.rows.prediction[left_out]) == {"lemon"}
    assert after.flagged[left_out].mean() < 0.5
    assert after.novel.sum() == before.novel.sum() - 10
    assert review.last_step(study) == "adding 10 images to the reference"
    review.undo(study.id)
    assert analysed(study).analysis.id == before.analysis.id


def test_a_flat_reference_stays_flat_or_gains_a_class(study, shapes, tmp_path):
    flatten_reference(study, shapes, tmp_path / "flat")
    before = analysed(study)
    (only,) = review.reference_classes(before.analysis)
    review.add_to_reference(study.id, before.analysis, labelled(before, "white"), only)
    assert Study.load(study.id).sets[0].open().summary() == "135 images, without classes"
    review.add_to_reference(study.id, before.analysis, labelled(before, "yellow"), "lemon")
    assert analysed(study).analysis.classes == ["lemon", only]


@pytest.mark.parametrize("flat", [False, True])
def test_a_classifier_keeps_its_own_head(study, shapes, tmp_path, flat):
    model = Detector.fit(shapes / "reference", shapes / "tiny.model", "knn").model
    dataclasses.replace(model, probed=False).save(tmp_path / "own.model")
    study.models["tiny"]["source"] = str(tmp_path / "own.model")
    study.save()
    if flat:
        flatten_reference(study, shapes, tmp_path / "flat")
    before = analysed(study)
    assert (review.reference_classes(before.analysis) is None) == flat
    review.add_to_reference(study.id, before.analysis, labelled(before, "yellow")[:10], "lemon")
    after = analysed(study)
    assert after.analysis.classes == ["blue", "green", "red"]
    assert after.flagged[labelled(after, "yellow")[10:]].mean() < 0.5
    layout = maps.read_layout(finished(maps.linear(study, after.analysis)).id)
    assert ("lemon" in layout.classes) != flat


def test_clusters_hold_only_flagged_rows_and_may_be_none(study):
    verdicts = analysed(study)
    found = maps.read_clusters(finished(maps.clusters(study, verdicts)))
    rows = np.concatenate([members for members, _ in found])
    assert verdicts.flagged[rows].all()
    assert len(set(rows)) == len(rows) >= 20
    study.sets = study.sets[:1]
    study.save()
    assert maps.read_clusters(finished(maps.clusters(study, analysed(study)))) == []


def test_inspection_tells_a_dark_picture_from_a_new_thing(study, shapes, tmp_path):
    red = Image.open(shapes / "known" / "red" / "red_000.png")
    red.point(lambda level: level // 4).save(tmp_path / "dark.png")
    study.add_source("incoming", str(tmp_path / "dark.png"))
    study.save()
    verdicts = analysed(study)
    dark = Inspection(verdicts, len(verdicts.rows) - 1)
    assert dark.diagnosis()[0] == "May be a poor picture of something known"
    assert "dark" in dark.diagnosis()[1]

    known = Inspection(verdicts, labelled(verdicts, "blue")[0])
    assert set(verdicts.rows.label[list(known.neighbours)]) == {"blue"}
    assert next(iter(known.top_classes())) == "blue"
    assert known.p_values()[verdicts.method.title] == verdicts.p_values[known.row]
    assert 0 not in Inspection(verdicts, 0).neighbours

    (tmp_path / "dark.png").unlink()
    inspection._sight.cache_clear()
    with pytest.raises(UserError, match="No such file"):
        Inspection(verdicts, dark.row).diagnosis()
