import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from scipy.spatial.distance import cdist
from torch import nn

from ood_engine.data.sources import open_images
from ood_engine.explain.regions import estimate
from ood_engine.models.architectures import Architecture
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.heat import over_image
from ood_engine.models.networks import small_convnet
from ood_engine.models.patch_encoder import DistanceEncoder, PatchEncoder
from ood_engine.models.patch_layers import NoPatches, find_layers
from ood_engine.models.preprocessing import Preprocessing, as_batch
from ood_engine.stats.coreset import coreset
from tests import samples

_VIT = {"img_size": 64, "patch_size": 4, "depth": 4, "embed_dim": 48, "reg_tokens": 2}
_SWIN = {"img_size": 64, "depths": (1, 1), "num_heads": (1, 2), "embed_dim": 24, "window_size": 4}
NETWORKS = {
    "convolutional": lambda: small_convnet(3),
    "tokens": lambda: timm.create_model("vit_tiny_patch16_224", **_VIT),
    "channels last": lambda: timm.create_model("swin_tiny_patch4_window7_224", **_SWIN),
    "no grid": lambda: nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, 4)),
}


def patch_encoder(kind, library="timm"):
    torch.manual_seed(0)
    architecture = Architecture(library, kind)
    return PatchEncoder.of(ImageEncoder(architecture, NETWORKS[kind](), Preprocessing(64)))


def photos(count, seed=0):
    rng = np.random.default_rng(seed)
    return [np.array(samples.disc(samples.KNOWN["red"], rng, 64)) for _ in range(count)]


def encoded(encoder, images):
    return encode(encoder, open_images(images).items)


@pytest.mark.parametrize(
    ("name", "shape", "grids", "norm"),
    [
        ("resnet50", (128, 416), {"layer3": (8, 26), "layer2": (16, 52)}, None),
        ("mobilenetv3_small_100", (224, 224), {"blocks.3": (14, 14), "blocks.1": (28, 28)}, None),
        ("convnext_atto", (256, 192), {"stages.2": (16, 12), "stages.1": (32, 24)}, None),
        ("vit_small_patch14_dinov2", (448, 112), {"blocks.8": (32, 8)}, "norm"),
        ("vit_small_patch14_reg4_dinov2", (196, 252), {"blocks.8": (14, 18)}, "norm"),
        ("vit_b_16", (224, 224), {"encoder.layers.encoder_layer_8": (14, 14)}, "encoder.ln"),
    ],
)
def test_the_layers_of_well_known_networks(name, shape, grids, norm):
    with torch.device("meta"):
        options = {"img_size": shape} if "dinov2" in name else {}
        build = torchvision.models.get_model if name == "vit_b_16" else timm.create_model
        layers, _ = find_layers(build(name, **options).eval(), torch.zeros(1, 3, *shape))
    assert (layers.grids, layers.norm) == (grids, norm)


@pytest.mark.parametrize("library", ["timm", "custom"])
@torch.no_grad()
def test_one_pass_gives_the_features_and_timms_own_intermediate_tokens(library):
    encoder, images = patch_encoder("tokens", library), photos(3)
    network = encoder.base.network
    inputs = encoder.preprocessing.normalise(as_batch(images, encoder.device))
    (tokens,) = network.forward_intermediates(inputs, [2], norm=True, intermediates_only=True)
    found = encoded(encoder, images)
    np.testing.assert_allclose(found.features, network(inputs).cpu(), atol=0.02)
    np.testing.assert_allclose(
        found.local, F.normalize(tokens).permute(0, 2, 3, 1).cpu(), atol=5e-3
    )


def test_distances_are_cosine_distances_to_the_nearest_in_the_bank():
    encoder = patch_encoder("convolutional")
    first, second = encoded(encoder, photos(2)).local
    bank = first.reshape(-1, first.shape[2])
    found = encoded(DistanceEncoder(encoder, torch.tensor(bank)), photos(2)).local
    expected = cdist(second.reshape(bank.shape), bank, "cosine").min(axis=1)
    np.testing.assert_allclose(found[1].ravel(), expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["convolutional", "tokens", "channels last"])
def test_the_estimate_peaks_inside_a_foreign_patch(kind):
    encoder, hits = patch_encoder(kind), 0
    matches = encoded(encoder, photos(8)).local
    corners = np.random.default_rng(0).integers(0, 45, (10, 2))
    for pixels, (top, left) in zip(photos(10, seed=1), corners, strict=True):
        pixels[top : top + 20, left : left + 20] = (40, 230, 230)
        grid = estimate(encoded(encoder, [pixels]).local[0], matches)
        y, x = np.unravel_index(over_image(grid, Preprocessing(64), (64, 64)).argmax(), (64, 64))
        hits += top <= y < top + 20 and left <= x < left + 20
    assert hits >= 8


def test_an_image_that_the_reference_holds_has_no_heat():
    matches = encoded(patch_encoder("convolutional"), photos(4)).local
    assert estimate(matches[2], matches).max() < 0.01


def test_a_network_without_a_grid_says_so():
    with pytest.raises(NoPatches, match="no grid"):
        patch_encoder("no grid")


@pytest.mark.parametrize("options", [{"crop": 0.8}, {"resize": "squash"}, {"resize": "pad"}])
def test_a_map_lands_on_the_spot_that_the_network_saw(options):
    preprocessing, image = Preprocessing(64, **options), np.zeros((150, 400), np.uint8)
    image[90:110, 220:240] = 255
    is_white = preprocessing.pixels(image)[..., 0] > 200
    heat = over_image(is_white.reshape(32, 2, 32, 2).mean(axis=(1, 3)), preprocessing, (400, 150))
    assert heat.shape == image.shape
    assert np.argwhere(heat > heat.max() / 2).mean(axis=0) == pytest.approx((100, 230), abs=5)


def test_a_coreset_keeps_rare_points_that_a_random_draw_would_miss():
    generator = torch.Generator().manual_seed(0)
    common = 1 + 0.01 * torch.randn(5000, 16, generator=generator)
    points = F.normalize(torch.cat([common, common, torch.randn(20, 16, generator=generator)]))
    rows = coreset(points, 450).tolist()
    assert len(set(rows)) == 450
    assert set(range(10_000, 10_020)) <= set(rows)
