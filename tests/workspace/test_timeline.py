import shutil

import numpy as np
import pandas as pd
import pytest

from ood_engine.data import content
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.results.timeline import StudyTimeline
from ood_engine.workspace.study import review, store
from tests import samples
from tests.monitoring import weeks
from tests.workspace.helpers import add, analysed


@pytest.fixture
def watching(shapes, tmp_path):
    study = samples.shapes_study(shapes, ["reference"])
    for day in range(4):
        weeks.write_day(tmp_path / "days", day)
    add(study, "incoming", tmp_path / "days", "camera")
    return study


def followed(study):
    results = StudyTimeline(store.load(study.id), analysed(study))
    runner.result_of(results.following)
    return results


def test_a_new_day_costs_only_its_own_images(watching, shapes, tmp_path, monkeypatch):
    followed(watching)
    days = tmp_path / "days"
    weeks.write_day(days, 4)
    shutil.copy(shapes / "known/red/red_000.png", days / "2027-03-01/usual_01.png")
    (days / "2027-03-01/usual_02.png").unlink()
    read, load = set(), content.load
    monkeypatch.setattr(content, "load", lambda item: read.add(item.path) or load(item))
    results = followed(watching)
    assert read == {str(file) for file in [*days.glob("*05/*"), days / "2027-03-01/usual_01.png"]}

    verdicts = results.verdicts
    afresh = verdicts.detector().score(days)
    assert verdicts.rows.name[verdicts.incoming].tolist() == afresh.path.tolist()
    assert verdicts.rows.prediction[verdicts.incoming].tolist() == afresh.prediction.tolist()
    assert verdicts.scores[verdicts.incoming] == pytest.approx(afresh.score.to_numpy(), abs=1e-2)
    assert results.result().table.images.tolist() == [29, 30, 30, 30, 30]
    assert results.result().headline() == weeks.HEADLINE


def test_the_full_table_has_a_batch_and_an_embedding_for_each_image(watching, tmp_path):
    results = followed(watching)
    rows = np.flatnonzero(results.verdicts.incoming)[::-1]
    results.full_table(rows).to_parquet(tmp_path / "all.parquet")
    table = pd.read_parquet(tmp_path / "all.parquet")
    assert table.path.str.extract(r"(2027-03-\d\d)")[0].tolist() == table.batch.tolist()
    assert (table.quality == "dark").tolist() == table.path.str.contains("dark_").tolist()
    expected = results.verdicts.detector().embed(table.path.tolist())
    assert np.stack(table.embedding) == pytest.approx(expected, abs=1e-5)


def test_labels_are_applied_and_undone_as_one_step(watching):
    images = analysed(watching).analysis
    last = len(images.rows) - np.arange(1, 7)
    review.apply_labels(
        watching.id, images, [(last[:4], "novel"), (last[4:], "fine")], {"lemon": last[4:]}
    )
    study = store.load(watching.id)
    assert review.marks_of(study, images, last).tolist() == ["novel"] * 4 + ["fine"] * 2
    assert analysed(study).analysis.reference_labels.count("lemon") == 2
    review.undo(study.id, review.last_step(study).id)
    study = store.load(watching.id)
    assert not study.marks and len(study.reference.sources) == 1


@pytest.mark.parametrize("is_separate", [False, True])
def test_learning_from_marks_loses_no_finding(watching, shapes, is_separate):
    if is_separate:
        add(watching, "calibration", shapes / "known")
    before = followed(watching)
    rows = before.verdicts.rows
    with store.edit(watching.id) as study:
        new = rows.digest[rows.name.str.contains("new_")]
        study.overlap_marks, study.method = dict.fromkeys(new[:2], "novel"), "overlap"
    after = followed(watching)
    assert after.verdicts.method.name == "overlap"
    held_out = after.verdicts.calibration.scores
    assert np.sort(after.verdicts.baseline.scores) == pytest.approx(held_out, abs=1e-3)
    found = [{finding.what for finding in each.result().findings} for each in (before, after)]
    assert found[0] == found[1] == {"new", "dark"}
