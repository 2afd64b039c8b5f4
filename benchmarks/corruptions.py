"""The corruptions against imagecorruptions-imaug at 224 px: distortion, then speed."""

import argparse
import time
from pathlib import Path

import imagecorruptions
import numpy as np
import torch
from skimage import data

from ood_engine.common.device import default_device
from ood_engine.corruptions.apply import corrupt
from ood_engine.corruptions.catalogue import COMMON, SEVERITIES
from ood_engine.models.preprocessing import Preprocessing, as_batch


def photographs(folder: Path | None, count: int) -> np.ndarray:
    """Grocery photos or, without the data, those that come with scikit-image."""
    if folder:
        files = sorted((folder / "grocery" / "reference").rglob("*.jpg"))
        raws = [file.read_bytes() for file in files[:: len(files) // count]]
    else:
        raws = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
    return np.stack([Preprocessing().pixels(raws[n % len(raws)]) for n in range(count)])


def theirs(images: np.ndarray, name: str, severity: int) -> np.ndarray:
    return np.stack([imagecorruptions.corrupt(image, severity, name) for image in images])


def ours(images: np.ndarray, name: str, severity: int) -> np.ndarray:
    return (
        corrupt(as_batch(images, torch.device("cpu")), name, severity).permute(0, 2, 3, 1).numpy()
    )


def distortion(clean: np.ndarray, damaged: np.ndarray) -> float:
    """Root mean square, in grey levels."""
    return float(np.sqrt(np.mean((damaged.astype(np.float32) - clean) ** 2)))


def our_seconds(batch: torch.Tensor, name: str, severity: int) -> float:
    corrupt(batch, name, severity).sum().item()  # builds tables and GPU kernels
    began = time.perf_counter()
    corrupt(batch, name, severity)[-1, -1, -1, -1].item()
    return (time.perf_counter() - began) / len(batch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--images", type=int, default=32)
    args = parser.parse_args()
    images, device = photographs(args.data, args.images), default_device()
    # The batches that a sweep uses.
    batch = as_batch(np.resize(images, (16 if device.type == "cpu" else 256, 224, 224, 3)), device)
    np.random.seed(0)
    theirs(images[:1], "glass_blur", 1)  # compiles
    print(f"| Corruption | Distortion at 1 to 5 | Theirs | ms, {device.type} | ms, theirs |")
    print("|---|---|---|---|---|")
    totals = np.zeros(2)
    for name in COMMON:
        rows, seconds = [], np.zeros(2)
        for severity in SEVERITIES:
            began = time.perf_counter()
            reference = theirs(images, name, severity)
            took = (time.perf_counter() - began) / len(images)
            seconds += our_seconds(batch, name, severity), took
            rows.append([distortion(images, d) for d in (ours(images, name, severity), reference)])
        times = 1000 * seconds / len(SEVERITIES)
        totals += times
        mine, other = (", ".join(f"{value:.1f}" for value in side) for side in np.array(rows).T)
        print(f"| {name} | {mine} | {other} | {times[0]:.3f} | {times[1]:.2f} |", flush=True)
    print(f"| all 15 | | | {totals[0]:.3f} | {totals[1]:.2f} |")
    print(f"\n{totals[1] / totals[0]:.1f} times as fast, with {torch.get_num_threads()} threads.")


if __name__ == "__main__":
    main()
