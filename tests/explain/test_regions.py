import numpy as np
import pytest
import timm
import torch
from torch import nn

from ood_engine.errors import UserError
from ood_engine.explain.regions import LocalFeatures, heat
from ood_engine.models.architectures import Architecture
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.networks import small_convnet
from ood_engine.models.preprocessing import Preprocessing
from tests import samples

_VIT = {"img_size": 64, "patch_size": 4, "depth": 2, "embed_dim": 48, "reg_tokens": 2}
_SWIN = {"img_size": 64, "depths": (1, 1), "num_heads": (1, 2), "embed_dim": 24, "window_size": 4}
NETWORKS = {
    "convolutional": lambda: small_convnet(3),
    "tokens": lambda: timm.create_model("vit_tiny_patch16_224", **_VIT),
    "channels last": lambda: timm.create_model("swin_tiny_patch4_window7_224", **_SWIN),
    "no grid": lambda: nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, 4)),
}


def local_features(kind):
    torch.manual_seed(0)
    return LocalFeatures(
        ImageEncoder(Architecture("custom", kind), NETWORKS[kind](), Preprocessing(64))
    )


def photo(rng):
    return np.array(samples.disc(samples.KNOWN["red"], rng, 64))


@pytest.mark.parametrize("kind", ["convolutional", "tokens", "channels last"])
def test_the_heat_peaks_inside_a_foreign_patch(kind):
    local, rng = local_features(kind), np.random.default_rng(0)
    matches = [local(photo(rng)) for _ in range(8)]
    hits = 0
    for top, left in rng.integers(0, 45, (10, 2)):
        pixels = photo(rng)
        pixels[top : top + 20, left : left + 20] = (40, 230, 230)
        found = heat(local(pixels), matches, (64, 64))
        y, x = np.unravel_index(found.argmax(), (64, 64))
        hits += top <= y < top + 20 and left <= x < left + 20
    assert hits >= 8


def test_an_image_that_the_reference_holds_has_no_heat():
    local, rng = local_features("convolutional"), np.random.default_rng(0)
    matches = [local(photo(rng)) for _ in range(4)]
    assert heat(matches[2], matches, (64, 64)).max() < 0.01


def test_a_network_without_a_grid_says_so():
    with pytest.raises(UserError, match="no grid"):
        local_features("no grid")
