import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import timm
import torch

from ood_engine import ModelSpec, UserError
from ood_engine.data.sources import open_images
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.spec import load_model
from ood_engine.storage import cache
from ood_engine.storage.cache import FeatureCache
from tests import samples
from tests.inputs import encoded, full_disk, scene

WRITER = """
import os, signal, sys
import numpy as np
from ood_engine.storage.cache import FeatureCache
print(flush=True), sys.stdin.readline()
cache = FeatureCache()
for n in range(200):
    vectors = {f"{owner}{n}": np.full(256, n, np.float32) for owner in (sys.argv[1], "both")}
    cache.put("encoder", vectors)
    assert cache.get("encoder", list(vectors)).keys() == vectors.keys()
os.kill(os.getpid(), signal.SIGKILL)
"""
KILLED_WHILE_EXTRACTING = """
import os, signal, sys
from ood_engine.data.sources import open_images
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from tests import samples
ImageEncoder.batch_size = 10
def progress(stage, done, total):
    if done >= 50:
        os.kill(os.getpid(), signal.SIGKILL)
encode(samples.tiny_model().encoder, open_images(sys.argv[1]).items, progress)
"""


@pytest.fixture
def passes(monkeypatch):
    """The size of each batch that reaches a network."""
    sizes, forward = [], ImageEncoder._forward

    def counted(self, pixels):
        sizes.append(len(pixels))
        return forward(self, pixels)

    monkeypatch.setattr(ImageEncoder, "_forward", counted)
    monkeypatch.setattr(ImageEncoder, "batch_size", 10)
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")
    return sizes


def vectors(*names):
    return {str(name): np.ones(2500, np.float32) for name in names}


def test_the_cap_drops_what_went_unused_for_longest(monkeypatch):
    with closing(FeatureCache(limit_gb=0.003)) as store:  # about 300 vectors
        monkeypatch.setattr(cache, "_today", lambda: 1)
        store.put("a", vectors(*range(200)))
        monkeypatch.setattr(cache, "_today", lambda: 2)
        assert store.get("a", ["0"]) and not store.get("b", ["0"])
        store.put("a", vectors(*range(200, 400)))
        kept = store.get("a", list(map(str, range(40_000))))
    assert {"0", "200", "399"} <= kept.keys() and "1" not in kept
    assert 200 < len(kept) <= 300


def test_processes_write_together_and_a_kill_loses_nothing():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, name], **pipes) for name in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()  # both start now, on a cache that does not exist yet
    for writer in writers:
        with writer:
            assert writer.wait() == -signal.SIGKILL
    with closing(FeatureCache()) as store:
        for owner in ("a", "b", "both"):
            found = store.get("encoder", [f"{owner}{n}" for n in range(200)])
            assert [found[f"{owner}{n}"].mean() for n in range(200)] == list(range(200))


def test_extraction_goes_on_after_a_kill(shapes, passes, request):
    line = [sys.executable, "-c", KILLED_WHILE_EXTRACTING, shapes / "reference"]
    assert subprocess.run(line, cwd=request.config.rootpath).returncode == -signal.SIGKILL
    encoder, items = samples.tiny_model().encoder, open_images(shapes / "reference").items
    resumed = encode(encoder, items).features
    assert sum(passes) == len(items) - 50
    np.testing.assert_allclose(resumed, encode(encoder, items, cached=False).features, atol=1e-5)


def test_extraction_goes_on_after_a_full_disk(shapes, passes):
    encoder, items = samples.tiny_model().encoder, open_images(shapes / "reference").items
    encode(encoder, items[:50])
    with pytest.raises(UserError, match="Free some disk space"), full_disk(40_000):
        encode(encoder, items)
    passes.clear()
    assert len(encode(encoder, items).features) == len(items)
    assert 0 < sum(passes) <= len(items) - 50


def test_a_changed_image_or_checkpoint_meets_no_stale_entry(tmp_path, passes):
    image, weights = tmp_path / "a.bmp", tmp_path / "a.pt"

    def features(pixels, seed, size=32):
        image.write_bytes(encoded(pixels, "BMP"))
        torch.manual_seed(seed)
        torch.save(timm.create_model("test_resnet", num_classes=2).state_dict(), weights)
        for file in (image, weights):  # the same name, size and time
            os.utime(file, (0, 0))
        images = open_images(image)
        model = load_model(ModelSpec(weights, "test_resnet", size=size), images)
        return encode(model.encoder, images.items).features.tobytes()

    first = features(scene(), 0)
    assert features(scene(), 0) == first and passes == [1]
    assert len({first, features(~scene(), 0), features(scene(), 1), features(scene(), 0, 40)}) == 4


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory"),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GiB, max allowed: 9.07 GiB)."),
    ],
)
def test_running_out_of_gpu_memory_shrinks_the_batch(shapes, passes, monkeypatch, error):
    items = open_images(shapes / "known").items
    expected = encode(samples.tiny_model().encoder, items, cached=False).features
    forward, room = ImageEncoder._forward, 3

    def on_a_small_gpu(self, pixels):
        if len(pixels) > room:
            raise error
        return forward(self, pixels)

    monkeypatch.setattr(ImageEncoder, "_forward", on_a_small_gpu)
    passes.clear()
    shrunk = encode(samples.tiny_model().encoder, items, cached=False).features
    np.testing.assert_allclose(shrunk, expected, atol=1e-5)
    assert max(passes) == 2 and sum(passes) == len(items)
    room = 0
    with pytest.raises(UserError, match="too little memory for one image"):
        encode(samples.tiny_model().encoder, items, cached=False)


def test_damage_anywhere_in_the_file_gives_misses_and_never_other_values(workspace):
    rng, file = np.random.default_rng(0), workspace / "features.sqlite"
    stored = {str(n): rng.normal(size=1200 if n % 9 else 30).astype(np.float32) for n in range(40)}
    with closing(FeatureCache()) as store:
        store.put("encoder", stored)
    whole, hits = file.read_bytes(), []
    for trial in range(300):
        # The header and the schema, the first pages of the table and its indexes, or anywhere.
        start = rng.integers([100, 4096 * 5, len(whole)][trial % 3])
        noise = rng.bytes(rng.choice([1, 8, 500]))
        file.write_bytes(whole[:start] + noise + whole[start + len(noise) :])
        with closing(FeatureCache()) as store:
            found = store.get("encoder", list(stored))
            assert all(np.array_equal(vector, stored[n]) for n, vector in found.items())
            store.put("encoder", {n: stored[n] for n in stored.keys() - found.keys()})
        hits.append(len(found))
    assert {0, 39, 40} <= set(hits)


def test_a_damaged_cache_changes_no_score_and_mends(detector, shapes, workspace, passes):
    expected, file = detector.score(shapes / "known"), workspace / "features.sqlite"
    with closing(sqlite3.connect(file)) as db:
        (last,) = db.execute("SELECT vector FROM features ORDER BY rowid DESC").fetchone()
    one_entry = file.read_bytes().replace(last, last[:-8] + bytes(range(64, 72)))
    for damaged, encoded_again in [(one_entry, 1), (b"not a database" * 100, 60)]:
        file.write_bytes(damaged)
        passes.clear()
        for _ in range(2):
            np.testing.assert_allclose(detector.score(shapes / "known").score, expected.score, 1e-3)
        assert sum(passes) == encoded_again


def test_a_cache_in_wal_mode_leaves_it_once_nobody_else_has_it_open(workspace):
    def stored_mode():
        with closing(FeatureCache()) as store:
            store.put("a", vectors(0))
        with closing(sqlite3.connect(workspace / "features.sqlite")) as db:
            return db.execute("PRAGMA journal_mode").fetchone()[0]

    with closing(sqlite3.connect(workspace / "features.sqlite")) as earlier_release:
        earlier_release.executescript("PRAGMA journal_mode = WAL; CREATE TABLE other (x)")
        assert stored_mode() == "wal"
    assert stored_mode() == "delete"


def test_a_cap_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("OOD_LENS_CACHE_GB", "plenty")
    with pytest.raises(UserError, match="must be a number"):
        FeatureCache()
