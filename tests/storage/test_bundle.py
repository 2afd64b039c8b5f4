import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ood_engine import Detector, UserError
from ood_engine.data.items import ImageSet, Item
from ood_engine.storage import bundle
from tests import samples
from tests.inputs import damaged, full_disk

SEEDED = {"derandomize": True, "deadline": None, "database": None}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
TENSORS = st.builds(
    lambda shape, dtype: torch.arange(int(np.prod(shape))).view(shape).to(dtype).transpose(0, -1),
    st.lists(st.integers(0, 3), max_size=3),
    st.sampled_from([torch.float64, torch.float32, torch.bfloat16, torch.int64, torch.bool]),
)


@settings(max_examples=40, **SEEDED)
@given(JSON, st.dictionaries(st.text("ab.é", min_size=1), TENSORS, max_size=3))
def test_whatever_is_written_is_read_back(notes, tensors):
    with tempfile.TemporaryDirectory() as folder:
        bundle.write(Path(folder, "a"), "model", {"notes": notes}, tensors)
        description, read = bundle.read(Path(folder, "a"), "model")
    assert description["notes"] == notes
    torch.testing.assert_close(read, tensors, rtol=0, atol=0)


@settings(max_examples=10, **SEEDED)
@given(
    names=st.lists(st.text(min_size=1, max_size=6), min_size=1, max_size=3, unique=True),
    method=st.sampled_from(["knn", "mahalanobis"]),
    rate=st.floats(0.05, 0.5),
    seed=st.integers(0, 99),
)
def test_a_loaded_detector_judges_as_the_saved_one(names, method, rate, seed):
    rng = np.random.default_rng(seed)
    classes = list(zip(names, samples.KNOWN.values(), strict=False)) * 24
    items = [Item("", name, "memory", data=samples.disc(colour, rng)) for name, colour in classes]
    detector = Detector.fit(ImageSet(items), samples.tiny_model(seed), method, rate)
    images = [samples.disc(colour, rng) for colour in (samples.KNOWN | samples.NOVEL).values()]
    with tempfile.TemporaryDirectory() as folder:
        detector.save(Path(folder, "a.detector"))
        loaded = Detector.load(Path(folder, "a.detector"))
    assert loaded.score(images, cached=False).equals(detector.score(images, cached=False))
    assert (loaded.threshold, loaded.fitted_on) == (detector.threshold, detector.fitted_on)


def test_damage_anywhere_is_noticed(tmp_path):
    file, rng = tmp_path / "a.model", np.random.default_rng(0)
    bundle.write(file, "model", {"classes": ["cat", "dog"]}, {"weight": torch.ones(200)})
    whole = file.read_bytes()
    for _ in range(100):
        file.write_bytes(damaged(whole, rng))
        with pytest.raises(UserError, match=r"damaged|newer"):
            bundle.read(file, "model")


def test_other_kinds_and_newer_files_are_refused(tmp_path):
    bundle.write(tmp_path / "a", "model", {"format_version": bundle.FORMAT_VERSION + 1}, {})
    for kind, cause in {"model": "newer OOD Lens", "detector": "not an OOD Lens detector"}.items():
        with pytest.raises(UserError, match=cause):
            bundle.read(tmp_path / "a", kind)


def test_a_full_disk_leaves_the_earlier_detector_whole(tmp_path, detector):
    detector.save(tmp_path / "a.detector")
    with pytest.raises(OSError, match=r"a\.detector"), full_disk(100_000):
        detector.save(tmp_path / "a.detector")
    assert Detector.load(tmp_path / "a.detector").threshold == detector.threshold
    assert [file.name for file in tmp_path.iterdir()] == ["a.detector"]
