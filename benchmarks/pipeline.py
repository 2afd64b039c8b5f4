"""JPEG files to verdicts, beside timm, a DataLoader and pytorch-ood with the same weights.

    python -m benchmarks.pipeline --data PATH [--models resnet18 ...] [--images N] [--large N]

The detector is fitted on the grocery reference, and so has the precision that users would get
there. With --one-thread, both sides get one thread and are timed by processor time, which holds
on a busy machine.
"""

import argparse
import copy
import io
import os
import secrets
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import timm
import torch
from PIL import Image
from pytorch_ood.detector import Mahalanobis
from torchvision.datasets import ImageFolder

from benchmarks.measuring import cold_workspace, header, row, timings
from ood_engine import Detector
from ood_engine.common.device import default_device
from ood_engine.data.sources import open_images
from ood_engine.models.spec import load_model

_DISTINCT = 64


def write_jpegs(folder: Path, photos: list[Path], count: int, size: tuple[int, int]) -> Path:
    """`count` files in two classes. Each has its own comment, so none is a cache hit of another."""

    def encoded(photo: Path) -> bytes:
        pixels = np.asarray(Image.open(photo).convert("RGB").resize(size))
        # An enlarged photo is too smooth: sensor noise brings files to their real size.
        noise = np.random.default_rng(0).integers(-6, 7, pixels.shape, np.int16)
        noisy = Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))
        noisy.save(file := io.BytesIO(), "JPEG", quality=90, comment=b"#" * 8)
        return file.getvalue()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        files = list(pool.map(encoded, photos[: min(count, _DISTINCT * 500 // size[0])]))
    for number in range(count):
        path = folder / "ab"[number % 2] / f"{number:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[number % len(files)].replace(b"#" * 8, secrets.token_bytes(8), 1))
    return folder


class Peer:
    """The usual pipeline: one fp32 extraction, then pytorch-ood's feature-level calls."""

    def __init__(self, detector: Detector, reference: Path, workers: int) -> None:
        self.workers = workers
        encoder = detector.model.encoder
        self.device, self.network = encoder.device, copy.deepcopy(encoder.network)
        wanted = encoder.preprocessing
        self.transform = timm.data.create_transform(
            wanted.input_shape,
            crop_pct=wanted.crop,
            crop_mode="squash" if wanted.resize == "squash" else "center",
            interpolation=wanted.interpolation,
            mean=wanted.mean,
            std=wanted.std,
        )
        features, labels = self.extract(reference)
        self.scorer = Mahalanobis(None).fit_features(features, labels)
        self.threshold = self.scorer.predict_features(features).quantile(0.95)

    @torch.inference_mode()
    def extract(self, folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
        on_gpu = self.device.type == "cuda"
        loader = torch.utils.data.DataLoader(
            ImageFolder(folder, self.transform),
            batch_size=128 if on_gpu else 16,
            num_workers=self.workers,
            pin_memory=on_gpu,
        )
        batches = [(self.network(x.to(self.device, non_blocking=True)), y) for x, y in loader]
        features, labels = zip(*batches, strict=True)
        return torch.cat(features), torch.cat(labels)

    def score(self, folder: Path) -> torch.Tensor:
        return (self.scorer.predict_features(self.extract(folder)[0]) > self.threshold).cpu()


def fit(model: str, photos: Path, reference: Path) -> Detector:
    """Fit on the small `reference`, in the shape and precision that all the `photos` choose."""
    loaded = load_model(model, open_images(photos))
    with mock.patch("ood_engine.models.spec.choose_precision", return_value=loaded.encoder):
        return Detector.fit(reference, loaded, "mahalanobis")


def main() -> None:
    device = default_device()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=["resnet18", "resnet50", "dinov2-small"])
    parser.add_argument("--images", type=int, default=20_000 if device.type == "cuda" else 192)
    parser.add_argument("--large", type=int, default=0 if device.type == "cuda" else 64)
    parser.add_argument("--one-thread", action="store_true")
    args = parser.parse_args()
    if args.one_thread:
        torch.set_num_threads(1)
    workers = 0 if args.one_thread else len(os.sched_getaffinity(0))
    groceries = args.data / "grocery/reference"
    photos = sorted(groceries.rglob("*.jpg"))[::8]
    titles = "Precision", "Files", "Peer", "OOD Lens", "Ratio", "Second run"
    header(f"Images a second ({device.type})", *titles)
    with tempfile.TemporaryDirectory() as scratch:
        reference = write_jpegs(Path(scratch, "reference"), photos, 20, (500, 375))
        kinds = {"500 px": (args.images, (500, 375)), "12 MP": (args.large, (4000, 3000))}
        folders = {
            name: (count, write_jpegs(Path(scratch, name), photos, count, size))
            for name, (count, size) in kinds.items()
            if count
        }
        for model in args.models:
            with cold_workspace():
                detector = fit(model, groceries, reference)
                peer = Peer(detector, reference, workers)
                precision = detector.model.encoder.for_images().precision.name
                for name, (count, folder) in folders.items():
                    theirs, ours, again = (
                        max(timings(partial(side.score, folder))[args.one_thread], 0.01)
                        for side in (peer, detector, detector)
                    )
                    speeds = f"{count / theirs:,.1f}", f"{count / ours:,.1f}"
                    ratios = f"{theirs / ours:.1f}x", f"{ours / again:.0f}x the first"
                    row(Path(model).stem, precision, f"{count:,} of {name}", *speeds, *ratios)


if __name__ == "__main__":
    main()
