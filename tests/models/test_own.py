"""Checkpoints as scripts save them give the logits of the network that was saved."""

import argparse
import json

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision import transforms

from ood_engine import ModelSpec, UserError
from ood_engine.data.items import ImageSet, Item
from ood_engine.models import architectures
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.spec import load_model
from tests.inputs import scene

PICTURE = scene(32, 32)
ABC = ImageSet([Item(label, label, "memory", data=PICTURE) for label in "abc"])


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")


def changed(name, **parts):
    library = torchvision.models.get_model if name[0] == "/" else timm.create_model
    network = library(name.lstrip("/"), num_classes=parts.pop("classes", 3))
    for part, module in parts.items():
        network.set_submodule(part.replace("__", "."), module)
    return network


class Wrapper(nn.Module):
    def __init__(self, backbone, head):
        super().__init__()
        self.head, self.backbone = head, backbone

    def forward(self, images):
        return self.head(self.backbone(images).flatten(1))


def mlp(width, *between):
    return nn.Sequential(nn.Linear(width, 20), *between, nn.Dropout(), nn.Linear(20, 3))


NETWORKS = {
    "two layers": ("test_resnet", lambda n: changed(n, fc=mlp(96, nn.ReLU()))),
    "norm first": ("test_resnet", lambda n: changed(n, fc=mlp(96, nn.BatchNorm1d(20), nn.ReLU()))),
    "norm last": ("test_resnet", lambda n: changed(n, fc=mlp(96, nn.ReLU(), nn.BatchNorm1d(20)))),
    "one for a sequence": (
        "/mobilenet_v3_small",
        lambda n: changed(n, classifier=nn.Linear(576, 3)),
    ),
    "within a sequence": (
        "/mnasnet0_5",
        lambda n: changed(n, classifier__1=mlp(1280, nn.ReLU())),
    ),
    "wrapper": ("test_resnet", lambda n: Wrapper(changed(n, classes=0), mlp(96, nn.ReLU()))),
    "on top of logits": ("test_resnet", lambda n: Wrapper(changed(n, classes=9), nn.Linear(9, 3))),
    "children": (
        "/resnet18",
        lambda n: Wrapper(nn.Sequential(*list(changed(n).children())[:-1]), nn.Linear(512, 3)),
    ),
    "grey": ("/resnet18", lambda n: changed(n, conv1=nn.Conv2d(1, 64, 7, 2, 3, bias=False))),
    "cifar": (
        "/resnet18",
        lambda n: changed(n, conv1=nn.Conv2d(3, 64, 3, 1, 1, bias=False), maxpool=nn.Identity()),
    ),
    "convolution as head": ("dla46_c", changed),
    "distilled": (
        "efficientformerv2_s0",
        lambda n: timm.create_model(n, num_classes=3, img_size=32),
    ),
}


@pytest.mark.parametrize("form", NETWORKS)
def test_altered_networks_give_their_logits_also_once_saved(form, tmp_path):
    name, build = NETWORKS[form]
    torch.manual_seed(0)
    network, channels = build(name), 1 if form == "grey" else 3
    torch.optim.swa_utils.update_bn([torch.rand(16, channels, 32, 32) * 2 - 1], network)
    torch.save(network.state_dict(), tmp_path / "a.pt")
    architecture = f"torchvision{name}" if name[0] == "/" else name
    spec = ModelSpec(tmp_path / "a.pt", architecture, size=32, mean=[0.5], std=[0.5])
    load_model(spec, ABC).save(tmp_path / "a.model")
    model = Model.load(tmp_path / "a.model")
    pixels = Image.fromarray(PICTURE).convert("L" if channels == 1 else "RGB")
    with torch.no_grad():
        expected = network.eval()(transforms.ToTensor()(pixels)[None] * 2 - 1)
    torch.testing.assert_close(logits(model, PICTURE), expected, rtol=1e-3, atol=1e-4)


def logits(model, pixels):
    features = encode(model.encoder, [Item("", data=pixels)], cached=False).features
    return model.outputs(features).logits.cpu()


def test_what_a_file_states_is_taken(tmp_path):
    arguments = argparse.Namespace(
        img_size=48, mean=[0.1, 0.2, 0.3], std=(0.4, 0.5, 0.6), crop_pct=None
    )
    content = {"arch": "test_resnet", "args": arguments, "class_to_idx": {"a": 2, "b": 0, "c": 1}}
    torch.save(content | {"state_dict": changed("test_resnet").state_dict()}, tmp_path / "a.pt")
    model = load_model(ModelSpec(tmp_path / "a.pt", std=[0.9]), ABC)
    used = model.encoder.preprocessing
    assert (used.size, used.mean, used.std) == (48, (0.1, 0.2, 0.3), (0.9,) * 3)
    assert model.classes == ("b", "c", "a")


def test_a_timm_folder_and_module_state_their_preprocessing(tmp_path):
    network = changed("test_resnet")
    network.pretrained_cfg |= {"input_size": (3, 160, 160), "crop_mode": "squash", "crop_pct": 0.8}
    safetensors.torch.save_file(network.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "test_resnet", "pretrained_cfg": network.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    photo = scene(400, 200)
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = theirs(Image.fromarray(photo))
    for source in (tmp_path, network):
        used = load_model(source, ABC).encoder.preprocessing
        ours = used.normalise(torch.tensor(used.pixels(photo)).permute(2, 0, 1)[None])[0]
        assert (ours - expected).abs().max() < 0.02


def test_a_resnet_that_both_libraries_fit_gets_torchvisions_transform(tmp_path):
    torch.save(changed("/resnet18").state_dict(), tmp_path / "a.pt")
    flat = ImageSet([Item("", data=PICTURE)])
    used = load_model(ModelSpec(tmp_path / "a.pt", "resnet18"), flat).encoder.preprocessing
    assert (used.size, used.shorter_side, used.interpolation) == (224, 256, "bilinear")
    as_released = ModelSpec(tmp_path / "a.pt", "resnet18", published_preprocessing=True)
    timms = architectures.find("resnet18").preprocessing()
    assert load_model(as_released, flat).encoder.preprocessing == timms


class ReadsTheLeftEdge(nn.Module):
    """Says class 1 where the left edge is brighter than `level`, and takes one channel."""

    def __init__(self, level):
        super().__init__()
        self.first, self.head = nn.Conv2d(1, 1, 1, bias=False), nn.Linear(1, 2)
        self.first.weight.data.fill_(1)
        self.head.load_state_dict({"weight": torch.eye(2)[:, 1:], "bias": torch.eye(2)[0] * level})

    def forward(self, images):
        return self.head(self.first(images)[..., 0].mean(dim=2))


@pytest.mark.parametrize(
    ("margin", "greys", "level", "expected"),
    [
        (8, (100, 160), 0.2, {"resize": "squash"}),
        (96, (200, 230), 0.85, {"mean": (0.0,), "resize": "crop"}),
    ],
)
def test_the_most_accurate_of_the_usual_transforms_is_kept(margin, greys, level, expected):
    images = ImageSet()
    for number in range(40):
        pixels = np.full((32, 96), number, np.uint8)
        pixels[:, :margin] = greys[number % 2] + number // 10
        images.items.append(Item(str(number), str(number % 2), data=pixels))
    model = load_model(ModelSpec(ReadsTheLeftEdge(level), size=32), images)
    assert {name: getattr(model.encoder.preprocessing, name) for name in expected} == expected
    assert "100% of 40 images" in model.notes["assumed"][0]
    fixed = ModelSpec(ReadsTheLeftEdge(level), size=32, resize="crop", mean=[0.4], std=[0.1])
    assert load_model(fixed, images).encoder.preprocessing.mean == (0.4,)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_module_with_weight_norm():
    network = ReadsTheLeftEdge(0)
    nn.utils.weight_norm(network.first)
    assert load_model(ModelSpec(network, size=32, classes="xy"), ABC).classes == ("x", "y")


@pytest.mark.parametrize(
    "fields",
    [{"size": (32, 32)}, {"crop": "0.9"}, {"mean": "imagenet"}, {"classes": 3}, {"head": 1}],
)
def test_a_wrong_field_is_a_user_error(fields):
    with pytest.raises(UserError, match="must be"):
        ModelSpec("resnet18", **fields)


def test_other_formats_and_folders_are_called_what_they_are(tmp_path):
    (tmp_path / "net.onnx").write_bytes(b"\x08\x08")
    for source, cause in {"net.onnx": "ONNX", "": "folder with no checkpoint"}.items():
        with pytest.raises(UserError, match=cause):
            load_model(tmp_path / source, ABC)


@pytest.mark.parametrize("family", ["ViT", "ResNet"])
def test_a_hugging_face_folder_has_its_own_labels_and_preprocessing(family, tmp_path):
    library = pytest.importorskip("transformers")
    sizes, processor = {
        "ViT": (
            {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 8, "image_size": 32},
            library.ViTImageProcessor(size={"height": 32, "width": 32}),
        ),
        "ResNet": (
            {"embedding_size": 8, "hidden_sizes": [8], "depths": [1]},
            library.ConvNextImageProcessor(size={"shortest_edge": 140}, crop_pct=0.875),
        ),
    }[family]
    config = getattr(library, f"{family}Config")(**sizes, id2label=dict(enumerate("cab")))
    network = library.AutoModelForImageClassification.from_config(config).eval()
    for part in (network, processor):
        part.save_pretrained(tmp_path / "saved")
    load_model(tmp_path / "saved", ABC).save(tmp_path / "a.model")
    model, photo = Model.load(tmp_path / "a.model"), scene(320, 160)
    with torch.no_grad():
        expected = network(**processor(Image.fromarray(photo), return_tensors="pt")).logits
    assert model.classes == ("c", "a", "b")
    torch.testing.assert_close(logits(model, photo), expected, rtol=0.01, atol=0.005)
    others = ImageSet([item._replace(label=item.label * 2) for item in ABC.items])
    assert load_model(tmp_path / "saved", others).head is None


def test_a_backbone_sees_the_whole_image(tmp_path):
    torch.save(changed("test_resnet", classes=0).state_dict(), tmp_path / "a.pt")
    used = load_model(ModelSpec(tmp_path / "a.pt", "test_resnet"), ABC).encoder.preprocessing
    assert used.box(300, 100) == (0, 0, 300, 100)


def test_a_crop_that_hides_much_is_pointed_out():
    def notes(width):
        images = ImageSet([Item("", data=scene(width, 32))])
        return load_model(ModelSpec(ReadsTheLeftEdge(0), size=32), images).notes.get("assumed", [])

    assert "The crop hides about 68%" in notes(100)[0] and not notes(42)


def test_an_encoder_of_tokens_is_refused():
    with pytest.raises(UserError, match="no vector for an image"):
        architectures.Architecture("timm", "tokens").remove_classifier(nn.Identity())
