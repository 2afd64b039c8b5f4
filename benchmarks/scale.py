"""Time and peak memory of whole commands as the input grows.

python -m benchmarks.scale
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.app import jittered
from benchmarks.measuring import cold_workspace, header, row


def command(title: str, *arguments: object) -> None:
    began = time.perf_counter()
    line = [sys.executable, "-m", "ood_engine", *map(str, arguments)]
    # Linux counts the parent's peak as a fresh child's, so a small process stands between.
    peak = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True);"
    peak += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    done = subprocess.run([sys.executable, "-c", peak, *line], capture_output=True, check=True)
    kilobytes = int(done.stdout.split()[-1])
    row(title, f"{time.perf_counter() - began:.1f}", f"{kilobytes * 1024 / 1e9:.2f}")


def write_images(folder: Path, count: int) -> Path:
    made = jittered("known", count)
    for number, (image, label) in enumerate(zip(made["images"], made["labels"], strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / label / f"{number}.png", compress_level=1)
    return folder


def write_features(path: Path, count: int) -> Path:
    labels = np.arange(count) % 20
    features = np.random.default_rng(count).standard_normal((count, 384), np.float32)
    features[np.arange(count), labels] += 6
    np.savez(path, features=features, labels=labels)
    return path


def main() -> None:
    header("Command, with start-up", "Seconds", "Peak GB")
    with cold_workspace() as scratch:
        detector, out = scratch / "detector", ("--out", scratch / "rows.parquet")
        demo = ("--model", "demo:plain.model", "--calibration", "demo:calibration.npz")
        command("`fit`, the demo", "fit", "demo:reference.npz", *demo, "--out", detector)
        for count in (10_000, 100_000):
            folder = write_images(scratch / str(count), count)
            command(f"`score`, {count:,} PNG files of 28 px", "score", detector, folder, *out)
            command("the same again", "score", detector, folder, *out)
        for count in (100_000, 10_000):
            reference = write_features(scratch / "reference.npz", count)
            command(f"`fit`, {count:,} x 384 features", "fit", reference, "--out", detector)
        for count in (100_000, 1_000_000):
            rows = write_features(scratch / "rows.npz", count)
            command(f"`score`, {count:,} x 384 features", "score", detector, rows, *out)


if __name__ == "__main__":
    main()
