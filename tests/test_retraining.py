import dataclasses

import numpy as np
import pytest
from torch import nn

from ood_engine import Detector, evaluate, train
from ood_engine.calibration.fitting import NeedsCalibration
from ood_engine.cli import main
from ood_engine.data import content
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.models.model import Model
from ood_engine.models.spec import DEFAULT_MODEL, ModelSpec, load_model
from ood_engine.retraining import Retraining, Sets
from ood_engine.stats import before_after
from ood_engine.stats.before_after import Change
from ood_engine.training.settings import Settings
from tests import samples


def digests(items):
    return {content.digest(content.load(item)) for item in items}


@pytest.fixture
def images(shapes):
    return [open_images(shapes / name).items for name in ("reference", "known", "novel")]


@pytest.mark.parametrize("depth", ["head", "full"])
def test_calibration_and_evaluation_images_never_train(shapes, images, depth):
    reference, known, novel = images
    calibration, outliers = known + reference[:5], novel + known[:3] + reference[50:52]
    sets = Sets(ImageSet(reference), calibration, outliers, reference[5:9], novel[:10])
    model = Retraining(Model.load(shapes / "tiny.model"), sets, Settings("oe", depth, 1)).run()
    assert model.trained_on == digests(reference[9:] + novel[10:])
    assert (model.notes["images"], model.notes["outliers"]) == (111, 20)


@pytest.mark.parametrize("depth", ["head", "blocks"])
def test_the_whole_reference_trains_and_twins_calibrate(shapes, images, depth, tmp_path):
    base, sets = Model.load(shapes / "tiny.model"), Sets(ImageSet(images[0]))
    Retraining(base, sets, Settings("energy", depth, 2)).run().save(tmp_path / "made.model")
    model = Model.load(tmp_path / "made.model")
    assert model.trained_on == digests(images[0]) and model.notes["generated"]
    assert sorted(d for twin in model.folds for d in twin.held_out) == sorted(model.trained_on)
    assert not any(twin.held_out & twin.trained_on for twin in model.folds)
    assert all((twin.features is None) == (depth == "head") for twin in model.folds)
    detector = Detector.fit(shapes / "reference", model)
    assert len(detector.calibration.scores) == 120
    assert "Energy, which it was trained for" in detector.scorer.explain()
    assert detector.score(shapes / "known").flagged.mean() < 0.15
    assert detector.score(shapes / "novel").flagged.mean() > 0.9
    detector.save(tmp_path / "made.detector")
    again = Detector.load(tmp_path / "made.detector").score(shapes / "known").score
    np.testing.assert_allclose(again, detector.score(shapes / "known").score)


def rows_file(folder, name, sizes, seed, apart=0.45):
    features, labels = samples.clusters(sizes, 48, seed, apart)
    return samples.write_features(folder / f"{name}.npz", features, labels)


def test_a_head_that_has_learnt_its_reference_by_heart_keeps_the_false_alarm_rate(tmp_path):
    reference, known = (rows_file(tmp_path, f"r{n}", [n] * 3, n) for n in (70, 400))
    model = train(reference, recipe="energy", epochs=4, learning_rate=0.01, check=False)
    assert 0.005 < Detector.fit(reference, model, "energy").score(known).flagged.mean() < 0.1
    # Its own scores of the reference would have set a far laxer threshold.
    naive = dataclasses.replace(model, folds=(), trained_on=frozenset())
    assert Detector.fit(reference, naive, "energy").score(known).flagged.mean() > 0.15


def test_training_that_costs_accuracy_is_taken_back(tmp_path):
    reference, known = (rows_file(tmp_path, f"r{n}", [n] * 3, n, 0.8) for n in (70, 400))
    outliers = rows_file(tmp_path, "outliers", [600, 0, 0], 3, 0.8)  # in truth, of the first class
    harsh = {"recipe": "oe", "epochs": 3, "outliers": outliers, "options": {"weight": 10}}
    models = [DEFAULT_MODEL, *(train(reference, check=check, **harsh) for check in (False, True))]
    before, unchecked, checked = (
        evaluate(Detector.fit(reference, model), known, {})["accuracy"] for model in models
    )
    assert unchecked < before - 0.05 and checked > before - 0.02
    assert models[2].notes["kept_share"] < 1 == models[1].notes["kept_share"]
    assert "of its change to the weights is kept" in before_after.provenance(models[2].notes)


def test_a_trained_head_cannot_blind_auto_to_what_the_features_show(tmp_path):
    reference = rows_file(tmp_path, "reference", [60] * 3, 1)
    plain = Detector.fit(reference)
    trained = Detector.fit(reference, train(reference, recipe="ndcc", epochs=2))
    mixed = rows_file(tmp_path, "mixed", [60] * 5, 2)
    assert np.corrcoef(plain.score(mixed).score, trained.score(mixed).score)[0, 1] > 0.97


def test_auto_judges_a_tuned_backbone_under_a_fresh_probe_and_an_own_classifier_as_it_is(shapes):
    def scores(model):
        fitted = Detector.fit(
            shapes / "reference", model, calibration=shapes / "known", looking_for="kinds"
        )
        return fitted.score(shapes / "novel").score

    def tune(model):
        sets = Sets(open_images(shapes / "reference"), open_images(shapes / "known").items)
        return Retraining(model, sets, Settings("plain", "blocks", 1)).run()

    def follows_a_probe(model):
        headless = dataclasses.replace(model, head=None, notes={})
        return np.corrcoef(scores(model), scores(headless))[0, 1] > 1 - 1e-8

    tuned = tune(Model.load(shapes / "tiny.model"))
    assert follows_a_probe(tuned) and follows_a_probe(tune(tuned))
    assert not follows_a_probe(tune(dataclasses.replace(tuned, notes={})))


def test_groups_that_training_did_not_know_of_cannot_leak_into_the_threshold(tmp_path):
    reference, patients = rows_file(tmp_path, "reference", [60] * 3, 1), np.arange(180) % 10
    with pytest.raises(NeedsCalibration, match="same groups"):
        Detector.fit(reference, train(reference, epochs=1), groups=patients)
    model = train(reference, epochs=1, groups=patients)
    assert len(Detector.fit(reference, model, groups=patients).calibration.scores) == 180


def test_a_tuned_model_takes_another_head_but_no_second_tuning(shapes):
    tuned = train(shapes / "reference", shapes / "tiny.model", "plain", depth="blocks", epochs=1)
    child = train(shapes / "reference", tuned, "ndcc", epochs=1)
    assert [twin.held_out for twin in child.folds] == [twin.held_out for twin in tuned.folds]
    assert Detector.fit(shapes / "reference", child).score(shapes / "known").flagged.mean() < 0.15
    with pytest.raises(NeedsCalibration, match="tuned on the whole reference"):
        train(shapes / "reference", tuned, "plain", depth="blocks")


def test_a_users_own_module_trains_once_it_can_be_calibrated(images):
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)
    reference, settings = ImageSet(images[0]), Settings("doe", "full", 2)
    base = load_model(ModelSpec(nn.Sequential(*layers), size=16), reference)
    with pytest.raises(NeedsCalibration):
        Retraining(base, Sets(reference), settings)
    model = Retraining(base, Sets(reference, images[1], images[2]), settings).run()
    assert model.trained_on is None and model.encoder.key != base.encoder.key


def test_what_cannot_be_trained_on_is_named(shapes, images):
    reference, known, _ = images
    for sets, message in [
        (Sets(ImageSet(reference[:40])), "two classes"),
        (Sets(ImageSet(reference), known=reference), "Too few reference images"),
        (Sets(ImageSet(reference), known, outliers=known), "No outlier is usable"),
    ]:
        with pytest.raises(UserError, match=message):
            Retraining(Model.load(shapes / "tiny.model"), sets, Settings()).run()


def test_the_verdict_tells_worse_from_better_and_from_chance():
    fell, rose = Change("accuracy", 0.9, 0.8, 1000), Change("AUROC", 0.8, 0.9, 1000)
    assert before_after.verdict([fell]) == (
        "This run made things worse: accuracy from 90% to 80%.",
        True,
    )
    assert before_after.verdict([fell, rose])[0].startswith("A trade")
    assert not before_after.verdict([rose, fell._replace(images=10)])[1]


def test_the_command_saves_a_detector_and_reports_before_and_after(shapes, tmp_path, capsys):
    line = ["train", shapes / "reference", "--model", shapes / "tiny.model", "--epochs", 2]
    line += ["--recipe", "doe", "--option", "strengths=0.01,0.1", "--out", tmp_path / "d.detector"]
    assert main([*map(str, line), f"--known={shapes}/known", f"--novel={shapes}/novel"]) == 0
    said = capsys.readouterr().err
    for words in "Epoch 2: classification", "generated outliers", "under noise", "let through":
        assert words in said
    detector = Detector.load(tmp_path / "d.detector")
    assert detector.model.notes["settings"]["options"]["strengths"] == [0.01, 0.1]
    assert detector.score(shapes / "known").flagged.mean() < 0.2
    assert main([*map(str, line), "--false-alarm", "0.001"]) == 2
    assert "Epoch" not in capsys.readouterr().err


def test_the_command_trains_on_precomputed_features(tmp_path):
    rows = samples.write_features(tmp_path / "rows.npz", *samples.clusters([80] * 3))
    assert main(["train", str(rows), "--epochs=1", f"--out={tmp_path}/d.detector"]) == 0
    assert Detector.load(tmp_path / "d.detector").model.head.kind == "mlp"


def test_a_lower_threshold_is_not_taken_for_better_detection():
    novel = {"fruit": {"auroc": 0.8, "fpr95": 0.6, "images": 500}}
    strict, lax = ({"images": 500, "false_alarm_rate": r, "novel": novel} for r in (0.05, 0.2))
    words, _ = before_after.verdict(before_after.evaluated_changes(strict, lax))
    assert words == "This run made things worse: familiar images let through from 95% to 80%."
