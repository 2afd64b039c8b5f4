"""What half precision changes: one detector's verdicts on the groceries, beside those of fp32.

    python -m benchmarks.precision --data PATH [--models dinov2-small resnet18 resnet50]

A CPU without bfloat16 emulates it, which tells the rounding but not the speed.
"""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path
from unittest import mock

import torch

from benchmarks.measuring import header, row
from ood_engine import Detector
from ood_engine.common.device import default_device, fast_dtype
from ood_engine.data.sources import open_images
from ood_engine.stats.metrics import auroc
from tests.emulation import bfloat16_cpu

METHODS = ("auto", "knn", "mahalanobis++", "energy")


def changes(grocery: Path, model: str, method: str, file: Path) -> tuple[float, float, float]:
    """In AUROC points, and as shares of verdicts and of predicted classes."""
    known, novel = (open_images(grocery / name) for name in ("known", "novel_fruit"))
    with mock.patch.dict(os.environ, OOD_LENS_PRECISION="fp32", OOD_LENS_DEVICE="cpu"):
        exact = Detector.fit(grocery / "reference", model, method)
        exact.save(file)
        full = exact.score([known, novel])
    is_emulated = fast_dtype(default_device()) == torch.float32
    with bfloat16_cpu() if is_emulated else contextlib.nullcontext():
        fast = Detector.load(file).score([known, novel])
    aurocs = [auroc(t.score[: len(known)], t.score[len(known) :]) for t in (fast, full)]
    changed = ((fast[name] != full[name]).mean() for name in ("flagged", "prediction"))
    return 100 * abs(aurocs[0] - aurocs[1]), *changed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=["dinov2-small", "resnet18", "resnet50"])
    args = parser.parse_args()
    header(f"The worst of {', '.join(METHODS)}", "AUROC points", "Verdicts", "Predicted classes")
    with tempfile.TemporaryDirectory() as folder:
        for model in args.models:
            found = [changes(args.data / "grocery", model, m, Path(folder, m)) for m in METHODS]
            points, verdicts, classes = map(max, zip(*found, strict=True))
            row(model, f"{points:.2f}", f"{verdicts:.2%}", f"{classes:.2%}")


if __name__ == "__main__":
    main()
