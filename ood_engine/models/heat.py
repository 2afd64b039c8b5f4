"""From values on a network's grid of patches to a map over the image itself."""

import numpy as np
from PIL import Image

from ood_engine.models.preprocessing import Preprocessing


def over_image(grid: np.ndarray, preprocessing: Preprocessing, size: tuple[int, int]) -> np.ndarray:
    """Spread `grid` over an image whose width and height are `size`, as float32 of 0 or more.

    Whatever the network did not see, outside a crop, gets 0.
    """
    _, height, width = preprocessing.input_shape
    cells_per_pixel = np.tile([grid.shape[1] / width, grid.shape[0] / height], 2)
    source = np.minimum(preprocessing.target(*size) * cells_per_pixel, np.tile(grid.shape[::-1], 2))
    left, top, right, bottom = map(round, preprocessing.box(*size))
    seen = Image.fromarray(grid.astype(np.float32)).resize(
        (max(1, right - left), max(1, bottom - top)), Image.Resampling.BICUBIC, tuple(source)
    )
    heat = Image.new("F", size)
    heat.paste(seen, (left, top))
    return np.maximum(np.asarray(heat), 0)
