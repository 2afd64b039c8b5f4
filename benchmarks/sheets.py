"""Reads the CIFAR sheets: AVIF files of 32 px tiles, 50 to a row, with labels.json beside them."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

TILES_PER_SHEET = 5000


def read_sheets(folder: Path, name: str, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """(N x 32 x 32 x 3 images, N class numbers) of one set, such as `train` or `c100`."""
    labels = np.array(json.loads((folder / "labels.json").read_bytes())["labels"][name])[:most]

    def tiles(number: int) -> np.ndarray:
        sheet = np.asarray(Image.open(folder / f"{name}_{number:02d}.avif").convert("RGB"))
        return sheet.reshape(-1, 32, 50, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)

    with ThreadPoolExecutor() as pool:
        sheets = list(pool.map(tiles, range(-(-len(labels) // TILES_PER_SHEET))))
    return np.concatenate(sheets)[: len(labels)], labels
