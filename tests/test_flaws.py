"""Looking for small flaws, from the fit to the heat map."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from starlette.testclient import TestClient

from ood_engine import Detector, UserError
from ood_engine.cli import main
from ood_engine.corruptions.catalogue import Condition
from ood_engine.evaluation import evaluate
from ood_engine.models.encoder import ImageEncoder
from ood_engine.robustness.sweep import sweep
from ood_engine.serving.service import service
from tests import samples


@pytest.fixture(scope="module")
def saved(plates, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flaws")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OOD_LENS_WORKSPACE", str(folder))
        Detector.fit(plates / "good", plates / "plates.model").save(folder / "plates.detector")
    return folder / "plates.detector"


@pytest.fixture
def detector(saved):
    return Detector.load(saved)


@pytest.fixture
def passes(monkeypatch):
    """The number of images in each forward pass."""
    counts, forward = [], ImageEncoder._forward
    monkeypatch.setattr(
        ImageEncoder, "_forward", lambda e, x: counts.append(len(x)) or forward(e, x)
    )
    return counts


def test_a_folder_of_good_parts_catches_cracks_at_the_edge(detector, plates):
    assert detector.scorer.name == "patches"
    assert detector.score(plates / "cracked").flagged.all()
    rng = np.random.default_rng(1)
    assert detector.score([samples.plate(rng) for _ in range(150)]).flagged.mean() < 0.12


def test_a_picture_of_familiar_patches_is_still_caught_as_a_whole(detector):
    without_hole = np.random.default_rng(0).normal(180, 3, (120, 160)).astype(np.uint8)
    assert detector.heat_map(without_hole).max() < 1
    assert detector.score([without_hole]).flagged.all()


def test_a_varied_reference_means_kinds(plates, caplog):
    rng = np.random.default_rng(0)
    cluttered = [
        Image.fromarray(rng.integers(0, 255, (*rng.integers(4, 40, 2), 3), np.uint8)).resize(
            (160, 120), 0
        )
        for _ in range(40)
    ]
    with caplog.at_level("INFO"):
        assert Detector.fit(cluttered, plates / "plates.model").scorer.name == "auto"
    assert "Looking for new kinds of things, since the reference varies" in caplog.text


def test_classes_that_patches_cannot_tell_apart_mean_both(plates, tmp_path):
    for number, file in enumerate(sorted((plates / "good").iterdir())):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        shutil.copy(file, folder)
    detector = Detector.fit(tmp_path, plates / "plates.model")
    assert detector.scorer.name == "both"
    assert detector.score(plates / "cracked").flagged.all()


def test_a_method_settles_the_aim_and_a_contradiction_is_refused(plates, tmp_path):
    given = plates / "good", plates / "plates.model"
    assert Detector.fit(*given, "knn").scorer.name == "knn"
    assert Detector.fit(*given, looking_for="kinds").scorer.name == "auto"
    calibrated = Detector.fit(*given, "patches", calibration=plates / "known")
    assert (calibrated.scorer.name, len(calibrated.calibration.scores)) == ("patches", 20)
    with pytest.raises(UserError, match="knn looks for kinds"):
        Detector.fit(*given, "knn", looking_for="flaws")
    with pytest.raises(UserError, match="one of auto, kinds, flaws, both"):
        Detector.fit(*given, looking_for="cracks")
    features = samples.write_features(tmp_path / "a.npz", *samples.clusters([30, 30]))
    with pytest.raises(UserError, match="Looking for flaws needs images"):
        Detector.fit(features, looking_for="flaws")


def test_an_image_meets_the_network_once(plates, passes):
    def run():
        passes.clear()
        detector = Detector.fit(plates / "good", plates / "plates.model")
        scores = detector.score(plates / "cracked").score
        detector.heat_map(plates / "cracked" / "cracked_00.png")
        return sum(passes), scores.tolist()

    (first, scores), second = run(), run()
    assert first == 60 + 32 + 12  # the reference, the scratched rehearsal images, the cracked
    assert second == (0, scores)
    other = Detector.fit([plates / "good", plates / "known"], plates / "plates.model", "patches")
    other.score(plates / "cracked")
    assert sum(passes) == 20


def test_a_score_depends_on_neither_batch_nor_cache(detector, plates):
    files = sorted((plates / "known").iterdir())
    together = detector.score([b"broken", *files]).score
    alone = [detector.score(file, cached=False).score[0] for file in files[:3]]
    assert np.isnan(together[0])
    assert together[1:4].tolist() == pytest.approx(alone, abs=0.02)


def test_the_heat_map_has_the_upright_images_shape_and_marks_the_crack(detector, tmp_path):
    image = samples.plate(np.random.default_rng(0), crack=(140, 20)).resize((480, 360))
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    heat = detector.heat_map(tmp_path / "turned.png")
    assert heat.shape == (360, 480)
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((60, 420), abs=30)
    assert heat[60, 420] > 1


def test_a_detector_of_kinds_says_how_to_get_a_heat_map(shapes):
    with pytest.raises(UserError, match="looking_for"):
        Detector.fit(shapes / "reference", shapes / "tiny.model").heat_map(
            np.zeros((9, 9), "uint8")
        )


def test_masks_measure_the_heat_maps(detector, plates):
    result = evaluate(detector, plates / "known", {"a": plates / "cracked"}, masks=plates / "masks")
    files = sorted((plates / "cracked").iterdir())
    truth = np.ravel([np.asarray(Image.open(plates / "masks" / f.name)) > 0 for f in files])
    expected = roc_auc_score(truth, np.ravel([detector.heat_map(file) for file in files]))
    found = result["novel"]["a"]
    assert (found["masks"], found["peak_hit_rate"]) == (12, 1)
    assert found["pixel_auroc"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(UserError, match="No mask"):
        evaluate(detector, plates / "known", {"a": plates / "cracked"}, masks=plates / "good")


def test_the_commands_fit_outline_and_measure(plates, tmp_path, capfd):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capfd.readouterr()

    file, incoming = tmp_path / "a.detector", tmp_path / "incoming"
    fit = "fit", plates / "good", "--model", plates / "plates.model", "--looking-for", "flaws"
    assert "Looking for flaws in known things, as asked." in run(*fit, "--out", file).err
    for folder in "ab":
        (incoming / folder).mkdir(parents=True)
        shutil.copy(plates / "cracked" / "cracked_00.png", incoming / folder / "x.png")
    shutil.copy(plates / "good" / "good_00.png", incoming / "a")
    for _ in range(2):  # the second run must not score the first one's overlays
        table = run("score", file, incoming, "--heat-maps", incoming / "heat").out
        assert len(table.splitlines()) == 4
    written = sorted((incoming / "heat").iterdir())
    assert [path.name for path in written] == ["x.png-2.heat.jpg", "x.png.heat.jpg"]
    drawn = np.asarray(Image.open(written[0])).astype(int)
    coloured = np.ptp(drawn, axis=2) > 80
    mask = np.asarray(Image.open(plates / "masks" / "cracked_00.png")) > 0
    assert np.argwhere(coloured).mean(0) == pytest.approx(np.argwhere(mask).mean(0), abs=12)
    sets = "--known", plates / "known", "--novel", plates / "cracked", "--masks", plates / "masks"
    assert json.loads(run("evaluate", file, *sets, "--json").out)["novel"]["cracked"]["masks"] == 12


def test_robustness_and_the_service_score_as_the_detector_does(detector, plates):
    clean, noisy = Condition("gaussian_noise", 0), Condition("gaussian_noise", 5)
    found = sweep(detector, plates / "known", conditions=[clean, noisy])
    scores = {c: found.outcomes[found.key(c)]["score"] for c in (clean, noisy)}
    expected = detector.score(plates / "known").score
    assert sorted(scores[clean]) == pytest.approx(sorted(expected), abs=1e-3)
    assert (scores[noisy] > detector.threshold).all()
    file = plates / "cracked" / "cracked_00.png"
    with TestClient(service(detector), "http://localhost", client=("127.0.0.1", 1)) as client:
        (row,) = client.post("/score", files={"files": (file.name, file.read_bytes())}).json()
    assert row["score"] == pytest.approx(detector.score(file).score[0], rel=1e-3)
