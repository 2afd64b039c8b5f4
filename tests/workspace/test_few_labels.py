import io

import numpy as np
import pandas as pd
import pytest

from ood_engine import Detector, UserError
from ood_engine.fewlabels import lab
from ood_engine.figures.few_labels import contest, densities_by_epoch, movement
from ood_engine.models.overlap.settings import LOSSES, Settings
from ood_engine.stats.metrics import aupr
from ood_engine.storage.files import read_json
from ood_engine.workspace import analysis as analyses
from ood_engine.workspace import lessons, runner, tables, worker
from ood_engine.workspace import report_task as task
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.study import Study
from ood_engine.workspace.tables import TableSpec
from ood_engine.workspace.uploads import Upload
from ood_engine.workspace.verdicts import Verdicts
from tests import samples


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setattr(runner, "warm", lambda lane: None)


def finished(job):
    worker.run(job)
    assert (job.status.state, job.status.error) == ("done", "")
    return job


def feature_study(folder, roles):
    """Two kinds of novelty: a subtle one, off in one direction, and an obvious one."""
    study = Study.create("Features")
    sizes = {"reference": 200, "calibration": 150, "known": 500, "subtle": 70, "obvious": 30}
    for seed, name in enumerate([*roles, "known", "subtle", "obvious"]):
        features, labels = samples.clusters([sizes[name]] * 2, width=48, seed=seed)
        features[:, :6] += 1.5 * (name == "subtle")
        features[:, 20:] += np.tile([2, -2], 14) * (name == "obvious")
        file = samples.write_features(folder / f"{name}.npz", features, labels)
        study.add_source("novel" if name in ("subtle", "obvious") else name, str(file), name)
    study.models, study.model = {"given": {"source": "features"}}, "given"
    study.save()
    return study, Analysis.open(finished(analyses.request(study)).id)


def train(study, analysis, novel, fine=()):
    digests = analysis.rows.digest
    marks = dict.fromkeys(digests[novel], "novel") | dict.fromkeys(digests[list(fine)], "fine")
    lessons.set_marks(study, marks)
    finished(lessons.request(analysis.id))
    return Verdicts(analysis, analysis.methods["overlap"], 0.05)


@pytest.mark.parametrize("roles", [["reference"], ["reference", "calibration"]])
def test_marks_find_their_kind_keep_the_other_and_hold_the_rate(roles, tmp_path):
    study, analysis = feature_study(tmp_path, roles)
    subtle, known = (np.flatnonzero(analysis.in_set(name)) for name in ("subtle", "known"))
    auto = Verdicts(analysis, analysis.methods["auto"], 0.05)
    taught = train(study, analysis, subtle[::10], known[:3])

    assert set(np.flatnonzero(auto.fair & ~taught.fair)) == {*subtle[::10], *known[:3]}
    rest = taught.sets["subtle", "novel"]
    before, after = (aupr(v.scores[taught.known], v.scores[rest]) for v in (auto, taught))
    assert after > before + 0.1
    assert taught.share_flagged(analysis.in_set("obvious")) == 1
    assert 0.02 < taught.share_flagged(taught.known) < 0.08
    assert len(taught.method.calibration.scores) == len(auto.method.calibration.scores)


def test_overlap_comes_with_training_is_saved_whole_and_goes_when_forgotten(shapes, tmp_path):
    study = samples.shapes_study(shapes)
    analysis = Analysis.open(finished(analyses.request(study)).id)
    assert "marked as novel" in analysis.summary["unsuited"]["Overlap (your marks)"]
    novel = np.flatnonzero(analysis.in_role("novel"))
    first = train(study, analysis, novel[:1])
    taught = train(study, analysis, novel[:3])
    assert first.method.version != taught.method.version
    assert "Overlap (your marks)" not in analysis.summary["unsuited"]

    taught.detector().save(tmp_path / "d")
    loaded = Detector.load(tmp_path / "d")
    scored = loaded.score(shapes / "novel")
    np.testing.assert_allclose(scored.score, taught.scores[novel], rtol=1e-3)
    assert scored.flagged.tolist() == taught.flagged[novel].tolist()
    assert set(analysis.rows.digest[novel]) & loaded.fitted_on == set(lessons.marks(study))

    lessons.set_marks(study, {analysis.rows.digest[0]: "novel"})  # a reference image
    worker.run(job := lessons.request(analysis.id))
    assert "marked as novel" in job.status.error
    lessons.set_marks(study, {})
    assert lessons.request(analysis.id) is None
    assert "overlap" not in analysis.methods


def test_training_again_calls_for_a_new_report(tmp_path):
    study, analysis = feature_study(tmp_path, ["reference"])
    subtle = np.flatnonzero(analysis.in_set("subtle"))
    first, second = (task.params(train(study, analysis, subtle[:n]), "", 0, 0) for n in (3, 9))
    assert first != second


def test_overlap_cannot_be_fitted_without_marks(shapes):
    with pytest.raises(UserError, match="needs images marked as novel"):
        Detector.fit(shapes / "reference", shapes / "tiny.model", "overlap")


@pytest.fixture
def with_table():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["x", "y"])
    rows[:12] += 5
    content = rows.assign(odd=np.where(rows.index < 8, "yes", "")).to_csv(index=False)
    study = Study.create("Table")
    tables.replace_table(study, Upload("rows.csv", io.BytesIO(content.encode())))
    return study, TableSpec(TableSpec.load(study).upload, "odd")


def test_an_unreadable_upload_replaces_nothing_and_a_removed_one_is_deleted(with_table):
    study, spec = with_table
    with pytest.raises(UserError, match="no rows"):
        tables.replace_table(study, Upload("empty.csv", io.BytesIO()))
    assert TableSpec.load(study).upload == spec.upload
    assert [file.name for file in study.folder.glob("uploads/*/*")] == ["rows.csv"]
    tables.replace_table(study, None)
    assert (TableSpec.load(study), list(study.folder.glob("uploads/*"))) == (TableSpec(), [])


def test_a_ranking_records_the_densities_parting(with_table):
    job = finished(tables.ranking(*with_table))
    assert set(pd.read_parquet(job.folder / "ranked.parquet").row[:12]) == set(range(12))
    figure = densities_by_epoch(read_json(job.folder / "result.json")["frames"], ("u", "a"))
    assert len(figure.layout.sliders[0].steps) == 1 + Settings().epochs
    plain, odd, shaded, crossing = figure.data[:4]
    assert plain.x[np.argmax(plain.y)] < crossing.x[0] < odd.x[np.argmax(odd.y)]
    assert shaded.y[1:-1] == pytest.approx(np.minimum(plain.y, odd.y), abs=0.01)


def test_the_comparison_has_every_loss_in_every_case(with_table, monkeypatch):
    monkeypatch.setattr(lab, "SEEDS", 1)
    monkeypatch.setattr(lab, "recommended", lambda loss: Settings(loss=loss, epochs=1, steps=2))
    monkeypatch.setattr(lab, "published", lambda: Settings(epochs=2))
    assert tables.comparison(*with_table, start=False) is None
    result = read_json(finished(tables.comparison(*with_table, start=True)).folder / "result.json")

    for part, cases in ("shares", 2), ("types", 4):
        bars = contest(result[part], str).data
        assert [bar.name for bar in bars] == [*LOSSES.values(), "Isolation Forest"]
        assert {len(bar.y) for bar in bars} == {cases}
    assert contest(result["types"], str).data[-1].y[2] > 0.5  # clustered; guessing: 0.05
    lines = movement(result["movement"], "weights").data
    assert len({line.y for line in lines}) == len(LOSSES)
    assert all(row["embedding"][0] == 0 < row["embedding"][1] for row in result["movement"])
