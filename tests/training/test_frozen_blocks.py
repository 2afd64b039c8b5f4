import pytest
import timm
import torch
import torchvision
from torch import nn

from ood_engine.models.architectures import Architecture
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.heads import LinearHead
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.training.augment import drop_patches
from ood_engine.training.frozen_blocks import FrozenBlocks
from ood_engine.training.learner import Learner
from ood_engine.training.recipes.base import Examples
from ood_engine.training.run import Run
from ood_engine.training.settings import Settings

CPU = torch.device("cpu")
NETWORKS = {
    "vit": lambda: timm.create_model(
        "vit_tiny_patch16_224", img_size=96, embed_dim=24, depth=6, num_classes=0
    ),
    "mobilenet": lambda: timm.create_model("mobilenetv3_small_050", num_classes=0),
    "resnet": lambda: torchvision.models.resnet18(num_classes=8),
}


class Bypassed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Conv2d(3, 3, 1) for _ in range(3)))

    def forward(self, images):
        return (images + self.layers(images)).mean(dim=(2, 3))


def encoder_of(network):
    return ImageEncoder(Architecture("timm", "test"), network, Preprocessing(96), CPU)


@pytest.mark.parametrize("name", NETWORKS)
def test_tuning_starts_from_the_same_features_and_never_runs_the_frozen_blocks(name, monkeypatch):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")
    torch.manual_seed(0)
    encoder = encoder_of(NETWORKS[name]())
    pixels = torch.randint(256, (4, 3, 96, 96), dtype=torch.uint8)
    with torch.no_grad():
        features = encoder.network(encoder.preprocessing.normalise(pixels))
    frozen = FrozenBlocks.find(encoder)
    activations, labels = frozen(pixels), torch.arange(4) % 2
    model = Model(name, encoder, LinearHead(features.shape[1], 2), ("a", "b"))
    examples = Examples(features, labels, activations, activations)
    run = Run(model, examples, Settings("doe", "blocks", 2, batch=4), frozen.first_tuned)
    torch.testing.assert_close(run.learner.features(activations), features, atol=1e-4, rtol=1e-4)

    sizes = []
    stem = next(layer for layer in run.learner.network.modules() if isinstance(layer, nn.Conv2d))
    stem.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    tuned = run.finish().encoder.network
    assert set(sizes) == {0}
    before = dict(encoder.network.named_parameters())
    changed = [n for n, parameter in tuned.named_parameters() if not parameter.equal(before[n])]
    assert changed[0].startswith(frozen.first_tuned)


def test_a_transformer_gets_the_gradients_of_its_whole_forward_pass(monkeypatch):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")
    torch.manual_seed(0)
    encoder, head = encoder_of(NETWORKS["vit"]()), LinearHead(24, 2)
    learner = Learner(Model("vit", encoder, head, ("a", "b")), head, "full")
    pixels = torch.randint(256, (4, 3, 96, 96), dtype=torch.uint8)
    learner(pixels).logits.square().sum().backward()
    whole = NETWORKS["vit"]()
    whole.load_state_dict(encoder.network.state_dict())
    head(whole(encoder.preprocessing.normalise(pixels))).logits.square().sum().backward()
    for ours, expected in zip(learner.network.parameters(), whole.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, expected.grad, atol=1e-3, rtol=1e-3)


def test_a_network_whose_input_bypasses_its_blocks_is_not_cut():
    assert FrozenBlocks.find(encoder_of(Bypassed())) is None


def test_dropping_patches_keeps_the_prefix_and_a_different_half_of_each_image():
    kept = drop_patches(torch.arange(42.0).expand(8, -1)[..., None], prefix=2)[..., 0]
    assert kept.shape == (8, 22) and (kept[:, :2] == torch.tensor([0, 1])).all()
    assert all(len(row.unique()) == 22 for row in kept) and len(kept.unique(dim=0)) == 8
