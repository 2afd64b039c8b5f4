import os
import signal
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


def test_running_out_of_gpu_memory_shrinks_the_batch(shapes, passes, monkeypatch):
    items = open_images(shapes / "known").items
    expected = encode(samples.tiny_model().encoder, items, cached=False).features
    forward, room = ImageEncoder._forward, 3

    def on_a_small_gpu(self, pixels):
        if len(pixels) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, pixels)

    monkeypatch.setattr(ImageEncoder, "_forward", on_a_small_gpu)
    passes.clear()
    shrunk = encode(samples.tiny_model().encoder, items, cached=False).features
    np.testing.assert_allclose(shrunk, expected, atol=1e-5)
    assert max(passes) == 2 and sum(passes) == len(items)
    room = 0
    with pytest.raises(UserError, match="too little memory for one image"):
        encode(samples.tiny_model().encoder, items, cached=False)


def test_a_broken_cache_or_cap_says_what_to_do(workspace, monkeypatch):
    (workspace / "features.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match="delete that file"):
        FeatureCache()
    monkeypatch.setenv("OOD_LENS_CACHE_GB", "plenty")
    with pytest.raises(UserError, match="must be a number"):
        FeatureCache()
