"""Generated pictures with the statistics of photos, for work that must not depend on any data.

Shapes of all sizes lie on top of one another, as in the dead leaves model (Lee et al., 2001).
"""

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 448


def dead_leaves(count: int, width: int, height: int, seed: int = 0) -> list[np.ndarray]:
    """Return `count` RGB pictures as uint8 arrays, the same ones for the same `seed`."""
    rng = np.random.default_rng(seed)
    return [np.asarray(_picture(rng).resize((width, height))) for _ in range(count)]


def _picture(rng: np.random.Generator) -> Image.Image:
    saturation, smallest = rng.random(), rng.choice([4, 8, 16, 32])
    count = int(40_000 / smallest**1.5)
    radii = np.sort(smallest / np.sqrt(rng.random(count) + 1e-3))[::-1, None]
    centres = _SIDE * rng.random((count, 2))
    reach = radii * rng.uniform(0.4, 1, (count, 2))
    boxes = np.hstack([centres - reach, centres + reach])
    colours = (1 - saturation) * rng.random((count, 1)) + saturation * rng.random((count, 3))
    picture = Image.new("RGB", (_SIDE, _SIDE))
    draw = ImageDraw.Draw(picture)
    for box, colour in zip(boxes.tolist(), (255 * colours).astype(int).tolist(), strict=True):
        (draw.ellipse if rng.random() < 0.6 else draw.rectangle)(box, fill=tuple(colour))
    return picture
