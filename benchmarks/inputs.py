"""What listing, a cached run and a large photo cost, and whether awkward real files load."""

import argparse
import io
import os
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ood_engine.data import content
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.models.extract import encode
from ood_engine.models.model import Model

IMAGES, ROWS = 5000, 1_000_000


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def cached_run(folder: Path) -> Iterator[tuple[str, str]]:
    rng = np.random.default_rng(0)
    for number in range(IMAGES):
        (folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(rng.integers(256, size=(64, 64, 3), dtype=np.uint8))
        image.save(folder / str(number % 10) / f"{number}.jpg")
    encoder = Model.load("demo:plain.model").encoder
    first, second = (
        cpu_seconds(lambda: encode(encoder, open_images(folder).items)) / IMAGES for _ in range(2)
    )
    yield f"First run over {IMAGES:,} JPEGs of 64 px, demo model", f"{first * 1e6:.0f} µs an image"
    yield "Second run: list, read, hash and look up", f"{second * 1e6:.0f} µs an image"


def listing(file: Path) -> Iterator[tuple[str, str]]:
    np.savez(file, features=np.zeros((ROWS, 64), np.float32), labels=np.arange(ROWS) % 10)
    seconds = cpu_seconds(lambda: open_images(file))
    tracemalloc.start()
    open_images(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield f"Listing {ROWS:,} feature rows", f"{seconds:.1f} s, {peak / 1e6:.0f} MB at the peak"


def large_photo() -> Iterator[tuple[str, str]]:
    stream = io.BytesIO()
    Image.effect_noise((364, 273), 60).convert("RGB").resize((11648, 8736)).save(stream, "JPEG")
    (item,) = open_images(stream.getvalue()).items
    yield (
        "Decoding a smooth 102-megapixel JPEG, reduced",
        f"{cpu_seconds(lambda: content.picture(item, 256)):.2f} s",
    )


def formats(folder: Path) -> Iterator[tuple[str, str]]:
    items, failures = open_images(folder).items, []
    for item in items:
        try:
            content.picture(item)
        except UserError:
            failures.append(Path(item.name).name)
    loaded = f"{len(items) - len(failures)} of {len(items)} load"
    yield "PngSuite, HEIC samples and EXIF rotations", " ".join([loaded, *failures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that holds formats/")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OOD_LENS_WORKSPACE"] = scratch
        rows = [*cached_run(Path(scratch, "images")), *listing(Path(scratch, "rows.npz"))]
    rows += [*large_photo(), *(formats(data / "formats") if data else ())]
    print("| What | CPU time or outcome |\n|---|---|")
    print("\n".join(f"| {what} | {outcome} |" for what, outcome in rows))


if __name__ == "__main__":
    main()
