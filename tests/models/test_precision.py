"""The quick precisions, on small networks that are declared heavy."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import timm
import torch

from ood_engine import Detector, UserError
from ood_engine.data.sources import open_images
from ood_engine.models import precision, runtime
from ood_engine.models.architectures import Architecture
from ood_engine.models.dead_leaves import dead_leaves
from ood_engine.models.encoder import ImageEncoder
from ood_engine.models.extract import encode
from ood_engine.models.graphs import conversion, converter
from ood_engine.models.graphs.quantise import quantise, round_kernels
from ood_engine.models.graphs.session import Session
from ood_engine.models.graphs.tracing import trace
from ood_engine.models.model import Model
from ood_engine.models.patch_encoder import PatchEncoder
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.models.runtime import Precision

CPU = torch.device("cpu")
PICTURES = dead_leaves(30, 72, 72, seed=1)
ITEMS = open_images(PICTURES).items


def small_encoder(kind):
    torch.manual_seed(0)
    if kind == "transformer":
        options = {"img_size": 72, "patch_size": 12, "embed_dim": 96, "depth": 3, "num_classes": 0}
        architecture = Architecture("timm", "vit_tiny_patch16_224", options)
        network = timm.create_model(architecture.name, **options)
    else:
        architecture = Architecture("builtin", "small-convnet", {"channels": 3, "features": 32})
        network = architecture.build()
        torch.optim.swa_utils.update_bn([torch.randn(4, 3, 72, 72)], network)
    return ImageEncoder(architecture, network, Preprocessing(72), CPU)


@pytest.fixture(scope="module", params=["transformer", "convolutional"])
def converted(request, tmp_path_factory):
    """The kind of network, and its graphs by precision."""
    encoder, folder = small_encoder(request.param), tmp_path_factory.mktemp("graphs")
    converter.convert(encoder.network, encoder.preprocessing, "int8", folder)
    return request.param, {file.stem: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(autouse=True)
def plain_cpu(monkeypatch):
    monkeypatch.setenv("OOD_LENS_DEVICE", "cpu")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    monkeypatch.setattr(runtime, "_LARGE_NETWORK", 0)


@pytest.fixture
def conversions(converted, monkeypatch):
    """The precision of each conversion that is waited for."""
    asked = []
    monkeypatch.setattr(
        conversion.Source, "_in_own_process", lambda _, name: asked.append(name) or converted[1]
    )
    return asked


def test_int8_is_close_to_fp32_and_independent_of_the_batch(converted):
    exact = small_encoder(converted[0])
    quick = exact.with_precision(Precision("int8", converted[1]["int8"]))
    expected, found = (encode(PatchEncoder.of(e), ITEMS, cached=False) for e in (exact, quick))
    for part in ("features", "local"):
        wanted, got = getattr(expected, part), getattr(found, part)
        assert 1e-4 < np.linalg.norm(got - wanted) / np.linalg.norm(wanted) < 0.1
    alone = [encode(quick, [item], cached=False).features[0] for item in ITEMS]
    assert np.array_equal(alone, found.features)
    assert quick.key != exact.key


def test_a_detector_keeps_its_precision_and_converts_nothing_again(
    converted, conversions, monkeypatch, tmp_path
):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fast")
    model = Model("small", small_encoder(converted[0]))
    detector = Detector.fit(PICTURES, model, "knn")
    assert detector.model.encoder.precision.name == "int8"
    Detector.fit(PICTURES[1:], model, "knn")
    new = dead_leaves(5, 90, 60, seed=2)
    expected = detector.score(new).score.to_numpy()
    detector.save(tmp_path / "saved")

    monkeypatch.setenv("OOD_LENS_WORKSPACE", str(tmp_path / "another machine"))
    assert np.array_equal(Detector.load(tmp_path / "saved").score(new).score, expected)
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")
    turned_off = Detector.load(tmp_path / "saved").score(new).score.to_numpy()
    assert turned_off == pytest.approx(expected, abs=0.02)
    assert not np.array_equal(turned_off, expected)
    assert conversions == ["int8"]


def test_int8_is_refused_for_images_that_differ_by_less_than_its_error(
    converted, conversions, monkeypatch
):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fast")
    rng = np.random.default_rng(0)
    alike = [PICTURES[0] ^ rng.integers(2, size=(72, 72, 3), dtype=np.uint8) for _ in range(30)]
    encoder = small_encoder(converted[0])
    assert precision.choose_precision(encoder, ITEMS).precision.name == "int8"
    assert precision.choose_precision(encoder, open_images(alike).items).precision.name == "fp32"
    assert precision.choose_precision(encoder, ITEMS[:3]).precision.name == "fp32"


def test_only_a_long_job_waits_for_a_conversion(converted, conversions, monkeypatch):
    encoder = precision.choose_precision(small_encoder(converted[0]), ITEMS)
    expected = encode(encoder, ITEMS, cached=False).features
    assert not conversions
    monkeypatch.setattr(runtime, "LONG_JOB", len(ITEMS))
    encode(encoder, ITEMS, cached=False)
    assert conversions == ["fp32"]
    monkeypatch.setattr(runtime.Optimised, "__call__", None)  # PyTorch is no longer needed
    found = encode(small_encoder(converted[0]), ITEMS[:5], cached=False).features
    assert found == pytest.approx(expected[:5], abs=1e-4)


def test_a_network_that_cannot_be_converted_is_tried_once_and_runs_in_pytorch(monkeypatch):
    monkeypatch.setenv("OOD_LENS_PRECISION", "fast")
    starts = []
    failed = subprocess.CompletedProcess([], conversion.UNCONVERTIBLE, b"", b"")
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: starts.append(a) or failed)
    for _ in range(2):
        encoder = precision.choose_precision(small_encoder("convolutional"), ITEMS)
        assert encoder.precision.name == "fp32"
        assert len(encode(encoder, ITEMS).features) == len(ITEMS)
    assert len(starts) == 1


def test_the_converter_works_as_a_process_of_its_own():
    encoder = small_encoder("convolutional")
    graph = conversion.Source(encoder.architecture, encoder.network, encoder.preprocessing)
    assert Session(graph.convert("fp32")).outputs[0] == "features"


def test_rounded_kernels_keep_their_sums():
    weight = np.random.default_rng(0).normal(size=(8, 20, 9))
    step = np.abs(weight).max(axis=(1, 2), keepdims=True) / 64
    rounded = round_kernels(weight)
    assert rounded / step == pytest.approx((rounded / step).round())
    assert np.abs((rounded - weight) / step).max() < 1
    assert np.abs(((rounded - weight) / step).sum(axis=2)).max() <= 0.5


def test_a_graph_cannot_read_files_as_its_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private").write_bytes(bytes(16))
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 20]> g (float[4] x) => (float[4] y) '
        '<float[4] w = ["location": "private"]> { y = Add(x, w) }'
    )
    with pytest.raises(UserError, match="cannot be loaded"):
        Session(model.SerializeToString())


def test_onnx_runtime_is_never_imported_with_its_telemetry_on(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = (
        "import os, sys, ood_engine.models.graphs\n"
        "assert 'onnxruntime' not in sys.modules and os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_stem_that_pools_keeps_its_result_in_int8():
    torch.manual_seed(0)
    stem = torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.MaxPool2d(3, 2, 1)
    network = torch.nn.Sequential(*stem, torch.nn.Conv2d(8, 8, 3))
    images = torch.randn(4, 1, 3, 20, 20)
    graph = quantise(trace(network, {"inputs": images[0]}, ["maps"]), list(images.numpy()))
    (found,), expected = Session(graph).run(images[0].numpy()), network(images[0]).detach().numpy()
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)
