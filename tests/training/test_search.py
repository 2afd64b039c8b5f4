import numpy as np
import pytest
from PIL import Image

from ood_engine import Detector, evaluate, train
from ood_engine.cli import main
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.models.model import Model
from ood_engine.retraining import Retraining, Sets
from ood_engine.stats import before_after
from ood_engine.stats.before_after import ACCURACY, HIDDEN_CLASSES, Change
from ood_engine.training.search import sure_gain
from ood_engine.training.settings import Settings
from tests import samples


def write_stripes(folder, angles, each, seed):
    """Faint stripes on a ground of any colour: an untrained network sees mostly the ground."""
    rng = np.random.default_rng(seed)
    down, across = np.mgrid[:32, :32]
    for angle in angles:
        (folder / str(angle)).mkdir(parents=True)
        along = down * np.sin(np.radians(angle)) + across * np.cos(np.radians(angle))
        for number in range(each):
            wave = 25 * np.sin(1.2 * along + rng.uniform(0, 7))[..., None]
            pixels = rng.uniform(100, 155, 3) + wave + rng.normal(0, 4, (32, 32, 3))
            image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            image.save(folder / str(angle) / f"{number}.png")
    return folder


@pytest.mark.parametrize(
    ("gains", "accuracy", "expected"),
    [
        ((0.1, 0.08, -0.03), 0.9, 0.05),
        ((0.02, 0.02, 0.02), 0.9, 0),  # within chance, on 300 images
        ((0.3, -0.01, -0.02), 0.9, 0),
        ((0.1, 0.1, 0.1), 0.88, 0),
    ],
)
def test_only_a_gain_that_most_rounds_and_all_figures_bear_out_counts(gains, accuracy, expected):
    rounds = [
        [Change(ACCURACY, 0.9, accuracy, 50), Change(HIDDEN_CLASSES, 0.7, 0.7 + gain, 100)]
        for gain in gains
    ]
    assert sure_gain(rounds, HIDDEN_CLASSES) == pytest.approx(expected)


def test_a_detector_that_is_perfect_already_is_kept(tmp_path, capsys):
    rows = samples.write_features(tmp_path / "rows.npz", *samples.clusters([40] * 4))
    line = ["train", str(rows), "--recipe=auto", "--epochs=1", f"--out={tmp_path}/d.detector"]
    assert main(line) == 0
    said = capsys.readouterr().err
    assert "Tried Energy-bounded, head only" in said and "no recipe did clearly better" in said
    assert Detector.load(tmp_path / "d.detector").model.probed


def test_without_anything_to_judge_by_or_without_time_the_original_is_kept(shapes):
    base, items = Model.load(shapes / "tiny.model"), open_images(shapes / "reference")
    two_classes = Retraining(base, Sets(open_images(items.items[:80])), Settings("auto"))
    hurried = Retraining(base, Sets(items), Settings("auto", epochs=10_000, minutes=0.01))
    assert two_classes.run() is base and hurried.run() is base
    assert "nothing to tell" in before_after.why_unchanged(two_classes.attempts)
    assert "allow more minutes" in before_after.why_unchanged(hurried.attempts)
    with pytest.raises(UserError, match="chooses the depth"):
        Settings("auto", "full")


def test_improve_finds_a_gain_that_holds_on_classes_that_it_never_saw(shapes, tmp_path):
    reference, known = (
        write_stripes(tmp_path / str(each), range(0, 180, 30), each, each) for each in (24, 15)
    )
    novel = {"between": write_stripes(tmp_path / "novel", range(15, 180, 30), 15, 0)}
    model = train(reference, shapes / "tiny.model", "auto", epochs=12, batch=16, flip=False)
    before, after = (
        evaluate(Detector.fit(reference, each, looking_for="kinds"), known, novel)
        for each in (shapes / "tiny.model", model)
    )
    assert after["novel"]["between"]["auroc"] > before["novel"]["between"]["auroc"] + 0.05
    assert len(before_after.attempts(model.notes)) == 5
