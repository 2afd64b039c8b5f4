import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ood_engine.corruptions.apply import corrupt, seeds_of
from ood_engine.corruptions.catalogue import COMMON, SEVERITIES, SIGMA
from ood_engine.data import content
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.models.preprocessing import as_batch

WITHOUT_CHANCE = {
    *("defocus_blur", "zoom_blur", "brightness", "contrast", "pixelate", "jpeg_compression")
}


def random_pixels(*shape):
    return torch.from_numpy(np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8))


def assert_same(first, second):
    """But for rounding, which may differ with the batch's size."""
    difference = (first.cpu().int() - second.cpu().int()).abs()
    assert difference.max() <= 1
    assert difference.float().mean() < 0.02


@pytest.fixture(scope="module")
def clothes():
    items = open_images("demo:known.npz").items[:100]
    pixels = as_batch([np.atleast_3d(content.load(item)) for item in items], torch.device("cpu"))
    return pixels, np.array([item.label for item in items])


@pytest.mark.parametrize("name", COMMON)
def test_small_images_get_ever_more_damage_yet_stay_recognisable(clothes, name):
    clothes, labels = clothes
    damaged = [corrupt(clothes, name, severity).float() for severity in (0, *SEVERITIES)]
    errors = [(images - clothes).square().mean() for images in damaged]
    assert errors[0] == 0
    assert np.all(np.diff(errors) > 0)
    likeness = torch.corrcoef(torch.cat([damaged[-1], clothes]).flatten(1))[:100, 100:]
    assert likeness.diagonal().mean() > 0.8
    # Of six classes, that of the most similar clean image.
    assert np.mean(labels[likeness.argmax(dim=1)] == labels) > 0.7


@pytest.mark.parametrize("name", [*COMMON, SIGMA])
def test_an_image_is_damaged_by_its_own_seed_whatever_the_batch(name):
    pixels, seeds = random_pixels(5, 3, 96, 96), seeds_of(list("abcde"), name)
    together = corrupt(pixels, name, 4, seeds)
    assert_same(corrupt(pixels[[3, 1]], name, 4, seeds[[3, 1]]), together[[3, 1]])
    reseeded = corrupt(pixels, name, 4, seeds_of(list("abcde"), name, seed=1))
    assert torch.equal(reseeded, together) == (name in WITHOUT_CHANCE)


@pytest.mark.parametrize("name", COMMON)
@given(
    shape=st.tuples(st.integers(1, 2), st.sampled_from([1, 3]), *[st.integers(8, 40)] * 2),
    severity=st.sampled_from(SEVERITIES),
)
def test_any_shape_is_kept_and_the_input_is_left_alone(name, shape, severity):
    pixels = random_pixels(*shape)
    damaged = corrupt(pixels, name, severity)
    assert (damaged.shape, damaged.dtype) == (pixels.shape, torch.uint8)
    assert torch.equal(pixels, random_pixels(*shape))


@pytest.mark.parametrize("size", [28, 224, 500])
@pytest.mark.parametrize("name", [name for name in COMMON if "blur" in name] + ["pixelate"])
def test_blur_keeps_a_plain_image_plain(name, size):
    plain = torch.full((1, 1, size, size), 200, dtype=torch.uint8)
    assert torch.equal(corrupt(plain, name, 5), plain)


@pytest.mark.parametrize(
    ("name", "severity"), [("rain", 1), ("fog", 6), ("fog", 1.5), (SIGMA, -1), (SIGMA, np.nan)]
)
def test_an_unknown_corruption_or_severity_is_refused(name, severity):
    with pytest.raises(UserError):
        corrupt(random_pixels(1, 1, 8, 8), name, severity)


@pytest.mark.cuda
@pytest.mark.parametrize("shape", [(4, 3, 224, 224), (4, 1, 28, 28)])
@pytest.mark.parametrize("name", [*COMMON, SIGMA])
def test_a_gpu_does_the_same_damage(name, shape):
    pixels = random_pixels(*shape)
    damaged = corrupt(pixels.cuda(), name, 4)
    assert damaged.is_cuda
    # A flake at the very limit of showing may show on one device alone.
    assert (damaged.cpu().int() - corrupt(pixels, name, 4).int()).abs().float().mean() < 0.1
