import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp

from ood_engine import Detector, ModelSpec, UserError
from ood_engine.data import limits
from ood_engine.data.sources import open_images
from tests import samples
from tests.inputs import greys, refusals_when_damaged

FRAMES = np.arange(4, dtype=np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
NUMBERS = np.array([1, 0, 1, 2])


def opened(folder, **arrays):
    np.savez_compressed(folder / "a.npz", **arrays)
    return open_images(folder / "a.npz")


@pytest.mark.parametrize(
    ("arrays", "labels"),
    [
        ({"images": FRAMES}, [None] * 4),
        ({"X": FRAMES[..., None], "y": NUMBERS}, "1012"),
        ({"arr_0": FRAMES[:, None] / 255, "arr_1": NUMBERS[:, None] * 1.0}, "1012"),
        ({"images": FRAMES, "labels": np.eye(3)[NUMBERS], "classes": list("zyx")}, "yzyx"),
        ({"images": FRAMES, "labels": [0, -1, 1, 1], "classes": list("ab")}, ["a", None, *"bb"]),
        ({"images": FRAMES, "labels": [0, np.nan, 1, 1]}, ["0", None, *"11"]),
        ({"images": FRAMES, "labels": np.char.encode(list("éa犬a"), "utf-8")}, "éa犬a"),
        ({"images": FRAMES, "labels": list("abab"), "notes": np.array({})}, "abab"),
        (
            {"x_train": FRAMES[:3], "x_test": FRAMES[3:], "y_test": [2], "y_train": NUMBERS[:3]},
            "1012",
        ),
    ],
)
def test_images_and_labels_as_people_save_them(tmp_path, arrays, labels):
    assert greys(opened(tmp_path, **arrays)) == dict(enumerate(labels))


def test_a_lone_array_and_given_names(tmp_path):
    np.save(tmp_path / "a.npy", FRAMES)
    assert list(greys(open_images(tmp_path / "a.npy"))) == [0, 1, 2, 3]
    assert [item.name for item in opened(tmp_path, x=FRAMES, names=list("abcd")).items] == [*"abcd"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"pictures": FRAMES}, r"needs an array `images`.*pictures \(4, 8, 8\)"),
        ({"images": FRAMES.reshape(4, 64)}, "needs an array"),
        ({"images": FRAMES, "labels": [1, 2]}, r"4 rows, but labels of shape \(2,\)"),
        ({"images": FRAMES, "labels": np.array([*"abcd"], object)}, r"astype\(str\)"),
        ({"images": FRAMES, "labels": NUMBERS, "classes": ["a"]}, "outside its 1 classes"),
        ({"features": np.eye(4), "logits": NUMBERS}, "logits of shape"),
    ],
)
def test_mistakes_are_named(tmp_path, arrays, cause):
    with pytest.raises(UserError, match=cause):
        opened(tmp_path, **arrays)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_MEMORY_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(UserError, match="more than the limit"):
        opened(tmp_path, images=FRAMES)


def test_damage_gives_user_errors_only(tmp_path):
    np.savez(tmp_path / "a.npz", images=FRAMES, labels=NUMBERS)
    assert refusals_when_damaged(tmp_path / "a.npz", 100) > 50


def test_listing_loads_no_features(tmp_path):
    rows = 20_000
    np.savez(tmp_path / "a.npz", features=np.zeros((rows, 256), np.float32), y=np.arange(rows) % 9)
    tracemalloc.start()
    images = open_images(tmp_path / "a.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(images) == rows and peak < 300 * rows  # the features have 1,024 bytes a row


def test_features_are_judged_by_their_own_logits(tmp_path):
    features, labels = samples.clusters([40, 40, 40])
    logits = 5 * np.eye(3)[labels] + np.random.default_rng(0).normal(size=(120, 3))
    file = tmp_path / "a.npz"
    np.savez(file, features=features, logits=logits, labels=labels, classes=list("zyx"))
    with pytest.raises(UserError, match="may have been trained on the reference"):
        Detector.fit(file, method="energy")
    table = Detector.fit(file, ModelSpec(unseen_reference=True), "energy").score(file)
    assert table.score.tolist() == pytest.approx(-logsumexp(logits, axis=1), abs=1e-4)
    assert table.prediction.tolist() == ["zyx"[best] for best in logits.argmax(axis=1)]


def test_features_alone_make_a_detector(tmp_path):
    features, labels = samples.clusters([40, 40, 40])
    np.savez(tmp_path / "a.npz", features=features, labels=labels)
    np.save(tmp_path / "b.npy", [features[0], features[0, ::-1], features[0] * np.nan])
    np.save(tmp_path / "narrow.npy", features[:, :5])
    Detector.fit(tmp_path / "a.npz", method="knn").save(tmp_path / "a.detector")
    detector = Detector.load(tmp_path / "a.detector")
    table = detector.score(tmp_path / "b.npy")
    assert table.flagged[:2].tolist() == [False, True] and "NaN" in table.error[2]
    with pytest.raises(UserError, match="16 numbers"):
        detector.score(tmp_path / "narrow.npy")
