import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from ood_engine.data.quality import Standard, measure
from tests import samples


def discs(colour, count, seed):
    rng = np.random.default_rng(seed)
    return [samples.disc(colour, rng) for _ in range(count)]


@pytest.fixture(scope="module")
def standard():
    pictures = [image for colour in samples.KNOWN.values() for image in discs(colour, 30, 0)]
    return Standard(measure(np.asarray(image)) for image in pictures)


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 45, (48, 48, 3))
    return (np.asarray(image) + noise).clip(0, 255)


@pytest.mark.parametrize(
    ("flaw", "damage"),
    [
        ("dark", lambda image: ImageEnhance.Brightness(image).enhance(0.4)),
        ("washed out", lambda image: Image.blend(image, Image.new("RGB", (48, 48), "white"), 0.4)),
        ("blurred", lambda image: image.filter(ImageFilter.GaussianBlur(1.5))),
        ("noisy", noisy),
    ],
)
def test_each_flaw_is_named_alone(standard, flaw, damage):
    for image in discs(samples.KNOWN["green"], 5, 1):
        assert standard.flaws(np.asarray(image)) == []
        assert standard.flaws(np.asarray(damage(image))) == [flaw]


def test_noise_is_estimated_in_grey_levels():
    pixels = 128 + np.random.default_rng(0).normal(0, 7, (200, 200, 1))
    assert measure(pixels)[-1] == pytest.approx(7, rel=0.05)


def test_a_black_picture_is_dark(standard):
    assert "dark" in standard.flaws(np.zeros((48, 48, 3), np.uint8))


def test_a_black_that_is_a_few_levels_lighter_is_not_washed_out():
    on_black = np.pad(np.full((20, 20, 1), 200.0), [(14, 14), (14, 14), (0, 0)])
    standard = Standard([measure(on_black)] * 10)
    assert standard.flaws(on_black + 4) == []
    assert standard.flaws(on_black + 40) == ["washed out"]
