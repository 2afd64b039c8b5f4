import shutil
import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

from ood_engine.common.budget import MemoryBudget
from ood_engine.data import memory
from ood_engine.data.sources import open_images
from ood_engine.models import preprocessing, reading
from ood_engine.models.extract import encode
from tests.inputs import encoded
from tests.samples import tiny_model

HANGS_WHILE_DECODING = """
import signal, sys, time
from ood_engine.cli import command
from ood_engine.models.preprocessing import Preprocessing
Preprocessing.pixels = lambda *_: print(flush=True) or time.sleep(600)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
command()
"""


@pytest.fixture
def bitmaps(tmp_path):
    """Forty files of 0.75 MB, of which the last repeats the first and one is damaged."""
    (tmp_path / "large").mkdir()
    for number in range(40):
        content = encoded(np.full((500, 500, 3), number % 39, np.uint8), "BMP")
        (tmp_path / f"large/{number:02}.bmp").write_bytes(content[: 99 if number == 7 else None])
    return tmp_path / "large"


def as_zip(folder):
    return shutil.make_archive(folder, "zip", folder)


def as_parquet(folder):
    rows = pd.DataFrame({"image": [file.read_bytes() for file in sorted(folder.iterdir())]})
    rows.to_parquet(folder.with_suffix(".parquet"), use_dictionary=False)
    return folder.with_suffix(".parquet")


@pytest.mark.parametrize("pack", [str, as_zip, as_parquet])
def test_large_files_are_held_a_few_at_a_time_and_give_the_same_rows(bitmaps, pack, monkeypatch):
    encoder, items = tiny_model().encoder, open_images(pack(bitmaps)).items
    expected = encode(encoder, items, cached=False)
    monkeypatch.setattr(reading, "_GROUP_BYTES", 2 * 10**6)
    tracemalloc.start()
    found, (_, peak) = encode(encoder, items), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**7  # of 30 MB
    assert (found.digests, found.errors) == (expected.digests, expected.errors)
    np.testing.assert_allclose(found.features, expected.features, atol=1e-3)


@pytest.mark.parametrize(("budget", "size"), [("FILES", 1_600_000), ("PIXELS", 4_100_000)])
def test_many_threads_stay_within_the_budgets(bitmaps, monkeypatch, budget, size):
    decode, active, counts = preprocessing.decode, [], []

    def watched(raw, *arguments):
        active.append(len(raw))
        counts.append(sum(length > 1000 for length in active.copy()))
        time.sleep(0.01)
        active.remove(len(raw))
        return decode(raw, *arguments)

    monkeypatch.setattr(preprocessing, "decode", watched)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(memory, budget, MemoryBudget(size))  # room for two images
    encoder = tiny_model().encoder
    monkeypatch.setattr(type(encoder), "batch_size", 1)
    encode(encoder, open_images(bitmaps).items, cached=False)
    assert max(counts) == 2


def test_threads_stop_with_the_caller_who_does_not_wait_for_them(bitmaps, monkeypatch):
    monkeypatch.setattr(reading, "_GROUP_BYTES", 1)
    items, before = open_images(bitmaps).items, set(threading.enumerate())
    may_go_on, read = threading.Event(), []

    def slow_after_the_first_batch(group):
        read.extend(group)
        return [group[0] in items[:10] or may_go_on.wait(60)]

    batches = reading.read_ahead(slow_after_the_first_batch, items, 10)
    assert next(batches) == [True] * 10
    batches.close()
    threads = set(threading.enumerate()) - before
    assert threads
    may_go_on.set()
    for thread in threads:
        thread.join()
    assert len(read) <= 10 + len(threads)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_a_signal_ends_a_command_in_mid_image_and_leaves_no_scratch_file(
    detector, shapes, tmp_path, sent, status
):
    detector.save(tmp_path / "saved")
    line = ["score", tmp_path / "saved", shapes / "known", "--out", tmp_path / "out/rows.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HANGS_WHILE_DECODING, *line], **pipes) as scoring:
        try:
            scoring.stdout.readline()
            scoring.send_signal(sent)
            assert scoring.communicate(timeout=60)[1] == b""
        finally:
            scoring.kill()
    assert scoring.returncode == status
    assert not list((tmp_path / "out").iterdir())
