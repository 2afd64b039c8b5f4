import logging

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from torch import nn

from ood_engine import Detector, ModelSpec, UserError
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.sources import open_images
from ood_engine.models import architectures
from ood_engine.models.architectures import Architecture
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.spec import load_model
from tests import samples
from tests.inputs import colour_classifier, encoded, scene, torchvision_classifier

PICTURE = scene(32, 32)
HALVES = {"size": 32, "mean": [0.5], "std": [0.5]}


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")


def labelled(*labels, order=()):
    items = [Item(label, label, "memory", data=PICTURE) for label in labels]
    return ImageSet(items, class_order=list(order))


def from_weights(folder, weights, architecture, reference=None, **fields):
    torch.save(weights, folder / "weights.pt")
    spec = ModelSpec(folder / "weights.pt", architecture, **HALVES | fields)
    return load_model(spec, reference or labelled(*"abc"))


def features(model):
    return torch.tensor(encode(model.encoder, labelled("a").items, cached=False).features)


def logits(model):
    return model.outputs(features(model)).logits.cpu()


@torch.no_grad()
def direct(network, pixels=PICTURE):
    return network.eval()(torch.tensor(np.atleast_3d(pixels)).permute(2, 0, 1)[None] / 127.5 - 1)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options"), [("test_resnet", {}), ("test_vit", {"img_size": 32}), ("lcnet_035", {})]
)
def test_a_timm_checkpoint_gives_its_own_logits_also_once_saved(tmp_path, name, options):
    network = timm.create_model(name, num_classes=3, **options)
    model = from_weights(tmp_path, {"state_dict": nn.DataParallel(network).state_dict()}, name)
    model.save(tmp_path / "a.model")
    assert model.classes == ("a", "b", "c")
    assert_same(logits(model), direct(network.cpu()))
    assert_same(logits(Model.load(tmp_path / "a.model")), direct(network))


@pytest.mark.parametrize("name", ["regnet_y_400mf", "efficientnet_b0", "googlenet"])
def test_a_torchvision_checkpoint_even_if_timm_shares_its_name(tmp_path, name):
    options = {"transform_input": True, "init_weights": False} if name == "googlenet" else {}
    network = torchvision_classifier(name, **options)
    model = from_weights(tmp_path, network.state_dict(), name)
    assert model.encoder.architecture.library == "torchvision"
    assert_same(logits(model), direct(network))


def test_half_precision_and_a_head_behind_dropout(tmp_path):
    network = timm.create_model("test_resnet")
    network.fc = nn.Sequential(nn.Dropout(), nn.Linear(network.num_features, 3))
    model = from_weights(tmp_path, network.half().state_dict(), "test_resnet")
    assert_same(logits(model), direct(network.float()))


def test_a_grey_network_with_one_output(tmp_path):
    network = timm.create_model("test_resnet", num_classes=1, in_chans=1)
    model = from_weights(tmp_path, network.state_dict(), "test_resnet", labelled("bad", "good"))
    expected = direct(network, np.array(Image.fromarray(PICTURE).convert("L"))).sigmoid()
    assert_same(logits(model).softmax(dim=1)[:, 1:], expected)


@pytest.mark.parametrize("name", ["test_resnet", "shufflenet_v2_x0_5"])
def test_a_backbone_without_a_head(tmp_path, name):
    network = timm.create_model(name) if timm.is_model(name) else torchvision_classifier(name)
    network.fc = nn.Identity()
    model = from_weights(tmp_path, network.state_dict(), name, unseen_reference=True)
    model.save(tmp_path / "a.model")
    assert model.head is None and model.trained_on == frozenset()
    assert_same(features(Model.load(tmp_path / "a.model")), direct(network))


@pytest.fixture(scope="module")
def weights():
    return timm.create_model("test_resnet", num_classes=3).state_dict()


def test_weights_that_do_not_fit_are_named(tmp_path, weights):
    changed = weights | {"extra.weight": torch.ones(1), "bn1.weight": torch.ones(7)}
    del changed["bn1.bias"]
    causes = r"missing: bn1.bias; unexpected: extra.weight; wrong shape: bn1.weight \(7,\)"
    with pytest.raises(UserError, match=causes):
        from_weights(tmp_path, changed, "test_resnet")
    with pytest.raises(UserError, match="not finite"):
        from_weights(tmp_path, weights | {"fc.bias": torch.full((3,), torch.nan)}, "test_resnet")


@pytest.mark.parametrize(
    ("architecture", "fields", "cause"),
    [
        (None, {}, "Name its architecture"),
        ("resnet-18", {}, "Did you mean resnet18"),
        ("resnet18.nothing", {}, "resnet18.a1_in1k"),
        ("test_vit", {}, "do not fit test_vit"),
        ("test_resnet", {"classes": ["a", "b"]}, "3 classes, but got 2"),
        ("test_resnet", {"classes": ["a", "b", "b"]}, "3 classes, but got 2"),
        ("test_resnet", {"mean": [123.7, 116.3, 103.5]}, "Divide yours by 255"),
        ("test_resnet", {"std": [0]}, "above 0"),
        ("test_resnet", {"size": 2}, "input size"),
    ],
)
def test_mistakes_are_named(tmp_path, weights, architecture, fields, cause):
    with pytest.raises(UserError, match=cause):
        from_weights(tmp_path, weights, architecture, **fields)


def test_a_network_that_does_not_end_in_a_linear_layer_is_refused(tmp_path):
    weights = torchvision_classifier("squeezenet1_1").state_dict()
    with pytest.raises(UserError, match="does not end in one linear classifier"):
        from_weights(tmp_path, weights, "squeezenet1_1")


def test_class_names_follow_the_source_of_the_reference(tmp_path, weights):
    def classes(reference, **fields):
        return from_weights(tmp_path, weights, "test_resnet", reference, **fields).classes

    assert classes(labelled("10", "2", "1")) == ("1", "10", "2")  # as ImageFolder sorts them
    assert classes(labelled("0", "1", order="01")) == ("0", "1", "2")
    assert classes(labelled("x", "z", order="zyx")) == ("z", "y", "x")
    assert classes(labelled("a", "b"), classes=np.array([*"cab"])) == ("c", "a", "b")
    with pytest.raises(UserError, match="3 classes and the reference 2"):
        classes(labelled("a", "b"))


def test_accuracy_betrays_a_wrong_class_order_or_normalisation(tmp_path, shapes, caplog):
    file = tmp_path / "a.safetensors"
    safetensors.torch.save_file(colour_classifier(samples.KNOWN.values()).state_dict(), file)

    def said(**fields):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            spec = ModelSpec(file, "test_resnet", **HALVES | fields)
            Detector.fit(shapes / "reference", spec, "msp", calibration=shapes / "known")
        return caplog.text

    right = said(classes=list(samples.KNOWN))
    assert "Accuracy on the reference: 100%" in right and "Check the order" not in right
    assert "gets only 33.3% of the reference right" in said()
    assert "Check the order" in said(classes=list(samples.KNOWN), mean=[5], std=[0.1])


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 8, 3, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(2))
        self.decide, self.unused = nn.Linear(32, 3), nn.Linear(5, 3)

    def forward(self, images):
        return self.decide(self.body(images).view(len(images), -1)).softmax(dim=1)


def test_any_module_with_a_named_head(tmp_path, shapes):
    network = TwoHeads()
    fields = {"size": 32, "mean": [0.5] * 3, "std": [0.5] * 3, "unseen_reference": True}
    detector = Detector.fit(
        shapes / "reference", ModelSpec(network, head="decide", **fields), "msp"
    )
    assert network.training
    assert_same(logits(detector.model).softmax(dim=1), direct(network))
    detector.save(tmp_path / "a.detector")
    loaded = Detector.load(tmp_path / "a.detector", TwoHeads())
    assert loaded.score(PICTURE, cached=False).equals(detector.score(PICTURE, cached=False))
    with pytest.raises(UserError, match="module=TwoHeads"):
        Detector.load(tmp_path / "a.detector")
    with pytest.raises(UserError, match="Name the layer"):
        load_model(ModelSpec(network, **fields), labelled(*"abc"))
    with pytest.raises(UserError, match="must name a linear layer: unused, decide"):
        load_model(ModelSpec(network, head="body"), labelled(*"abc"))


def test_a_saved_detector_serves_as_a_model(tmp_path, detector, shapes):
    detector.save(tmp_path / "renamed.bin")
    again = Detector.fit(shapes / "reference", tmp_path / "renamed.bin", "knn")
    assert again.score(shapes / "novel").equals(detector.score(shapes / "novel"))
    (tmp_path / "cut.detector").write_bytes((tmp_path / "renamed.bin").read_bytes()[:-9])
    for name, cause in {"cut.detector": "damaged", "gone.pt": "no checkpoint at"}.items():
        with pytest.raises(UserError, match=cause):
            load_model(tmp_path / name, open_images(shapes / "known"))


@pytest.mark.parametrize(
    "described", [("local-dir:/models", {}), ("test_resnet", {"checkpoint_path": "a.pt"})]
)
def test_a_described_architecture_names_no_file(described):
    with pytest.raises(UserError, match="not a plain architecture"):
        Architecture("timm", *described).build()


def test_dinov2_is_cropped_as_its_authors_do():
    for size, expected in {None: (224, 0.875), 518: (518, 1.0)}.items():
        architecture = architectures.find("dinov2-small", size)
        preprocessing = architecture.preprocessing()
        assert (preprocessing.size, preprocessing.crop) == expected


def test_the_white_level_of_the_reference_is_saved_with_the_model(tmp_path):
    frames = [encoded(scene()[..., 0].astype(np.uint16) * gain) for gain in (1, 4)]
    load_model(samples.tiny_model(), open_images(frames)).save(tmp_path / "a.model")
    assert Model.load(tmp_path / "a.model").encoder.preprocessing.white == 1023
