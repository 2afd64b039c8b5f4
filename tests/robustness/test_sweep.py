import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from ood_engine import Detector
from ood_engine.corruptions.apply import corrupt, seeds_of
from ood_engine.corruptions.catalogue import COMMON, Condition, grid
from ood_engine.data import content
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.evaluation import evaluate
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.preprocessing import Preprocessing, as_batch
from ood_engine.robustness.results import Sweep
from ood_engine.robustness.sweep import measure, sweep
from tests import samples

FOG = grid(["fog"])


def test_severity_0_is_the_clean_evaluation(detector, shapes):
    table = sweep(detector, shapes / "known", [shapes / "novel"]).table
    clean = evaluate(detector, shapes / "known", {"novel": shapes / "novel"})
    clean |= clean["novel"]["novel"]
    assert table.groupby("corruption").severity.agg(list).to_dict() == {
        name: [0, 1, 2, 3, 4, 5] for name in COMMON
    }
    for column in ("accuracy", "false_alarm_rate", "auroc", "detection_rate"):
        assert table[column][table.severity == 0].tolist() == pytest.approx([clean[column]] * 15)


def test_a_cell_equals_scoring_the_damaged_images_one_by_one(detector, shapes):
    def scored(folder):
        items = open_images(folder).items
        raws = [content.load(item) for item in items]
        clean = as_batch([Preprocessing(32).pixels(raw) for raw in raws], torch.device("cpu"))
        damaged = corrupt(clean, "fog", 2, seeds_of(list(map(content.digest, raws)), "fog"))
        table = detector.score(list(damaged.permute(0, 2, 3, 1).contiguous().numpy()))
        return table.assign(wrong=table.prediction != [item.label for item in items])

    known, novel = scored(shapes / "known"), scored(shapes / "novel")
    row = sweep(detector, shapes / "known", [shapes / "novel"], FOG).table.iloc[2]
    assert row.accuracy == pytest.approx(1 - known.wrong.mean())
    assert row.false_alarm_rate == pytest.approx(known.flagged.mean())
    assert row.silently_wrong == pytest.approx((known.wrong & ~known.flagged).mean())
    assert row.detection_rate == pytest.approx(novel.flagged.mean())
    is_novel = [0] * len(known) + [1] * len(novel)
    assert row.auroc == pytest.approx(roc_auc_score(is_novel, [*known.score, *novel.score]))


def test_neither_order_nor_sample_size_changes_an_image(detector, shapes, tmp_path, monkeypatch):
    images = open_images(shapes / "known")
    whole = sweep(detector, images, (), FOG)
    monkeypatch.setenv("OOD_LENS_WORKSPACE", str(tmp_path))
    part = sweep(detector, ImageSet(images.items[::-1]), (), FOG, images=7)
    assert part.known(FOG[3])["score"] == pytest.approx(whole.known(FOG[3])["score"][:7], rel=0.02)


def test_a_sample_is_full_despite_bad_files_and_the_rest_is_not_encoded(
    detector, shapes, monkeypatch
):
    counts, original = [], ImageEncoder.__call__
    monkeypatch.setattr(
        ImageEncoder, "__call__", lambda self, x: counts.append(len(x)) or original(self, x)
    )
    monkeypatch.setattr("ood_engine.robustness.sweep.seconds_each", lambda encoder: 0)
    bad = [b"nonsense %d" % number for number in range(30)]
    part = sweep(detector, [shapes / "known", shapes / "reference", *bad], (), FOG[:1], images=7)
    assert sum(counts) == 7
    whole = sweep(detector, shapes / "known", (), FOG[:1])
    assert part.known(FOG[0])["score"] == pytest.approx(whole.known(FOG[0])["score"][:7])


def test_nothing_is_decoded_or_encoded_twice(detector, shapes, monkeypatch):
    encoded, decoded = [], []
    forward, pixels = ImageEncoder._forward, Preprocessing.pixels
    encode(detector.model.encoder, open_images(shapes / "known").items)
    monkeypatch.setattr("ood_engine.robustness.sweep.seconds_each", lambda _: 1)
    monkeypatch.setattr(ImageEncoder, "_forward", lambda e, x: encoded.extend(x) or forward(e, x))
    monkeypatch.setattr(Preprocessing, "pixels", lambda p, raw: decoded.append(1) or pixels(p, raw))

    def cost(images, seed=0):
        encoded.clear(), decoded.clear()
        sweep(detector, shapes / "known", (), FOG, images, seed=seed)
        return len(decoded), len(encoded)

    assert cost(10) == (10, 50)
    assert cost(10) == (0, 0)
    assert cost(14)[1] == 20
    assert cost(10, seed=1) == (10, 50)


def test_images_that_the_detector_was_made_from_are_left_out(detector, shapes):
    mixed = ImageSet.join([open_images(shapes / name) for name in ("reference", "known", "known")])
    assert set(sweep(detector, mixed, (), FOG).table.known_images) == {60}


def test_what_cannot_be_measured_is_missing(shapes):
    one_class = Detector.fit(shapes / "reference" / "red", shapes / "tiny.model", "knn")
    table = sweep(one_class, shapes / "known" / "red", (), FOG).table
    assert table[["accuracy", "silently_wrong", "auroc", "detection_rate"]].isna().all(axis=None)
    assert table.false_alarm_rate.iloc[-1] > table.false_alarm_rate.iloc[0]


def test_a_saved_sweep_takes_any_threshold(detector, shapes, tmp_path):
    found = sweep(detector, shapes / "known", [shapes / "novel"], grid(["fog"], [2.5]))
    found.save(tmp_path / "sweep.npz")
    assert Sweep.load(tmp_path / "sweep.npz", detector.threshold).table.equals(found.table)
    assert not Sweep.load(tmp_path / "sweep.npz", np.inf).table.false_alarm_rate.any()


def test_a_file_that_changed_is_not_cached_under_its_old_content(detector, tmp_path):
    folder = samples.write_classes(tmp_path, samples.KNOWN, 1)
    images = encode(detector.model.encoder, open_images(folder).items)
    samples.disc((9, 9, 9), np.random.default_rng(0)).save(folder / "red" / "red_000.png")
    with pytest.raises(UserError, match=r"red_000\.png has changed"):
        measure(detector, images, 3, [Condition("fog", 1)])


def test_precomputed_features_are_refused(tmp_path):
    file = samples.write_features(tmp_path / "features.npz", *samples.clusters([40, 40]))
    with pytest.raises(UserError, match="needs images"):
        sweep(Detector.fit(file, method="knn"), file)


@pytest.mark.cuda
def test_a_gpu_sweep_agrees_with_the_cpu(monkeypatch):
    tables = []
    for device in ("cuda", "cpu"):
        monkeypatch.setenv("OOD_LENS_DEVICE", device)
        fitted = Detector.fit(
            "demo:reference.npz", "demo:plain.model", "energy", calibration="demo:calibration.npz"
        )
        assert fitted.model.encoder.device.type == device
        tables.append(sweep(fitted, "demo:known.npz", ["demo:digits.npz"], images=100).table)
    for column in ("accuracy", "false_alarm_rate", "auroc"):
        assert tables[0][column].tolist() == pytest.approx(tables[1][column].tolist(), abs=0.041)


def test_novel_images_may_be_one_path_or_named_as_evaluate_takes_them(detector, shapes):
    for novel in (str(shapes / "novel"), {"odd": shapes / "novel"}):
        found = sweep(detector, shapes / "known", novel, [Condition("fog", 0)], images=8)
        assert found.table.novel_images.tolist() == [8]
