import io
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from ood_engine import Detector
from ood_engine.data.sources import open_images
from ood_engine.models import gpu_jpeg
from ood_engine.models.architectures import Architecture
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.models.runtime import Optimised
from tests.samples import disc, tiny_model

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture
def forward_passes(monkeypatch):
    """The number of images that each call of any encoder gets."""
    counts, original = [], ImageEncoder.__call__
    monkeypatch.setattr(
        ImageEncoder, "__call__", lambda self, x: counts.append(len(x)) or original(self, x)
    )
    return counts


def jpeg(size, seed=0, **options):
    picture = disc((200, 90, 40), np.random.default_rng(seed), 64).resize(size)
    picture.filter(ImageFilter.GaussianBlur(1)).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def test_an_image_meets_an_encoder_once(shapes, tmp_path, forward_passes):
    reference = shutil.copytree(shapes / "reference", tmp_path / "moved")
    Detector.fit(shapes / "reference", shapes / "tiny.model", "knn")
    Detector.fit(reference, shapes / "tiny.model", "energy", 0.1)
    assert sum(forward_passes) == 120
    for file in sorted((shapes / "known/red").iterdir())[:10]:
        shutil.copy(file, reference / "red" / f"new_{file.name}")
    Detector.fit(reference, shapes / "tiny.model", "knn")
    assert sum(forward_passes) == 130


def test_the_fast_path_matches_timms_own_pipeline():
    import timm

    torch.manual_seed(0)
    architecture = Architecture("timm", "resnet10t")
    network = architecture.build()
    network(torch.randn(4, 3, 64, 64))  # gives BatchNorm statistics worth folding
    config = timm.data.resolve_model_data_config(network)
    encoder = ImageEncoder(
        architecture,
        architecture.remove_classifier(network),
        architecture.preprocessing(),
        CPU,
    )
    files = [jpeg((300, 240)), jpeg((900, 1200), seed=1)]
    inputs = [timm.data.create_transform(**config)(Image.open(io.BytesIO(f))) for f in files]
    expected = network.eval()(torch.stack(inputs)).detach()
    found = torch.tensor(encode(encoder, open_images(files).items).features)
    assert ((found - expected).norm(dim=1) / expected.norm(dim=1)).max() < 0.03


def test_half_precision_that_overflows_is_redone_in_full():
    encoder = tiny_model().encoder
    with torch.no_grad():
        encoder.network[0][0].weight *= 1e6
    encoder.runtime = Optimised(encoder.network, torch.float16)
    pixels = torch.full((2, 3, 32, 32), 255, dtype=torch.uint8, device=encoder.device)
    expected = encoder.network(encoder.preprocessing.normalise(pixels))
    torch.testing.assert_close(encoder(pixels), expected)


def test_only_plain_jpegs_may_go_to_the_gpu():
    turned = Image.Exif()
    turned[0x0112] = 6
    assert gpu_jpeg.suitable_size(jpeg((300, 240)), Preprocessing()) == (300, 240)
    assert gpu_jpeg.suitable_size(
        jpeg((300, 240), exif=b"Exif\0\0" + Image.Exif().tobytes()[6:]), Preprocessing()
    )
    Image.new("L", (300, 240)).save(grey := io.BytesIO(), "JPEG")
    for other in (
        grey.getvalue(),
        jpeg((300, 240), keep_rgb=True),
        jpeg((300, 240), exif=turned),
        jpeg((300, 240), progressive=True),
        jpeg((300, 240))[:-40],
        jpeg((900, 900)),
        b"\xff\xd8\xff nonsense \xff\xd9",
    ):
        assert not gpu_jpeg.suitable_size(other, Preprocessing())


@pytest.mark.parametrize("size", [(300, 240), (348, 348), (251, 499)])
def test_batch_decoding_gives_the_main_decoders_pixels(size):
    pytest.importorskip("torchcodec")
    preprocessing, files = Preprocessing(crop=0.875), []
    for subsampling in range(3):
        noise = np.random.default_rng(subsampling).integers(256, size=(*size, 3), dtype=np.uint8)
        Image.fromarray(noise).save(file := io.BytesIO(), "JPEG", subsampling=subsampling)
        files.append(file.getvalue())
    found = gpu_jpeg.decode_batch(files, preprocessing, CPU)
    expected = np.stack([preprocessing.pixels(file) for file in files])
    gaps = np.abs(found.permute(0, 2, 3, 1).cpu().numpy() - expected.astype(int))
    # Pillow 13 takes the axes of some tall images in the other order, and so rounds otherwise.
    assert gaps.mean() < (0.5 if size[0] > size[1] else 0.001)


@pytest.mark.cuda
def test_nvjpeg_is_close_to_the_main_decoder():
    files = [jpeg((300, 240), seed, subsampling=seed) for seed in range(3)]
    found = gpu_jpeg.decode_batch(files, Preprocessing(), torch.device("cuda"))
    expected = np.stack([Preprocessing().pixels(file) for file in files])
    assert np.abs(found.permute(0, 2, 3, 1).cpu().numpy() - expected.astype(int)).mean() < 1


def test_which_decoder_a_jpeg_gets_does_not_depend_on_its_batch():
    pytest.importorskip("torchcodec")
    good = jpeg((300, 240))
    files = {str(number): good for number in range(41)} | {"rare size": jpeg((301, 240))}
    damaged = {"damaged": good[:300] + b"\xff\xd9", "large": jpeg((900, 900))}
    found = list(gpu_jpeg.decode_plain(files | damaged, Preprocessing(), CPU))
    assert sorted(key for keys, _ in found for key in keys) == sorted(files)
    assert all(len(keys) == len(pixels) for keys, pixels in found)


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("device", DEVICES)
def test_extraction_matches_the_cpu_and_survives_a_bad_jpeg(device, in_batches):
    good = [jpeg((48, 40), seed, progressive=seed % 3 == 0) for seed in range(16)]
    items = open_images([*good, good[1][:300] + b"\xff\xd9"]).items
    tested, on_cpu = (
        ImageEncoder(made.architecture, made.network, made.preprocessing, torch.device(place))
        for made, place in ((tiny_model().encoder, device), (tiny_model().encoder, "cpu"))
    )
    tested.uses_nvjpeg = in_batches
    for chosen in (items[:-1], items):
        found, expected = encode(tested, chosen, cached=False), encode(on_cpu, chosen, cached=False)
        assert found.errors == expected.errors
        np.testing.assert_allclose(
            found.features, expected.features, atol=0.03 * expected.features.max()
        )


@pytest.mark.cuda
def test_a_detector_fitted_on_a_gpu_works_on_a_cpu(shapes, tmp_path, monkeypatch):
    on_gpu = Detector.fit(shapes / "reference", shapes / "tiny.model")
    on_gpu.save(tmp_path / "saved.detector")
    expected = on_gpu.score([shapes / "known", shapes / "novel"])
    monkeypatch.setenv("OOD_LENS_DEVICE", "cpu")
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")
    found = Detector.load(tmp_path / "saved.detector").score([shapes / "known", shapes / "novel"])
    assert (found.flagged != expected.flagged).sum() <= 1
    assert found.prediction.equals(expected.prediction)
