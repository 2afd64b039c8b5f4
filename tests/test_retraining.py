import numpy as np
import pytest
from torch import nn

from ood_engine import Detector
from ood_engine.calibration.fitting import NeedsCalibration
from ood_engine.cli import main
from ood_engine.data import content
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.models.model import Model
from ood_engine.models.spec import ModelSpec, load_model
from ood_engine.retraining import Retraining, Sets
from ood_engine.stats import before_after
from ood_engine.stats.before_after import Change
from ood_engine.training.material import hold_out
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


def test_without_a_calibration_set_the_held_out_images_calibrate(shapes, images):
    base, sets = Model.load(shapes / "tiny.model"), Sets(ImageSet(images[0]))
    retraining = Retraining(base, sets, Settings("energy", epochs=2))
    model = retraining.run()
    assert model.trained_on == digests(images[0]) - digests(retraining.held)
    assert model.notes["generated"] and model.notes["accuracy"] == [1, 1, len(retraining.held)]
    detector = Detector.fit(shapes / "reference", model)
    assert len(detector.calibration.scores) == len(retraining.held) >= 24
    assert detector.scorer.explain().startswith("Chose Energy")


@pytest.mark.parametrize(("each", "share"), [(100, 0.2), (40, 0.4), (10, 0.5)])
def test_look_alikes_are_held_out_together_and_more_so_of_few_scenes(each, share):
    _, labels, scenes = samples.bursts(scenes=each, shots=8)
    held = hold_out(scenes, labels, np.ones(len(labels), bool))
    assert not set(scenes[held]) & set(scenes[~held])
    assert held.mean() == pytest.approx(share) and set(labels[held]) == set(labels)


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
    words, _ = before_after.verdict(before_after.detection_changes(strict, lax))
    assert words == "This run made things worse: familiar images let through from 95% to 80%."
