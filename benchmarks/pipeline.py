"""JPEG files to verdicts, beside timm, a DataLoader and pytorch-ood with the same weights.

python -m benchmarks.pipeline --data PATH [--models resnet18 ...] [--images N] [--large N]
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

import numpy as np
import timm
import torch
from PIL import Image
from pytorch_ood.detector import Mahalanobis
from torchvision.datasets import ImageFolder

from benchmarks.measuring import cold_workspace, header, row, seconds
from ood_engine import Detector
from ood_engine.common.device import default_device, fast_dtype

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

    def __init__(self, detector: Detector, reference: Path) -> None:
        encoder = detector.model.encoder
        self.device, self.network = encoder.device, copy.deepcopy(encoder.network)
        wanted = encoder.preprocessing
        self.transform = timm.data.create_transform(
            wanted.size,
            crop_pct=wanted.crop,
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
            num_workers=len(os.sched_getaffinity(0)),
            pin_memory=on_gpu,
        )
        batches = [(self.network(x.to(self.device, non_blocking=True)), y) for x, y in loader]
        features, labels = zip(*batches, strict=True)
        return torch.cat(features), torch.cat(labels)

    def score(self, folder: Path) -> torch.Tensor:
        return (self.scorer.predict_features(self.extract(folder)[0]) > self.threshold).cpu()


def main() -> None:
    device = default_device()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=["resnet18", "resnet50", "dinov2-small"])
    parser.add_argument("--images", type=int, default=20_000 if device.type == "cuda" else 192)
    parser.add_argument("--large", type=int, default=0 if device.type == "cuda" else 64)
    args = parser.parse_args()
    photos = sorted((args.data / "grocery/reference").rglob("*.jpg"))[::8]
    where = f"{device.type}, {str(fast_dtype(device)).removeprefix('torch.')}"
    header(f"Images a second ({where})", "Files", "Peer", "OOD Lens", "Ratio", "Second run")
    with tempfile.TemporaryDirectory() as scratch:
        reference = write_jpegs(Path(scratch, "reference"), photos, 32, (500, 375))
        kinds = {"500 px": (args.images, (500, 375)), "12 MP": (args.large, (4000, 3000))}
        folders = {
            name: (count, write_jpegs(Path(scratch, name), photos, count, size))
            for name, (count, size) in kinds.items()
            if count
        }
        for model in args.models:
            with cold_workspace():
                detector = Detector.fit(reference, model, "mahalanobis")
                peer = Peer(detector, reference)
                for name, (count, folder) in folders.items():
                    theirs = seconds(partial(peer.score, folder))
                    ours, again = (seconds(partial(detector.score, folder)) for _ in range(2))
                    speeds = f"{count / theirs:,.1f}", f"{count / ours:,.1f}"
                    ratios = f"{theirs / ours:.1f}x", f"{ours / again:.0f}x the first"
                    row(Path(model).stem, f"{count:,} of {name}", *speeds, *ratios)


if __name__ == "__main__":
    main()
