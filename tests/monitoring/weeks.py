"""Days of generated pictures in which something new appears, and then the camera dims."""

import numpy as np
from PIL import ImageEnhance

from tests import samples

DAYS = [f"2027-03-{day:02}" for day in range(1, 6)]
HEADLINE = "Since 3 March: 18 images of something new. Since 4 March: half of the photos are dark."
NEW_FROM, DARK_FROM, NEW_A_DAY, KNOWN_A_DAY = 2, 3, 6, 24


def write_day(folder, number):
    rng, colours = np.random.default_rng(100 + number), list(samples.KNOWN.values())
    (day := folder / f"2027-03-{number + 1:02}").mkdir(parents=True)
    for position in range(KNOWN_A_DAY + NEW_A_DAY):
        is_new = number >= NEW_FROM and position >= KNOWN_A_DAY
        is_dark = number >= DARK_FROM and position < 15
        picture = samples.disc(samples.NOVEL["yellow"] if is_new else colours[position % 3], rng)
        picture = ImageEnhance.Brightness(picture).enhance(0.4 if is_dark else 1)
        name = "new" if is_new else "dark" if is_dark else "usual"
        picture.save(day / f"{name}_{position:02}.png")


def write_week(folder):
    for number in range(len(DAYS)):
        write_day(folder, number)
    return folder
