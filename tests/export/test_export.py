"""The exported file, run by ONNX Runtime on pictures that Pillow has opened."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from starlette.testclient import TestClient
from torch import nn

from ood_engine import Detector, ModelSpec, UserError
from ood_engine.cli import main
from ood_engine.export import resizing, special
from ood_engine.export.reading import ExportedDetector
from ood_engine.models.dead_leaves import dead_leaves
from ood_engine.models.graphs.session import Session
from ood_engine.models.heat import over_image
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.serving.service import service
from tests.samples import clusters, write_features

SIZES = [(131, 163), (403, 90), (70, 601), (100, 75), (33, 90), (48, 48), (7, 5), (130, 1), (1, 1)]
WAYS = [
    Preprocessing(32, crop=0.875),
    Preprocessing(32, resize="squash", shape=(24, 40), interpolation="bilinear"),
    Preprocessing(32, crop=0.9, resize="squash"),
    Preprocessing(32, resize="pad"),
    Preprocessing(28, mean=[0.3], std=[0.3]),
]


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("preprocessing", WAYS)
def test_resizing_is_pillows(preprocessing, size):
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(*size, 3), dtype=np.uint8)
    found = resizing.pixels(torch.tensor(image), preprocessing).permute(1, 2, 0).numpy()
    gaps = np.abs(found - preprocessing.pixels(image))
    # To crop a large, tall image Pillow takes the axes in the other order, and rounds otherwise.
    # Older releases round the last row and column otherwise when they halve an image.
    is_large, is_tall = min(size) >= 2 * preprocessing.shorter_side, size[0] > size[1]
    allowed = 0.02 if preprocessing.halves else 0.5 * is_tall
    assert gaps.mean() <= (allowed if is_large else 0)

    grid = rng.random((4, 5), np.float32)
    heat = resizing.over_image(torch.tensor(grid), torch.tensor(image), preprocessing)
    assert heat.numpy() == pytest.approx(over_image(grid, preprocessing, size[::-1]), abs=1e-4)


def test_a_large_jpeg_gives_the_pixels_of_its_full_size_array():
    preprocessing = Preprocessing(64, resize="squash")
    Image.fromarray(dead_leaves(1, 1100, 530)[0]).save(file := io.BytesIO(), "JPEG", subsampling=0)
    array = np.array(Image.open(file))
    expected = preprocessing.pixels(file.getvalue()).astype(float)
    exported = resizing.pixels(torch.tensor(array), preprocessing).permute(1, 2, 0).numpy()
    assert np.abs(preprocessing.pixels(array) - expected).mean() < 0.7
    assert np.abs(exported - expected).mean() < 0.7
    plain = np.array(Image.fromarray(array).resize((64, 64)))
    assert np.abs(plain - expected).mean() > 2


def test_the_series_are_the_special_functions():
    x = torch.logspace(-2, 5, 200, dtype=torch.float64)
    torch.testing.assert_close(special.lgamma(x), x.lgamma(), atol=1e-8, rtol=1e-12)
    torch.testing.assert_close(special.digamma(x), x.digamma(), atol=1e-8, rtol=1e-12)


def test_the_command_writes_a_file_that_judges_alike_without_pytorch(shapes, tmp_path):
    detector = Detector.fit(shapes / "reference", shapes / "tiny.model", looking_for="both")
    detector.save(saved := tmp_path / "saved")
    file = tmp_path / "check.onnx"
    assert main(["export", str(saved), "--out", str(file), "--check", str(shapes / "known")]) == 0

    session = Session(file.read_bytes())
    assert session.outputs == ["score", "p_value", "flagged", "prediction", "heat_map"]
    classes = json.loads(session.metadata["classes"])
    assert (classes, session.metadata["false_alarm"]) == (["blue", "green", "red"], "0.05")
    assert str(tmp_path.parent).encode() not in file.read_bytes()
    assert b"site-packages" not in file.read_bytes()
    paths = sorted(shapes.glob("[kn]*/*/*_00[0-3].png"))
    images = [np.asarray(Image.open(p).resize((48 + 9 * n, 48))) for n, p in enumerate(paths)]
    expected = detector.score(images)
    score, p_value, flagged, prediction, heat = zip(*session.run_each(images), strict=True)
    assert score == pytest.approx(expected.score.tolist(), abs=0.02, rel=1e-3)
    assert p_value == pytest.approx(expected.p_value.tolist(), abs=0.02)
    assert list(flagged) == expected.flagged.tolist()
    assert [classes[number] for number in prediction] == expected.prediction.tolist()
    assert heat[-1] == pytest.approx(detector.heat_map(images[-1]), abs=0.05)
    assert session.run(np.zeros((1, 1, 3), np.uint8))[-1].shape == (1, 1)

    code = (
        "import sys; sys.modules['torch'] = None\n"
        "import numpy, onnxruntime\n"
        "session = onnxruntime.InferenceSession(sys.argv[1])\n"
        "assert session.run(['flagged'], {'image': numpy.full((60, 80, 3), 255, 'uint8')})[0]"
    )
    subprocess.run([sys.executable, "-c", code, file], check=True)


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.head = nn.Conv2d(3, 8, 3), nn.Linear(8, 3)

    def forward(self, images):
        return self.head(self.convolution(images).relu().mean(dim=(2, 3))).softmax(dim=1)


class Noisy(Own):
    def forward(self, images):
        return super().forward(images + (3.0 if torch.compiler.is_exporting() else 0.0))


class Branching(Own):
    def forward(self, images):
        return super().forward(images if images.mean() > 0 else -images)


def fit_own(kind, shapes):
    torch.manual_seed(0)
    spec = ModelSpec(kind(), size=32, unseen_reference=True)
    return Detector.fit(shapes / "reference", spec, "knn")


def test_a_detector_from_an_own_module_is_scored_and_served_through_its_export(
    shapes, tmp_path, capfd
):
    detector = fit_own(Own, shapes)
    detector.export(file := tmp_path / "own.onnx")
    (bad := tmp_path / "bad.png").write_bytes(b"nonsense")
    expected = detector.score([shapes / "novel", bad])
    capfd.readouterr()
    assert main(["score", str(file), str(shapes / "novel"), str(bad)]) == 0
    table = pd.read_csv(io.StringIO(capfd.readouterr().out)).astype(Detector.COLUMNS)
    pd.testing.assert_frame_equal(table, expected, atol=0.01)

    app = service(ExportedDetector(file))
    with TestClient(app, "http://localhost", client=("127.0.0.1", 1)) as client:
        picture = (shapes / "novel/white/white_000.png").read_bytes()
        (row,) = client.post("/score", files={"files": ("a.png", picture)}).json()
        assert row["score"] == pytest.approx(expected.score[0], abs=1e-3)
        assert client.get("/health").json()["method"] == "knn"


@pytest.mark.parametrize(("kind", "cause"), [(Noisy, "would differ"), (Branching, "converted")])
def test_export_fails_rather_than_differ(kind, cause, shapes, tmp_path):
    (file := tmp_path / "own.onnx").write_bytes(b"the last good one")
    with pytest.raises(UserError, match=cause):
        fit_own(kind, shapes).export(file)
    assert file.read_bytes() == b"the last good one"


def test_an_int8_detector_exports_in_int8(tmp_path, monkeypatch):
    from ood_engine.models.graphs import converter
    from ood_engine.models.model import Model
    from ood_engine.models.runtime import Precision
    from tests.models.test_precision import small_encoder

    encoder = small_encoder("convolutional")
    converter.convert(encoder.network, encoder.preprocessing, "int8", tmp_path)
    quick = encoder.with_precision(Precision("int8", (tmp_path / "int8.onnx").read_bytes()))
    monkeypatch.setattr("ood_engine.models.spec.choose_precision", lambda *_: quick)
    detector = Detector.fit(dead_leaves(30, 72, 72), Model("small", quick), "knn")
    Image.fromarray(dead_leaves(1, 900, 700)[0]).save(large := tmp_path / "large.jpg")
    assert detector.export(tmp_path / "a.onnx", [*dead_leaves(10, 90, 72, seed=5), large]) == 0
    assert b"QuantizeLinear" in (tmp_path / "a.onnx").read_bytes()


def test_what_cannot_be_exported_or_read_is_named(tmp_path):
    features = write_features(tmp_path / "features.npz", *clusters([30, 30]))
    with pytest.raises(UserError, match="Export needs images"):
        Detector.fit(features, method="knn").export(tmp_path / "a.onnx")
    with pytest.raises(UserError, match="no detector file"):
        ExportedDetector(tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_bytes(b"nonsense")
    with pytest.raises(UserError, match="cannot be loaded"):
        ExportedDetector(tmp_path / "a.onnx")
