import dataclasses

import numpy as np
import pytest
import timm
import torch

from ood_engine import Detector
from ood_engine.models.fast import Fast, precisions
from tests.emulation import bfloat16_cpu
from tests.samples import tiny_model

FULL, HALF = torch.float32, torch.bfloat16


def transformer(**options):
    torch.manual_seed(0)
    sizes = {"img_size": 32, "embed_dim": 24, "depth": 3, "num_heads": 2, "num_classes": 0}
    return timm.create_model("vit_tiny_patch16_224", **sizes, **options).eval()


@pytest.mark.parametrize(
    "options",
    [{}, {"init_values": 0.5, "reg_tokens": 2}, {"global_pool": "avg"}, {"global_pool": "map"}],
    ids=str,
)
@torch.no_grad()
def test_a_trimmed_transformer_gives_timms_own_features(options):
    network, inputs = transformer(**options), torch.randn(5, 3, 32, 32)
    expected = network(inputs)
    torch.testing.assert_close(Fast(network, FULL)(inputs), expected)
    with bfloat16_cpu():
        assert 0 < (Fast(network, HALF)(inputs) - expected).norm() < 0.01 * expected.norm()


def test_only_transformers_are_trusted_in_bfloat16():
    networks = [transformer(), *map(timm.create_model, ["resnet10t", "mobilenetv3_small_050"])]
    with bfloat16_cpu():
        found = [precisions(network, torch.device("cpu")) for network in networks]
    assert found == [(HALF, None), (FULL, HALF), (FULL, None)]
    assert precisions(networks[2], torch.device("cuda")) == (torch.float16, None)


def test_rough_scoring_keeps_the_verdicts_of_full_precision(shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("OOD_LENS_DEVICE", "cpu")
    images, tiny = [shapes / "known", shapes / "novel"], tiny_model()
    with monkeypatch.context() as patch:
        patch.setenv("OOD_LENS_PRECISION", "fp32")
        model = dataclasses.replace(tiny, encoder=tiny.encoder.with_preprocessing(size=72))
        exact = Detector.fit(shapes / "reference", model, "knn")
        exact.save(tmp_path / "saved")
        scores = exact.score(images).score.to_numpy()
    with bfloat16_cpu():
        quick, redone = Detector.load(tmp_path / "saved"), []
        # Each threshold lies a hair from an image's score, so rounding alone would decide.
        for threshold in np.sort(scores)[:12] * np.tile([0.9999, 1.0001], 6):
            shifted = quick.calibration.scores + threshold - quick.threshold
            calibration = dataclasses.replace(quick.calibration, scores=shifted)
            table = dataclasses.replace(quick, calibration=calibration).score(images)
            assert table.flagged.tolist() == (scores > threshold).tolist()
            assert table.dtypes.astype(str).to_dict() == Detector.COLUMNS
            redone.append(np.isclose(table.score, scores, rtol=1e-5).mean())
    assert 0 < np.mean(redone) < 0.3
