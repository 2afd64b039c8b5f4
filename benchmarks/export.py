"""The exported file beside its detector, in a process that cannot import PyTorch.

    python -m benchmarks.export --data PATH [--model dinov2-small] [--sets waste ...] [--python EXE]

`--python` may name the interpreter of an environment with only onnxruntime and Pillow.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import header, row, timings
from ood_engine import Detector

_USER = """
import sys
sys.modules["torch"] = None
import numpy, onnxruntime
from PIL import Image
session = onnxruntime.InferenceSession(sys.argv[1])
side = int(session.get_modelmeta().custom_metadata_map["draft_size"])
def read(file):
    photo = Image.open(file)
    if sys.argv[2] == "draft":
        photo.draft("RGB", (side, side))
    return numpy.asarray(photo.convert("RGB"))
images = map(read, sys.argv[3:])
print([float(session.run(["p_value"], {"image": image})[0]) for image in images])
"""


def p_values(python: str, exported: Path, files: list[Path], way: str = "draft") -> np.ndarray:
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    line = [python, "-c", _USER, exported, way, *files]
    printed = subprocess.check_output(line, env=environment)
    return np.array(json.loads(printed))


def enlarged(file: Path, folder: Path) -> Path:
    """The photo at eight times its size, which the detector decodes reduced."""
    with Image.open(file) as photo:
        resized = photo.resize((8 * photo.width, 8 * photo.height))
    resized.save(large := folder / file.name, quality=92)
    return large


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="dinov2-small")
    parser.add_argument("--sets", nargs="+", default=["waste", "solar"])
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--python", default=sys.executable)
    args = parser.parse_args()
    gaps = "Mean gap in p", "Largest", "Mean, enlarged 8 times", "The same without a draft"
    header(args.model, "Export, s", "MB", *gaps, "First verdict, s", "Its processor time")
    for name in args.sets:
        detector = Detector.fit(args.data / name / "reference", args.model)
        known = sorted((args.data / name / "known").rglob("*.jpg"))
        files = known[:: max(1, len(known) // args.images)]
        with tempfile.TemporaryDirectory() as scratch:
            _, exporting = timings(partial(detector.export, file := Path(scratch, "check.onnx")))
            large = [enlarged(photo, Path(scratch)) for photo in files[::5]]
            gap, large_gap, full_gap = (
                np.abs(p_values(args.python, file, some, way) - detector.score(some).p_value)
                for some, way in ((files, "draft"), (large, "draft"), (large, "full"))
            )
            figures = gap.mean(), gap.max(), large_gap.mean(), full_gap.mean()
            first = timings(partial(p_values, args.python, file, files[:1]))
            row(
                f"{name}, {detector.scorer.name}, {detector.encoder.for_images().precision.name}",
                f"{exporting:.0f}",
                f"{file.stat().st_size / 1e6:.0f}",
                *(f"{figure:.4f}" for figure in figures),
                *(f"{seconds:.2f}" for seconds in first),
            )


if __name__ == "__main__":
    main()
