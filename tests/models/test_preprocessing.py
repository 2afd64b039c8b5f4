import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision.transforms import v2

from ood_engine.corruptions.apply import corrupt
from ood_engine.corruptions.catalogue import grid
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError
from ood_engine.models import architectures, gpu_jpeg
from ood_engine.models.extract import encode
from ood_engine.models.model import Model
from ood_engine.models.preprocessing import Preprocessing, usual_aspect
from ood_engine.models.spec import ModelSpec, load_model
from ood_engine.training.augment import augment
from tests.inputs import encoded


def frames(*sizes):
    rng = np.random.default_rng(0)
    return [Image.fromarray(rng.integers(0, 255, (h, w, 3), np.uint8)) for w, h in sizes]


@pytest.fixture
def no_download(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(architectures, "check_hub_answers", lambda repository: None)
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **o: create(name, **o))


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(80, 60)] * 9 + [(60, 80)], 4 / 3),
        ([(90, 160)] * 5, 9 / 16),
        ([(80, 60)] * 6 + [(60, 80)] * 4, 1),
        ([(900, 10)] * 3, (4 / 3) ** 5),
    ],
)
def test_the_usual_aspect_is_the_one_that_most_images_share(sizes, expected):
    assert usual_aspect(open_images(frames(*sizes)).items) == pytest.approx(expected)


@pytest.mark.usefixtures("no_download")
@pytest.mark.parametrize(
    "name", ["vit_tiny_patch16_224", "test_resnet", "swin_tiny_patch4_window7_224"]
)
def test_a_named_model_sees_the_corners_of_a_wide_frame(name, tmp_path):
    (frame,) = frames((600, 200))
    marked = frame.copy()
    marked.paste("red", (0, 0, 40, 40))
    load_model(name, open_images([frame])).save(tmp_path / "saved.model")
    encoder = Model.load(tmp_path / "saved.model").encoder
    plain, changed = encode(encoder, open_images([frame, marked]).items).features
    assert not np.allclose(plain, changed)
    _, height, width = encoder.preprocessing.input_shape
    assert width / height == pytest.approx(1 if "swin" in name else 3, rel=0.1)
    assert width * height == pytest.approx(encoder.preprocessing.size**2, rel=0.15)


@pytest.mark.usefixtures("no_download")
@pytest.mark.parametrize("options", [{"resize": "crop"}, {"crop": 0.95}])
def test_a_crop_can_still_be_asked_for(options):
    model = load_model(ModelSpec("test_resnet", **options), open_images(frames((600, 200))))
    assert model.encoder.preprocessing.input_shape == (3, 160, 160)
    assert model.encoder.preprocessing.box(600, 200)[0] > 200


def test_squash_is_torchvisions_resize_to_both_sides():
    (frame,) = frames((90, 50))
    expected = v2.Resize((32, 32), v2.InterpolationMode.BICUBIC)(frame)
    assert np.array_equal(Preprocessing(32, resize="squash").pixels(frame), expected)


def test_pad_keeps_the_proportions_and_fills_with_the_mean():
    pixels = Preprocessing(32, mean=[0.2] * 3, resize="pad").pixels(Image.new("L", (200, 100), 255))
    assert pixels[:, 0, 0].tolist() == [51] * 8 + [255] * 16 + [51] * 8


@pytest.mark.parametrize("options", [{"resize": "stretch"}, {"resize": "pad", "crop": 0.9}])
def test_contradictions_are_refused(options):
    with pytest.raises(UserError, match="pad"):
        Preprocessing(**options)


def test_batched_jpegs_take_the_same_shape():
    preprocessing = Preprocessing(resize="squash", shape=(128, 384))
    file = encoded(frames((700, 240))[0], "JPEG")
    (found,) = gpu_jpeg.decode_batch([file], preprocessing, torch.device("cpu"))
    assert np.abs(found.permute(1, 2, 0).int().numpy() - preprocessing.pixels(file)).max() <= 1


def test_damage_and_augmentation_keep_a_wide_shape():
    pixels = torch.randint(255, (2, 3, 40, 130), dtype=torch.uint8)
    for name in {condition[0] for condition in grid() if condition[1]}:
        assert corrupt(pixels, name, 5).shape == pixels.shape
    torch.testing.assert_close(augment(pixels, 0, False), pixels.float(), atol=0.02, rtol=0)
