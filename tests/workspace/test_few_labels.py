import io

import numpy as np
import pandas as pd
import pytest

from ood_engine import Detector, UserError
from ood_engine.fewlabels import lab
from ood_engine.figures.few_labels import auc_pr_bars, densities_by_epoch, movement
from ood_engine.models.overlap.settings import LOSSES, Settings
from ood_engine.stats.metrics import aupr
from ood_engine.workspace.results.comparison import like_for_like
from ood_engine.workspace.study import adding, store
from ood_engine.workspace.study.study import TableSpec
from ood_engine.workspace.study.uploads import Upload
from ood_engine.workspace.tasks.share import MakeReport
from ood_engine.workspace.tasks.table.request import CompareLosses, RankTable, replace_table
from tests import samples
from tests.workspace.helpers import analysed, current, result


def feature_study(folder, roles):
    """Two kinds of novelty: a subtle one, off in one direction, and an obvious one."""
    study = store.create("Features")
    sizes = {"reference": 200, "calibration": 150, "known": 500, "subtle": 70, "obvious": 30}
    for seed, name in enumerate([*roles, "known", "subtle", "obvious"]):
        features, labels = samples.clusters([sizes[name]] * 2, width=48, seed=seed)
        features[:, :6] += 1.5 * (name == "subtle")
        features[:, 20:] += np.tile([2, -2], 14) * (name == "obvious")
        file = samples.write_features(folder / f"{name}.npz", features, labels)
        study.add_source("novel" if name in ("subtle", "obvious") else name, str(file), name)
    adding.use_model(study, "given", {"source": "features"})
    store.save(study)
    return study, analysed(study).analysis


def train(study, analysis, novel, fine=()):
    digests = analysis.rows.digest
    marks = dict.fromkeys(digests[novel], "novel") | dict.fromkeys(digests[list(fine)], "fine")
    with store.edit(study.id) as changed:
        changed.overlap_marks, changed.method = marks, "overlap"
    return analysed(study)


@pytest.mark.parametrize("roles", [["reference"], ["reference", "calibration"]])
def test_marks_find_their_kind_keep_the_other_and_hold_the_rate(roles, tmp_path):
    study, analysis = feature_study(tmp_path, roles)
    subtle, known = (np.flatnonzero(analysis.in_set(name)) for name in ("subtle", "known"))
    auto = analysed(study, "auto")
    trained = train(study, analysis, subtle[::10], known[:3])

    assert set(np.flatnonzero(auto.counted & ~trained.counted)) == {*subtle[::10], *known[:3]}
    rest = trained.counted & analysis.in_set("subtle")
    before, after = (aupr(v.scores[trained.known], v.scores[rest]) for v in (auto, trained))
    assert after > before + 0.1
    assert trained.count(analysis.in_set("obvious")).share == 1
    assert 0.02 < trained.count(trained.known).share < 0.08
    assert len(trained.method.calibration.scores) == len(auto.method.calibration.scores)


def test_overlap_comes_with_training_is_saved_whole_and_goes_when_forgotten(shapes, tmp_path):
    study = samples.shapes_study(shapes)
    analysis = analysed(study).analysis
    assert "marked as novel" in analysis.unsuited["Overlap (your marks)"]
    novel = np.flatnonzero(analysis.in_role("novel"))
    first = train(study, analysis, novel[:1])
    trained = train(study, analysis, novel[:3])
    assert first.method.id != trained.method.id
    assert "Overlap (your marks)" not in trained.analysis.unsuited

    trained.detector().save(tmp_path / "d")
    loaded = Detector.load(tmp_path / "d")
    scored = loaded.score(shapes / "novel")
    np.testing.assert_allclose(scored.score, trained.scores[novel], rtol=1e-3)
    assert scored.flagged.tolist() == trained.flagged[novel].tolist()
    assert set(analysis.rows.digest[novel]) & loaded.fitted_on == set(
        store.load(study.id).overlap_marks
    )

    assert train(study, analysis, [0]).method.name == "auto"  # a reference image teaches nothing
    assert "marked as novel" in current(study).training_overlap.status.error
    assert "overlap" not in train(study, analysis, []).analysis.methods
    assert current(study).training_overlap is None


def test_before_and_after_share_a_method_and_images_even_if_one_model_lacks_overlap(tmp_path):
    study, analysis = feature_study(tmp_path, ["reference"])
    without = analysed(study, "auto")
    marked = np.flatnonzero(analysis.in_set("subtle"))[::10]
    trained = train(study, analysis, marked)

    before, after = like_for_like([trained, without], "overlap")
    assert before.method.name == after.method.name == "auto"
    assert before.figures() == after.figures()

    both = like_for_like([trained, trained.with_method("auto")], "overlap")
    assert [verdicts.method.name for verdicts in both] == ["overlap"] * 2
    assert not any(verdicts.counted[marked].any() for verdicts in both)


def test_training_again_calls_for_a_new_report(tmp_path):
    study, analysis = feature_study(tmp_path, ["reference"])
    subtle = np.flatnonzero(analysis.in_set("subtle"))
    first, second = (MakeReport.of(train(study, analysis, subtle[:n]), "") for n in (3, 9))
    assert first != second


def test_overlap_cannot_be_fitted_without_marks(shapes):
    with pytest.raises(UserError, match="needs images marked as novel"):
        Detector.fit(shapes / "reference", shapes / "tiny.model", "overlap")


@pytest.fixture
def with_table():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["x", "y"])
    rows[:12] += 5
    content = rows.assign(odd=np.where(rows.index < 8, "yes", "")).to_csv(index=False)
    study = store.create("Table")
    replace_table(study, Upload("rows.csv", io.BytesIO(content.encode())))
    return study, TableSpec(store.load(study.id).table.upload, "odd")


def test_an_unreadable_upload_replaces_nothing_and_a_removed_one_is_deleted(with_table):
    study, spec = with_table
    with pytest.raises(UserError, match="no rows"):
        replace_table(study, Upload("empty.csv", io.BytesIO()))
    assert store.load(study.id).table.upload == spec.upload
    assert [file.name for file in study.folder.glob("uploads/*/*")] == ["rows.csv"]
    replace_table(study, None)
    assert (store.load(study.id).table, list(study.folder.glob("uploads/*"))) == (TableSpec(), [])


def test_a_ranking_records_the_densities_parting(with_table):
    ranking = result(with_table[0], RankTable(with_table[1]))
    assert set(ranking.rows.row[:12]) == set(range(12))
    figure = densities_by_epoch(ranking.frames, ("u", "a"))
    assert len(figure.layout.sliders[0].steps) == 1 + Settings().epochs
    plain, odd, shaded, crossing = figure.data[:4]
    assert plain.x[np.argmax(plain.y)] < crossing.x[0] < odd.x[np.argmax(odd.y)]
    assert shaded.y[1:-1] == pytest.approx(np.minimum(plain.y, odd.y), abs=0.01)


def test_the_comparison_has_every_loss_in_every_case(with_table, monkeypatch):
    monkeypatch.setattr(lab, "SEEDS", 1)
    monkeypatch.setattr(lab, "recommended", lambda loss: Settings(loss=loss, epochs=1, steps=2))
    monkeypatch.setattr(lab, "published", lambda: Settings(epochs=2))
    found = vars(result(with_table[0], CompareLosses.of(with_table[1])))

    for part, cases in ("shares", 2), ("types", 4):
        bars = auc_pr_bars(found[part], str).data
        assert [bar.name for bar in bars] == [*LOSSES.values(), "Isolation Forest"]
        assert {len(bar.y) for bar in bars} == {cases}
    assert auc_pr_bars(found["types"], str).data[-1].y[2] > 0.5  # clustered; guessing: 0.05
    lines = movement(found["movement"], "weights").data
    assert len({line.y for line in lines}) == len(LOSSES)
    assert all(row["embedding"][0] == 0 < row["embedding"][1] for row in found["movement"])
